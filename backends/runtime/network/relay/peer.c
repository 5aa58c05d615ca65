/* Reads and writes one end of a connection, with or without TLS. Each call into a TLS session holds
 * the peer's lock, and all waiting is done without the lock. */
#include "backends/api/hosts.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/runtime/network/relay/openssl.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum operation { ACCEPT, CONNECT, READ, WRITE };
enum { HANDSHAKE_MS = 30000 };

/* Tries the operation once, and returns its result. If it would block, `*events` is set to what to
 * poll for; otherwise it is 0. */
static ssize_t attempt(struct peer *peer, enum operation operation, void *bytes, size_t size,
                       short *events)
{
    const struct tls *tls = peer->tls;
    if (!peer->session) {
        ssize_t done = operation == READ ? read(peer->fd, bytes, size)
                                         : send(peer->fd, bytes, size, MSG_NOSIGNAL);
        *events = (short)(done < 0 && errno == EAGAIN ? (operation == READ ? POLLIN : POLLOUT) : 0);
        return done;
    }
    int most = (int)MIN(size, INT_MAX);
    pthread_mutex_lock(&peer->lock);
    tls->ERR_clear_error();
    int done = operation == ACCEPT    ? tls->SSL_accept(peer->session)
               : operation == CONNECT ? tls->SSL_connect(peer->session)
               : operation == READ    ? tls->SSL_read(peer->session, bytes, most)
                                      : tls->SSL_write(peer->session, bytes, most);
    int why = tls->SSL_get_error(peer->session, done);
    pthread_mutex_unlock(&peer->lock);
    *events = (short)(why == SSL_ERROR_WANT_READ    ? POLLIN
                      : why == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                    : 0);
    errno = EPROTO;
    return done > 0 ? done : why == SSL_ERROR_ZERO_RETURN ? 0 : -1;
}

static ssize_t perform(struct peer *peer, enum operation operation, void *bytes, size_t size,
                       int wait_ms)
{
    int64_t deadline = wait_ms < 0 ? NEVER : clock_now() + wait_ms * MILLISECOND;
    for (;;) {
        short events;
        ssize_t done = attempt(peer, operation, bytes, size, &events);
        if (!events)
            return done;
        if (poll(&(struct pollfd){peer->fd, events, 0}, 1, clock_poll_timeout(deadline)) == 0) {
            errno = ETIME;
            return -1;
        }
    }
}

static bool handshake(struct peer *peer, bool ready, enum operation side, struct error *error)
{
    const struct tls *tls = peer->tls;
    if (ready && tls->SSL_set_fd(peer->session, peer->fd) &&
        perform(peer, side, NULL, 0, HANDSHAKE_MS) > 0)
        return true;
    long verified = peer->session ? tls->SSL_get_verify_result(peer->session) : X509_V_OK;
    const char *reason = verified != X509_V_OK ? tls->X509_verify_cert_error_string(verified)
                                               : tls->ERR_reason_error_string(tls->ERR_get_error());
    return fail(error, "%s", reason ? reason : "the handshake was broken off");
}

bool peer_accept_tls(struct peer *peer, const struct tls *tls, const char *host,
                     struct error *error)
{
    X509 *certificate = tls_issue(tls, host);
    peer->tls = tls;
    peer->session = tls->SSL_new(tls->as_server);
    bool ready = certificate && peer->session &&
                 tls->SSL_use_certificate(peer->session, certificate) &&
                 tls->SSL_use_PrivateKey(peer->session, tls->server_key);
    tls->X509_free(certificate);
    return handshake(peer, ready, ACCEPT, error);
}

bool peer_connect_tls(struct peer *peer, const struct tls *tls, const char *host,
                      struct error *error)
{
    peer->tls = tls;
    peer->session = tls->SSL_new(tls->as_client);
    X509_VERIFY_PARAM *expected = peer->session ? tls->SSL_get0_param(peer->session) : NULL;
    bool ready = expected && (address_parse(host, 0, &(union address){0})
                                  ? tls->X509_VERIFY_PARAM_set1_ip_asc(expected, host)
                                  : tls->X509_VERIFY_PARAM_set1_host(expected, host, 0) &&
                                        tls->SSL_ctrl(peer->session, SSL_CTRL_SET_TLSEXT_HOSTNAME,
                                                      TLSEXT_NAMETYPE_host_name, (void *)host));
    return handshake(peer, ready, CONNECT, error);
}

ssize_t peer_read(struct peer *peer, void *into, size_t size, int wait_ms)
{
    return perform(peer, READ, into, size, wait_ms);
}

bool peer_write(struct peer *peer, const void *bytes, size_t length)
{
    for (const char *at = bytes; length > 0;) {
        ssize_t written = perform(peer, WRITE, (void *)at, length, -1);
        if (written <= 0)
            return false;
        at += written;
        length -= (size_t)written;
    }
    return true;
}

void peer_shutdown(struct peer *peer)
{
    if (peer->session && poll(&(struct pollfd){peer->fd, POLLOUT, 0}, 1, HANDSHAKE_MS) > 0) {
        pthread_mutex_lock(&peer->lock);
        peer->tls->SSL_shutdown(peer->session);
        pthread_mutex_unlock(&peer->lock);
    }
    shutdown(peer->fd, SHUT_WR);
}

void peer_abort(struct peer *peer)
{
    /* Under TLS no reset is needed: the missing close_notify shows that the data is incomplete. */
    if (peer->session || peer->fd < 0) {
        shutdown(peer->fd, SHUT_RDWR);
        return;
    }
    /* A reset discards unsent data, so this first waits for the send queue to empty. */
    setsockopt(peer->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
    poll(&(struct pollfd){peer->fd, POLLOUT, 0}, 1, HANDSHAKE_MS);
    setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    shutdown(peer->fd, SHUT_RD);
}

void peer_close(struct peer *peer)
{
    if (peer->session)
        peer->tls->SSL_free(peer->session);
    peer->session = NULL;
    fd_close(&peer->fd);
}
