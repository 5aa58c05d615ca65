/* The relay's main thread, which polls the sockets in the sandbox's network. */
#include "backends/runtime/network/relay/relay.h"

#include "backends/base/fd.h"
#include "backends/runtime/network/relay/internal.h"
#include "backends/runtime/network/relay/netns.h"

#include <poll.h>
#include <unistd.h>

/* One round takes at most MOST_AT_ONCE events from a socket, so that it cannot starve the
 * others. */
enum { MOST_AT_ONCE = 64, PAUSE_MS = 5 };

static void answer_query(struct relay *relay, int resolver)
{
    unsigned char query[LARGEST_QUERY];
    unsigned char answer[LARGEST_ANSWER];
    union address client;
    socklen_t size = sizeof client;
    ssize_t got = recvfrom(resolver, query, sizeof query, 0, &client.any, &size);
    size_t length = got > 0 ? name_table_answer(relay, query, (size_t)got, answer) : 0;
    if (length > 0)
        sendto(resolver, answer, length, 0, &client.any, size);
}

/* Returns false if the relay has no room for another connection. */
static bool handle_socket(struct relay *relay, const struct role_socket *socket)
{
    union address refused;
    if (socket->role == SOCKET_RESOLVER)
        answer_query(relay, socket->fd);
    for (int round = 0; round < MOST_AT_ONCE && socket->role != SOCKET_RESOLVER; round++) {
        if (socket->role == SOCKET_REFUSALS) {
            if (!netns_next_refusal(socket->fd, &refused))
                break;
            name_table_deny(relay, &refused);
            continue;
        }
        int accepted = relay->connections < MOST_CONNECTIONS
                           ? accept4(socket->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                           : -1;
        if (accepted < 0)
            return relay->connections < MOST_CONNECTIONS && errno != EMFILE && errno != ENFILE;
        connection_start(relay, accepted, socket->port);
    }
    return true;
}

/* Returns once the sandbox has ended and no connection or query of its is still queued. */
static void serve(struct relay *relay)
{
    const struct relay_config *config = relay->config;
    size_t count = config->sockets.count;
    struct pollfd *waits = arena_alloc(config->arena, (count + 1) * sizeof *waits);
    waits[count] = (struct pollfd){config->control, POLLIN, 0};
    for (bool full = false, ended = false, busy = true; busy || !ended;) {
        ended = waits[count].revents;
        /* While the relay is full, further connections wait in the kernel's listen queue. */
        for (size_t i = 0; i < count; i++) {
            enum socket_role role = config->sockets.items[i].role;
            bool paused = (full && (role == SOCKET_LISTENER || role == SOCKET_PUBLISHED)) ||
                          (ended && role == SOCKET_PUBLISHED);
            waits[i] = (struct pollfd){paused ? -1 : config->sockets.items[i].fd, POLLIN, 0};
        }
        busy = poll(waits, count + 1, full ? PAUSE_MS : -1) > 1;
        full = false;
        for (size_t i = 0; i < count; i++)
            if (waits[i].revents)
                full |= !handle_socket(relay, &config->sockets.items[i]);
    }
}

_Noreturn void relay_main(const struct relay_config *config, int dial_channel)
{
    struct relay relay = {
        .config = config, .dial_channel = dial_channel, .lock = PTHREAD_MUTEX_INITIALIZER};
    relay.names = rules_names(&relay.arena, config->policy);
    if ((config->tls && !tls_prepare(config->tls, config->trusted)) ||
        !relay_confine(config, dial_channel)) {
        stats_add_denial(&relay, "every host", "bx's relay cannot start or cannot confine itself",
                         NULL);
        _exit(0);
    }
    serve(&relay);
    while (relay.uploads > 0)
        usleep(500);
    _exit(0);
}
