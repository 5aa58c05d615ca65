/* The OpenSSL functions that are loaded with dlopen(3). Private to authority.c and peer.c. */
#pragma once

#include "backends/runtime/network/relay/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* clang-format off */
#define OPENSSL_FUNCTIONS(X)                                                                       \
    X(ASN1_INTEGER_set_uint64) X(BIO_free) X(BIO_new) X(BIO_new_mem_buf) X(BIO_read) X(BIO_s_mem)  \
    X(ERR_clear_error) X(ERR_get_error) X(ERR_reason_error_string) X(EVP_PKEY_Q_keygen)            \
    X(EVP_sha256) X(PEM_read_bio_X509) X(PEM_write_bio_X509) X(SSL_CTX_ctrl)                       \
    X(SSL_CTX_get_cert_store) X(SSL_CTX_new) X(SSL_CTX_set_alpn_select_cb) X(SSL_CTX_set_options)  \
    X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_verify) X(SSL_accept) X(SSL_connect) X(SSL_ctrl)      \
    X(SSL_free) X(SSL_get0_param) X(SSL_get_error) X(SSL_get_verify_result) X(SSL_new) X(SSL_read) \
    X(SSL_set_fd) X(SSL_shutdown) X(SSL_use_PrivateKey) X(SSL_use_certificate) X(SSL_write)        \
    X(TLS_client_method) X(TLS_server_method) X(X509V3_EXT_conf_nid) X(X509V3_set_ctx)             \
    X(X509_EXTENSION_free) X(X509_NAME_add_entry_by_txt) X(X509_STORE_add_cert)                    \
    X(X509_VERIFY_PARAM_set1_host) X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_add_ext) X(X509_free)   \
    X(X509_get_serialNumber) X(X509_get_subject_name) X(X509_getm_notAfter) X(X509_getm_notBefore) \
    X(X509_gmtime_adj) X(X509_new) X(X509_set_issuer_name) X(X509_set_pubkey) X(X509_set_version)  \
    X(X509_sign) X(X509_verify_cert_error_string)
/* clang-format on */

struct tls {
#define AS_MEMBER(name) __typeof__(name) *name;
    OPENSSL_FUNCTIONS(AS_MEMBER)
#undef AS_MEMBER
    EVP_PKEY *authority_key, *server_key;
    X509 *authority;
    SSL_CTX *as_server, *as_client;
};

/* Issues a certificate for `host` or, if that is NULL, the authority's own. The caller frees it. */
X509 *tls_issue(const struct tls *tls, const char *host);
