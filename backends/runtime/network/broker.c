/* The broker process. It fetches the secrets, receives the sandbox's sockets, starts the relay when
 * one is first used, and then makes the connections that the relay asks for. */
#include "backends/base/fd.h"
#include "backends/base/thread.h"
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

struct dial_task {
    const struct policy *policy;
    struct dial_request request;
    int reply_socket;
    atomic_int *running;
};

static bool prepare_secrets(struct relay_config *config)
{
    struct broker_ready ready = {.ready = true};
    for_each (loaded, &config->secrets)
        ready.ready =
            ready.ready && secret_fetch(config->arena, loaded->secret, config->policy->timeout_ms,
                                        &loaded->value, &ready.error);
    ready.ready = ready.ready && (config->tls = tls_open(config->arena, ready.authority,
                                                         sizeof ready.authority, &ready.error));
    return send(config->control, &ready, sizeof ready, MSG_NOSIGNAL) > 0 && ready.ready;
}

/* Leaves the caller's session and streams. The terminal's signals are meant for the command, and
 * the caller must see the end of its streams when bx exits. */
static bool detach(struct relay_config *config)
{
    sigset_t all;
    int *keep = arena_alloc(config->arena, (config->sockets.count + 1) * sizeof *keep);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    sigfillset(&all);
    keep[config->sockets.count] = config->control;
    for (size_t i = 0; i < config->sockets.count; i++)
        keep[i] = config->sockets.items[i].fd;
    return sigprocmask(SIG_SETMASK, &all, NULL) == 0 && setsid() >= 0 && dup2(null, 0) >= 0 &&
           dup2(null, 1) >= 0 && dup2(null, 2) >= 0 &&
           fd_close_others(keep, config->sockets.count + 1) && fd_raise_limit();
}

static bool receive_sockets(struct relay_config *config)
{
    enum socket_role role;
    for (int fd; fd_receive(config->control, &role, sizeof role, &fd) && fd >= 0;) {
        if (role == SOCKET_NAMESPACE) {
            config->namespace = fd;
            return true;
        }
        vector_push(config->arena, &config->sockets, {fd, role, 0});
    }
    return false;
}

/* Returns false if the sandbox ended without using the network. */
static bool await_first_use(const struct relay_config *config)
{
    size_t count = config->sockets.count;
    struct pollfd *waits = arena_alloc(config->arena, (count + 1) * sizeof *waits);
    for (size_t i = 0; i <= count; i++)
        waits[i] =
            (struct pollfd){i < count ? config->sockets.items[i].fd : config->control, POLLIN, 0};
    return poll(waits, count + 1, -1) > 0 && poll(waits, count, 0) > 0;
}

static void *serve_dial_request(void *argument)
{
    struct dial_task *task = argument;
    struct dial_reply reply = {0};
    auto_fd connection = dial(task->policy, task->request.host, task->request.port, &reply);
    fd_send(task->reply_socket, &reply, sizeof reply, &connection, connection >= 0);
    close(task->reply_socket);
    atomic_fetch_sub(task->running, 1);
    free(task);
    return NULL;
}

/* A DNS lookup can take long, so each request gets its own thread. */
static _Noreturn void serve_dial_requests(const struct relay_config *config, int dial_channel)
{
    atomic_int running = 0;
    struct dial_request request;
    for (int reply_socket; fd_receive(dial_channel, &request, sizeof request, &reply_socket);) {
        struct dial_task *task =
            reply_socket >= 0 && running < MOST_CONNECTIONS ? malloc(sizeof *task) : NULL;
        request.host[LONGEST_HOST] = '\0';
        if (task) {
            *task = (struct dial_task){config->policy, request, reply_socket, &running};
            running++;
        }
        if (task && thread_start_detached(serve_dial_request, task))
            continue;
        running -= task != NULL;
        free(task);
        fd_close(&reply_socket);
    }
    _exit(0);
}

_Noreturn void broker_main(struct relay_config *config)
{
    int dial_channel = -1;
    int relay_end = -1;
    pid_t relay = -1;
    /* If bx died before PR_SET_PDEATHSIG was set, the control socket is closed, and reading it ends
     * the broker. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        (config->secrets.count > 0 && !prepare_secrets(config)) || !detach(config) ||
        !receive_sockets(config) || !await_first_use(config) ||
        !channel_open(&dial_channel, &relay_end, &(struct error){0}) || (relay = fork()) < 0)
        _exit(0);
    if (relay == 0) {
        close(dial_channel);
        relay_main(config, relay_end);
    }
    fd_close_others((const int[]){dial_channel}, 1);
    serve_dial_requests(config, dial_channel);
}
