/* What bx and the broker share. Private to this directory. */
#pragma once

#include "backends/runtime/network/relay/relay.h"

/* If there are secrets, the broker first sends this on the control socket. All other messages go to
 * the broker: each is an `enum socket_role` with a descriptor, and SOCKET_NAMESPACE is the last. */
struct broker_ready {
    bool ready;
    struct error error;
    char authority[2048];
};

/* broker.c */
_Noreturn void broker_main(struct relay_config *config);

/* dial.c: returns a non-blocking connection, or -1 with the reason in `reply`. */
int dial(const struct policy *policy, const char *host, uint16_t port, struct dial_reply *reply);

/* proxy.c */
struct proxy {
    const char *host;
    uint16_t port;
    const char *credentials; /* in base64, or NULL */
};
/* Finds the caller's proxy for this host, and leaves `proxy->host` NULL if there is none. With a
 * NULL `host`, it only checks that the proxy variables are valid. */
bool proxy_for(struct arena *arena, const char *host, uint16_t port, struct proxy *proxy,
               struct error *error);
bool proxy_is_bypassed(const char *no_proxy, const char *host, uint16_t port);
bool proxy_open_tunnel(int connection, const struct proxy *proxy, const char *endpoint,
                       struct error *error);

/* secrets.c */
const char *secret_placeholder(struct arena *arena);
bool secret_fetch(struct arena *arena, const struct secret *secret, uint64_t timeout_ms,
                  const char **value, struct error *error);
/* Reads the host's trusted certificates and those of network.ca_file. */
bool certificates_read(struct arena *arena, const struct policy *policy, const char **text,
                       struct error *error);
