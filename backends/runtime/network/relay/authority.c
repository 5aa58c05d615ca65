/* The run's certificate authority. Its key exists only in memory, and only until the run ends. */
#include "backends/api/hosts.h"
#include "backends/runtime/network/relay/openssl.h"

#include <dlfcn.h>
#include <sodium.h>

#define LIBRARY "libssl.so.3"

/* A run lasts a year at most, and a guest's clock may be a little behind. */
enum { DAY = 24 * 3600, LIFETIME = 366 * DAY };

static bool add_extension(const struct tls *tls, X509 *certificate, int kind, const char *value)
{
    X509V3_CTX context = {0};
    tls->X509V3_set_ctx(&context, tls->authority ? tls->authority : certificate, certificate, NULL,
                        NULL, 0);
    X509_EXTENSION *extension = tls->X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool added = extension && tls->X509_add_ext(certificate, extension, -1);
    tls->X509_EXTENSION_free(extension);
    return added;
}

static bool add_extensions(const struct tls *tls, X509 *certificate, const char *host)
{
    auto_arena arena = {0};
    if (!host)
        return add_extension(tls, certificate, NID_basic_constraints,
                             "critical,CA:TRUE,pathlen:0") &&
               add_extension(tls, certificate, NID_key_usage, "critical,keyCertSign");
    const char *names =
        text_equal(host, LOCALHOST)
            ? "DNS:localhost,IP:127.0.0.1,IP:::1"
            : text_format(&arena, "%s:%s",
                          address_parse(host, 0, &(union address){0}) ? "IP" : "DNS", host);
    return add_extension(tls, certificate, NID_subject_alt_name, names) &&
           add_extension(tls, certificate, NID_key_usage, "critical,digitalSignature") &&
           add_extension(tls, certificate, NID_ext_key_usage, "serverAuth") &&
           add_extension(tls, certificate, NID_authority_key_identifier, "keyid");
}

X509 *tls_issue(const struct tls *tls, const char *host)
{
    X509 *certificate = tls->X509_new();
    uint64_t serial;
    randombytes_buf(&serial, sizeof serial);
    const unsigned char *name =
        (const unsigned char *)(host ? "bx, for one host" : "bx, for one run");
    if (certificate && tls->X509_set_version(certificate, 2) &&
        tls->ASN1_INTEGER_set_uint64(tls->X509_get_serialNumber(certificate), serial | 1) &&
        tls->X509_gmtime_adj(tls->X509_getm_notBefore(certificate), -DAY) &&
        tls->X509_gmtime_adj(tls->X509_getm_notAfter(certificate), LIFETIME) &&
        tls->X509_NAME_add_entry_by_txt(tls->X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                                        name, -1, -1, 0) &&
        tls->X509_set_issuer_name(
            certificate, tls->X509_get_subject_name(host ? tls->authority : certificate)) &&
        tls->X509_set_pubkey(certificate, host ? tls->server_key : tls->authority_key) &&
        add_extension(tls, certificate, NID_subject_key_identifier, "hash") &&
        add_extensions(tls, certificate, host) &&
        tls->X509_sign(certificate, tls->authority_key, tls->EVP_sha256()))
        return certificate;
    tls->X509_free(certificate);
    return NULL;
}

struct tls *tls_open(struct arena *arena, char *pem, size_t size, struct error *error)
{
    struct tls *tls = arena_alloc(arena, sizeof *tls);
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool loaded = handle != NULL;
#define AS_LOOKUP(name) loaded &= handle && (tls->name = dlsym(handle, #name));
    OPENSSL_FUNCTIONS(AS_LOOKUP)
    if (!loaded) {
        error_set(error, "a secret needs OpenSSL 3: %s", dlerror());
        error_advise(error, "install it, as with `sudo apt-get install libssl3`");
        return NULL;
    }
    BIO *text = tls->BIO_new(tls->BIO_s_mem());
    bool made = text && (tls->authority_key = tls->EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256")) &&
                (tls->authority = tls_issue(tls, NULL)) &&
                tls->PEM_write_bio_X509(text, tls->authority) &&
                tls->BIO_read(text, pem, (int)size - 1) > 0;
    tls->BIO_free(text);
    if (!made)
        error_set(error, "OpenSSL cannot make the run's certificate authority");
    return made ? tls : NULL;
}

/* The ALPN callback. The relay parses only HTTP/1.1, so it chooses that even if the client offers
 * HTTP/2. */
static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned size, void *unused)
{
    static const char wanted[] = "\x08http/1.1";
    const unsigned char *found = memmem(offered, size, wanted, strlen(wanted));
    (void)session, (void)unused;
    if (!found)
        return SSL_TLSEXT_ERR_NOACK;
    *length = *found;
    *chosen = found + 1;
    return SSL_TLSEXT_ERR_OK;
}

bool tls_prepare(struct tls *tls, const char *trusted)
{
    BIO *text = tls->BIO_new_mem_buf(trusted, -1);
    if (!text || !(tls->server_key = tls->EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256")) ||
        !(tls->as_server = tls->SSL_CTX_new(tls->TLS_server_method())) ||
        !(tls->as_client = tls->SSL_CTX_new(tls->TLS_client_method())))
        return false;
    SSL_CTX *const both[] = {tls->as_server, tls->as_client};
    for_each_in (context, both) {
        tls->SSL_CTX_set_options(*context, SSL_OP_NO_RENEGOTIATION);
        tls->SSL_CTX_ctrl(*context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL);
        tls->SSL_CTX_ctrl(*context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
    }
    tls->SSL_CTX_set_num_tickets(tls->as_server, 0);
    tls->SSL_CTX_set_alpn_select_cb(tls->as_server, choose_protocol, NULL);
    tls->SSL_CTX_set_verify(tls->as_client, SSL_VERIFY_PEER, NULL);
    for (X509 *certificate; (certificate = tls->PEM_read_bio_X509(text, NULL, NULL, NULL));
         tls->X509_free(certificate))
        tls->X509_STORE_add_cert(tls->SSL_CTX_get_cert_store(tls->as_client), certificate);
    tls->BIO_free(text);
    return true;
}
