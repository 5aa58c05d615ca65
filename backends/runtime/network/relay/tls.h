/* TLS for the hosts that have secrets, by OpenSSL 3, which is loaded only for those runs. */
#pragma once

#include "backends/base/text.h"

#include <pthread.h>
#include <sys/types.h>

struct tls;

/* One end of a connection. One thread may read it while another writes. */
struct peer {
    int fd; /* does not block */
    const struct tls *tls;
    struct ssl_st *session; /* NULL in the clear */
    pthread_mutex_t lock;
};

/* authority.c */
/* Makes the run's authority, and writes its certificate to `pem`. */
struct tls *tls_open(struct arena *arena, char *pem, size_t size, struct error *error);
/* While files can still be opened. `trusted` holds the certificates that servers are checked
 * against. */
bool tls_prepare(struct tls *tls, const char *trusted);

/* peer.c */
/* As the server `host`, with a certificate of the run's authority. */
bool peer_accept_tls(struct peer *peer, const struct tls *tls, const char *host,
                     struct error *error);
bool peer_connect_tls(struct peer *peer, const struct tls *tls, const char *host,
                      struct error *error);
/* Waits up to `wait_ms`, or with -1 for ever; then fails with ETIME. */
ssize_t peer_read(struct peer *peer, void *into, size_t size, int wait_ms);
bool peer_write(struct peer *peer, const void *bytes, size_t length);
/* Says that no more will be written. */
void peer_finish(struct peer *peer);
/* Makes the close a reset, so that what was written is not taken for whole, and wakes its reader.
 */
void peer_break_off(struct peer *peer);
void peer_close(struct peer *peer);
