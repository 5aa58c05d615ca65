/* What the broker needs to start the relay, and what the two exchange afterwards. */
#pragma once

#include "backends/api/hosts.h"

#include <stdatomic.h>

enum { MOST_CONNECTIONS = 1024, STATS_HOSTS = 256, STATS_DENIALS = 64, STATS_TEXT = 400 };

/* Traffic and denials, in memory that bx, the broker and the relay all map. Only the relay writes
 * it. The relay parses the sandbox's bytes, so bx treats the contents as hostile. */
struct stats {
    struct stats_host {
        char name[STATS_TEXT], failure[STATS_TEXT];
        _Atomic uint64_t connections, sent, received;
    } hosts[STATS_HOSTS];
    struct stats_denial {
        char what[STATS_TEXT], reason[STATS_TEXT], hint[STATS_TEXT];
        uint64_t count;
    } denials[STATS_DENIALS];
};

enum socket_role {
    SOCKET_LISTENER,  /* accepts the sandbox's connections to an allowed host */
    SOCKET_RESOLVER,  /* receives the sandbox's DNS queries over UDP */
    SOCKET_REFUSALS,  /* see netns_watch_refusals */
    SOCKET_PUBLISHED, /* accepts the host's connections to a published port */
    SOCKET_NAMESPACE  /* not a socket, but the sandbox's network namespace */
};

struct role_socket {
    int fd;
    enum socket_role role;
    uint16_t port; /* for SOCKET_PUBLISHED, the port in the sandbox */
};

/* A secret with its real value, and the placeholder that the sandbox sees instead. */
struct loaded_secret {
    const struct secret *secret;
    const char *placeholder, *value;
};

/* What the relay starts with. bx and then the broker fill it in, and fork(2) passes it on. */
struct relay_config {
    struct arena *arena;
    const struct policy *policy;
    struct stats *stats;
    int control;   /* the socket from bx, which bx shuts down when the sandbox ends */
    int namespace; /* the sandbox's network namespace */
    struct {
        VECTOR_OF(struct role_socket);
    } sockets;
    struct {
        VECTOR_OF(struct loaded_secret);
    } secrets;
    const char *trusted; /* the certificates that a real server is checked against */
    struct tls *tls;     /* NULL without secrets */
};

/* The relay sends this to the broker to ask for an outbound connection. A socket is attached, on
 * which the broker sends a dial_reply, with the connection attached if there is one. */
struct dial_request {
    char host[LONGEST_HOST + 1];
    uint16_t port;
};

struct dial_reply {
    bool refused;  /* the policy refused it, rather than the network */
    bool loopback; /* the connection does not leave the machine */
    char reason[STATS_TEXT], hint[STATS_TEXT];
};

/* Runs the relay in the calling process. `dial_channel` takes its requests to the broker. */
_Noreturn void relay_main(const struct relay_config *config, int dial_channel);
