/* TLS for connections to hosts that have secrets. OpenSSL 3 is loaded only by runs that have
 * one. */
#pragma once

#include "backends/base/text.h"

#include <pthread.h>
#include <sys/types.h>

struct tls;

/* One end of a connection. One thread may read it while another writes. */
struct peer {
    int fd; /* non-blocking */
    const struct tls *tls;
    struct ssl_st *session; /* NULL without TLS */
    pthread_mutex_t lock;
};

/* authority.c */
/* Loads OpenSSL, makes the run's certificate authority, and writes its certificate to `pem`. */
struct tls *tls_open(struct arena *arena, char *pem, size_t size, struct error *error);
/* Makes the client and server contexts. It must be called before the relay is confined, since
 * OpenSSL may open files. `trusted` holds the certificates that servers are checked against. */
bool tls_prepare(struct tls *tls, const char *trusted);

/* peer.c */
/* Does the handshake as the server `host`, with a certificate from the run's authority. */
bool peer_accept_tls(struct peer *peer, const struct tls *tls, const char *host,
                     struct error *error);
bool peer_connect_tls(struct peer *peer, const struct tls *tls, const char *host,
                      struct error *error);
/* Fails with ETIME if nothing arrives within `wait_ms`. With -1 it waits for ever. */
ssize_t peer_read(struct peer *peer, void *into, size_t size, int wait_ms);
bool peer_write(struct peer *peer, const void *bytes, size_t length);
/* Shuts down the writing side cleanly. */
void peer_shutdown(struct peer *peer);
/* Makes the coming close a reset, so that the other side does not take what it has received to be
 * complete. It also wakes the thread that reads this peer. */
void peer_abort(struct peer *peer);
void peer_close(struct peer *peer);
