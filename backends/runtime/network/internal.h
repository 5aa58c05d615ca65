/* What bx, the broker and the relay share. Private to this directory. */
#pragma once

#include "backends/api/hosts.h"
#include "backends/runtime/network/egress.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_CONNECTIONS = 1024, STATS_HOSTS = 256, STATS_DENIALS = 64, STATS_TEXT = 400 };

/* Memory that all three map. Only the relay writes, and bx takes it for hostile. */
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

/* The first message on the control socket comes from the broker, and only if there are secrets. */
struct broker_ready {
    bool ready;
    struct error error;
    char authority[2048];
};

/* The rest go to it, each with a descriptor. The namespace is the last. */
enum socket_role {
    SOCKET_LISTENER,
    SOCKET_RESOLVER,
    SOCKET_REFUSALS,
    SOCKET_PUBLISHED,
    SOCKET_NAMESPACE
};

struct role_socket {
    int fd;
    enum socket_role role;
    uint16_t port; /* of a published one, inside */
};

struct revealed {
    const struct secret *secret;
    const char *placeholder, *value;
};

/* The broker's state, of which the relay gets a copy. */
struct broker {
    struct arena *arena;
    const struct policy *policy;
    struct stats *stats;
    int control, namespace;
    struct {
        VECTOR_OF(struct role_socket);
    } sockets;
    struct {
        VECTOR_OF(struct revealed);
    } secrets;
    const char *trusted; /* the certificates that a real server is checked against */
    struct tls *tls;     /* NULL without secrets */
};

/* The relay asks with the first, and a socket for the second, which comes with the connection. */
struct dial_request {
    char host[LONGEST_HOST + 1];
    uint16_t port;
};

struct dial_reply {
    bool refused;  /* by the policy, rather than by the network */
    bool loopback; /* the connection does not leave the machine */
    char reason[STATS_TEXT], hint[STATS_TEXT];
};

/* broker.c */
_Noreturn void broker_main(struct broker *broker);
/* Starts a thread that nobody waits for. */
bool thread_detach(void *(*work)(void *), void *argument);

/* dial.c: a connection that does not block, or -1. */
int dial(const struct policy *policy, const char *host, uint16_t port, struct dial_reply *reply);

/* proxy.c */
struct proxy {
    const char *host;
    uint16_t port;
    const char *credentials; /* in base64, or NULL */
};
/* The caller's proxy for this host; its `host` is NULL for none. */
bool proxy_for(struct arena *arena, const char *host, uint16_t port, struct proxy *proxy,
               struct error *error);
bool proxy_is_bypassed(const char *no_proxy, const char *host, uint16_t port);
bool proxy_open_tunnel(int connection, const struct proxy *proxy, const char *endpoint,
                       struct error *error);

/* secrets.c */
const char *secret_placeholder(struct arena *arena);
bool secret_fetch(struct arena *arena, const struct secret *secret, uint64_t timeout_ms,
                  const char **value, struct error *error);
/* The host's certificates and those of network.ca_file. */
bool certificates_read(struct arena *arena, const struct policy *policy, const char **text,
                       struct error *error);

/* relay/relay.c */
_Noreturn void relay_main(struct broker *broker, int link);
