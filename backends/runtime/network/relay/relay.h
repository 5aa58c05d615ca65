/* The relay: one thread accepts and answers DNS, and each connection has one for each direction. */
#pragma once

#include "backends/runtime/network/relay/parse.h"
#include "backends/runtime/network/relay/tls.h"

struct relay {
    const struct broker *broker;
    int link;             /* to the broker */
    pthread_mutex_t lock; /* for the names and the ledger */
    struct arena arena;
    struct strings names; /* by the places of their addresses */
    atomic_int connections;
    atomic_int uploads; /* of those, how many have not yet passed on all that the sandbox sent */
};

struct connection {
    struct relay *relay;
    const char *host; /* NULL for a published port */
    uint16_t port;
    struct arena arena;
    struct peer inner, outer; /* the sandbox's end, and the other */
    struct stats_host *account;
    bool loopback;
    bool downloading; /* the second thread has been started */
    atomic_int threads;
    atomic_bool answered;                /* the other end has sent something */
    bool asked;                          /* a request has been passed on */
    atomic_bool awaits_switch, switched; /* to a WebSocket */
    char *buffer;                        /* LARGEST_HEAD bytes, of what the sandbox has sent */
    size_t buffered;
};

/* book.c */
/* The host that an address inside stands for; NULL if it is one of the names' and has none. */
const char *book_host_at(struct relay *relay, struct arena *arena, const union address *address);
/* Answers a query, and returns the answer's length or 0. */
size_t book_answer(struct relay *relay, const unsigned char *query, size_t length,
                   unsigned char *answer);
/* Records that an address inside was refused. */
void book_refusal(struct relay *relay, const union address *address);
void book_deny(struct relay *relay, const char *what, const char *reason, const char *hint);
struct stats_host *book_account(struct relay *relay, const char *endpoint);
void book_failure(struct relay *relay, struct stats_host *account, const char *reason);

/* confine.c */
bool relay_confine(const struct broker *broker, int link);

/* connection.c: takes over `socket`. `published` is the port inside, or 0 for a door. */
void connection_start(struct relay *relay, int socket, uint16_t published);
/* Asks the broker for the other end, unless there is one. On failure, says why if `http`. */
bool connection_dial(struct connection *connection, bool http);
/* Records a denial, and says why if `http`. Returns false. */
bool connection_refuse(struct connection *connection, bool http, const char *what,
                       const char *reason, const char *hint);

/* pump.c */
/* Starts carrying the other end's bytes to the sandbox, unless that has begun. */
bool pump_download(struct connection *connection);
/* Reads more into the buffer; as peer_read. */
ssize_t pump_fill(struct connection *connection, int wait_ms);
void pump_drop(struct connection *connection, size_t length);
bool pump_send(struct connection *connection, const char *bytes, size_t length);
/* Carries so many of the sandbox's bytes, those in the buffer first. UINT64_MAX is all. */
bool pump_upload(struct connection *connection, uint64_t length);
/* A thread has done with it. */
void pump_release(struct connection *connection);

/* requests.c: checks and passes on each request, until the sandbox's end closes. */
bool requests_serve(struct connection *connection);
bool requests_have_secrets(const struct connection *connection);
