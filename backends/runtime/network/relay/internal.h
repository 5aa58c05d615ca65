/* The relay's state. Its main thread accepts connections and answers DNS queries, and each
 * connection has one thread for each direction. Private to this directory. */
#pragma once

#include "backends/runtime/network/relay/parse.h"
#include "backends/runtime/network/relay/tls.h"

struct relay {
    const struct relay_config *config;
    int dial_channel;     /* the socket to the broker */
    pthread_mutex_t lock; /* protects `names` and the stats */
    struct arena arena;
    struct strings names; /* names.items[i] has the address rules_address(i) */
    atomic_int connections;
    atomic_int uploads; /* connections that are still passing on what the sandbox sent */
};

struct connection {
    struct relay *relay;
    const char *host; /* NULL for a published port */
    uint16_t port;
    struct arena arena;
    struct peer inner, outer; /* the sandbox's end, and the remote end */
    struct stats_host *traffic;
    bool loopback;
    bool downloading; /* the second thread has been started */
    atomic_int threads;
    atomic_bool answered;                 /* the remote end has sent something */
    bool has_request;                     /* a request has been passed on */
    atomic_bool awaits_upgrade, upgraded; /* the upgrade to a WebSocket */
    char *buffer;                         /* up to LARGEST_HEAD bytes that the sandbox has sent */
    size_t buffered;
};

/* name_table.c */
/* Returns the host that an address in the sandbox stands for, or NULL if the address is in the
 * range for names and has not been given to one. */
const char *name_table_host(struct relay *relay, struct arena *arena, const union address *address);
/* Answers a DNS query. Returns the length of the answer, or 0 for a malformed query. */
size_t name_table_answer(struct relay *relay, const unsigned char *query, size_t length,
                         unsigned char *answer);
/* Records a denial for the host that `address` stands for, after a connection to it was refused. */
void name_table_deny(struct relay *relay, const union address *address);

/* stats.c */
void stats_add_denial(struct relay *relay, const char *what, const char *reason, const char *hint);
/* Counts a connection to `endpoint`, and returns the entry in which its bytes are counted. */
struct stats_host *stats_add_connection(struct relay *relay, const char *endpoint);
void stats_set_failure(struct relay *relay, struct stats_host *traffic, const char *reason);

/* confine.c */
bool relay_confine(const struct relay_config *config, int dial_channel);

/* connection.c: serves an accepted `socket` in a new thread, and owns it from then on. `published`
 * is the sandbox's port for an inbound connection, and 0 for an outbound one. */
void connection_start(struct relay *relay, int socket, uint16_t published);
/* Asks the broker to connect the remote end, unless it is connected already. If that fails and
 * `http` is set, it sends the client an error response. */
bool connection_dial(struct connection *connection, bool http);
/* Records a denial and, if `http` is set, sends the client a 403 response. Returns false. */
bool connection_refuse(struct connection *connection, bool http, const char *what,
                       const char *reason, const char *hint);

/* pump.c */
/* Starts the thread that copies from the remote end to the sandbox, unless it is running. */
bool pump_download(struct connection *connection);
/* Reads more of the sandbox's bytes into the buffer. Waits and returns as peer_read does. */
ssize_t pump_fill(struct connection *connection, int wait_ms);
void pump_drop(struct connection *connection, size_t length);
bool pump_send(struct connection *connection, const char *bytes, size_t length);
/* Passes on `length` of the sandbox's bytes, starting with those in the buffer. UINT64_MAX means
 * until the sandbox closes its end. */
bool pump_upload(struct connection *connection, uint64_t length);
/* Each thread calls this when it is done with the connection. The last call frees it. */
void pump_release(struct connection *connection);

/* requests.c: checks and passes on each request, until the sandbox's end closes. */
bool requests_serve(struct connection *connection);
bool requests_have_secrets(const struct connection *connection);
