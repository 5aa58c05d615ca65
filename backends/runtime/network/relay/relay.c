/* The relay's first thread. */
#include "backends/runtime/network/relay/relay.h"

#include "backends/base/fd.h"
#include "backends/runtime/network/inside.h"

#include <poll.h>
#include <unistd.h>

/* So that no socket can keep the others waiting. */
enum { MOST_AT_ONCE = 64, PAUSE_MS = 5 };

static void answer_query(struct relay *relay, int resolver)
{
    unsigned char query[LARGEST_QUERY];
    unsigned char answer[LARGEST_ANSWER];
    union address asker;
    socklen_t size = sizeof asker;
    ssize_t got = recvfrom(resolver, query, sizeof query, 0, &asker.any, &size);
    size_t length = got > 0 ? book_answer(relay, query, (size_t)got, answer) : 0;
    if (length > 0)
        sendto(resolver, answer, length, 0, &asker.any, size);
}

/* Returns false if it is short of descriptors. */
static bool attend(struct relay *relay, const struct role_socket *socket)
{
    union address refused;
    if (socket->role == SOCKET_RESOLVER)
        answer_query(relay, socket->fd);
    for (int round = 0; round < MOST_AT_ONCE && socket->role != SOCKET_RESOLVER; round++) {
        if (socket->role == SOCKET_REFUSALS) {
            if (!inside_next_refusal(socket->fd, &refused))
                break;
            book_refusal(relay, &refused);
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

/* Returns once the run is over, and what the sandbox sent has been seen. */
static void serve(struct relay *relay)
{
    const struct broker *broker = relay->broker;
    size_t count = broker->sockets.count;
    struct pollfd *waits = arena_alloc(broker->arena, (count + 1) * sizeof *waits);
    waits[count] = (struct pollfd){broker->control, POLLIN, 0};
    for (bool crowded = false, over = false, busy = true; busy || !over;) {
        over = waits[count].revents;
        /* Connections past the limit wait their turn in the kernel. */
        for (size_t i = 0; i < count; i++) {
            enum socket_role role = broker->sockets.items[i].role;
            bool resting = (crowded && (role == SOCKET_LISTENER || role == SOCKET_PUBLISHED)) ||
                           (over && role == SOCKET_PUBLISHED);
            waits[i] = (struct pollfd){resting ? -1 : broker->sockets.items[i].fd, POLLIN, 0};
        }
        busy = poll(waits, count + 1, crowded ? PAUSE_MS : -1) > 1;
        crowded = false;
        for (size_t i = 0; i < count; i++)
            if (waits[i].revents)
                crowded |= !attend(relay, &broker->sockets.items[i]);
    }
}

_Noreturn void relay_main(struct broker *broker, int link)
{
    struct relay relay = {.broker = broker, .link = link, .lock = PTHREAD_MUTEX_INITIALIZER};
    relay.names = rules_names(&relay.arena, broker->policy);
    if ((broker->tls && !tls_prepare(broker->tls, broker->trusted)) ||
        !relay_confine(broker, link)) {
        book_deny(&relay, "every host", "bx's relay cannot start or cannot confine itself", NULL);
        _exit(0);
    }
    serve(&relay);
    while (relay.uploads > 0)
        usleep(500);
    _exit(0);
}
