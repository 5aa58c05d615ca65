/* The broker's life: fetch the secrets, take the sockets, wait for their first use, then dial. */
#include "backends/base/fd.h"
#include "backends/runtime/network/internal.h"
#include "backends/runtime/network/relay/tls.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { THREAD_STACK = 512 << 10 };

struct call {
    const struct policy *policy;
    struct dial_request request;
    int answer;
    atomic_int *calls;
};

bool thread_detach(void *(*work)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool started = pthread_attr_setstacksize(&attributes, THREAD_STACK) == 0 &&
                   pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                   pthread_create(&thread, &attributes, work, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static bool prepare_secrets(struct broker *broker)
{
    struct broker_ready ready = {.ready = true};
    for_each (revealed, &broker->secrets)
        ready.ready =
            ready.ready && secret_fetch(broker->arena, revealed->secret, broker->policy->timeout_ms,
                                        &revealed->value, &ready.error);
    ready.ready = ready.ready && (broker->tls = tls_open(broker->arena, ready.authority,
                                                         sizeof ready.authority, &ready.error));
    return send(broker->control, &ready, sizeof ready, MSG_NOSIGNAL) > 0 && ready.ready;
}

/* The terminal's signals are for the command, and the caller's streams must end when bx does. */
static bool detach(struct broker *broker)
{
    sigset_t all;
    int *keep = arena_alloc(broker->arena, (broker->sockets.count + 1) * sizeof *keep);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    sigfillset(&all);
    keep[broker->sockets.count] = broker->control;
    for (size_t i = 0; i < broker->sockets.count; i++)
        keep[i] = broker->sockets.items[i].fd;
    return sigprocmask(SIG_SETMASK, &all, NULL) == 0 && setsid() >= 0 && dup2(null, 0) >= 0 &&
           dup2(null, 1) >= 0 && dup2(null, 2) >= 0 &&
           fd_close_others(keep, broker->sockets.count + 1) && fd_raise_limit();
}

static bool take_sockets(struct broker *broker)
{
    enum socket_role role;
    for (int fd; fd_receive(broker->control, &role, sizeof role, &fd) && fd >= 0;) {
        if (role == SOCKET_NAMESPACE) {
            broker->namespace = fd;
            return true;
        }
        vector_push(broker->arena, &broker->sockets, {fd, role, 0});
    }
    return false;
}

/* False if the run has ended without any. */
static bool await_first_use(const struct broker *broker)
{
    size_t count = broker->sockets.count;
    struct pollfd *waits = arena_alloc(broker->arena, (count + 1) * sizeof *waits);
    for (size_t i = 0; i <= count; i++)
        waits[i] =
            (struct pollfd){i < count ? broker->sockets.items[i].fd : broker->control, POLLIN, 0};
    return poll(waits, count + 1, -1) > 0 && poll(waits, count, 0) > 0;
}

static void *answer_call(void *argument)
{
    struct call *call = argument;
    struct dial_reply reply = {0};
    auto_fd connection = dial(call->policy, call->request.host, call->request.port, &reply);
    fd_send(call->answer, &reply, sizeof reply, &connection, connection >= 0);
    close(call->answer);
    atomic_fetch_sub(call->calls, 1);
    free(call);
    return NULL;
}

/* A lookup can take long, so each call has a thread. */
static _Noreturn void answer_calls(const struct broker *broker, int link)
{
    atomic_int calls = 0;
    struct dial_request request;
    for (int answer; fd_receive(link, &request, sizeof request, &answer);) {
        struct call *call = answer >= 0 && calls < MOST_CONNECTIONS ? malloc(sizeof *call) : NULL;
        request.host[LONGEST_HOST] = '\0';
        if (call) {
            *call = (struct call){broker->policy, request, answer, &calls};
            calls++;
        }
        if (call && thread_detach(answer_call, call))
            continue;
        calls -= call != NULL;
        free(call);
        fd_close(&answer);
    }
    _exit(0);
}

_Noreturn void broker_main(struct broker *broker)
{
    int link = -1;
    int relay_link = -1;
    pid_t relay = -1;
    /* Should bx be gone already, the control socket says so. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        (broker->secrets.count > 0 && !prepare_secrets(broker)) || !detach(broker) ||
        !take_sockets(broker) || !await_first_use(broker) ||
        !channel_open(&link, &relay_link, &(struct error){0}) || (relay = fork()) < 0)
        _exit(0);
    if (relay == 0) {
        close(link);
        relay_main(broker, relay_link);
    }
    fd_close_others((const int[]){link}, 1);
    answer_calls(broker, link);
}
