/* Fetches secrets and reads trusted certificates. No message here ever holds a secret's value. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/program.h"
#include "backends/runtime/network/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum { LONGEST_SECRET = 16 << 10, LARGEST_BUNDLE = 16 << 20 };

/* Letters, digits and underscores pass through any URL, shell or configuration file unchanged. */
const char *secret_placeholder(struct arena *arena)
{
    unsigned char random[16];
    char digits[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    return text_format(arena, "bx_placeholder_%s",
                       sodium_bin2hex(digits, sizeof digits, random, sizeof random));
}

/* The command gets the caller's environment and terminal, which a credential helper needs. */
static int run_command(struct arena *arena, const char *text, uint64_t timeout_ms,
                       struct error *error)
{
    auto_fd output = memfd_create("secret", MFD_CLOEXEC);
    struct program_call call = {.argv = (const char *[]){"/bin/sh", "-c", "--", text, NULL},
                                .environment = (const char *const *)environ,
                                .output = output,
                                .own_errors = true,
                                .timeout_ms = (int)MIN(timeout_ms, INT_MAX)};
    if (output < 0 || !program_output(arena, &call) || lseek(output, 0, SEEK_SET) < 0)
        error_set_errno(error, "cannot run its command");
    else if (call.timed_out)
        error_set(error, "its command took longer than the run's timeout");
    else if (call.status != 0)
        error_set(error, "its command ended with status %d",
                  WIFEXITED(call.status) ? WEXITSTATUS(call.status) : 128 + WTERMSIG(call.status));
    else
        return fd_take(&output);
    return -1;
}

static char *read_source(struct arena *arena, const char *from, uint64_t timeout_ms, size_t *length,
                         struct error *error)
{
    const char *variable = text_after(from, "env:");
    const char *named = text_after(from, "file:");
    if (variable) {
        const char *value = getenv(variable);
        if (!value) {
            error_set(error, "%s is not set", variable);
            error_advise(
                error,
                "export it, or say where the value is with `from` in a [secret.NAME] section");
        }
        return value ? text_copy(arena, value, *length = strlen(value)) : NULL;
    }
    const char *path = named ? path_expand_home(arena, named) : NULL;
    auto_fd file = named ? open(path ? path : named, O_RDONLY | O_NOCTTY | O_CLOEXEC)
                         : run_command(arena, text_after(from, "command:"), timeout_ms, error);
    char *value = file < 0 ? NULL : fd_read_all(arena, file, LONGEST_SECRET + 2, length);
    if (!value && (named || file >= 0))
        error_set_errno(error, "cannot read %s", named ? named : "its command's output");
    return value;
}

bool secret_fetch(struct arena *arena, const struct secret *secret, uint64_t timeout_ms,
                  const char **value, struct error *error)
{
    size_t length = 0;
    char *text = read_source(arena, secret->from, timeout_ms, &length, error);
    while (text && length > 0 && (text[length - 1] == '\n' || text[length - 1] == '\r'))
        text[--length] = '\0';
    bool plain = true;
    for (size_t i = 0; text && i < length; i++)
        plain &= (unsigned char)text[i] >= ' ' && text[i] != 0x7f;
    if (text && (length == 0 || length > LONGEST_SECRET || !plain))
        error_set(error, "%s",
                  length == 0 ? "it is empty"
                  : plain
                      ? "it is longer than 16Ki"
                      : "it has several lines or a control character, which no header can hold");
    else if (text)
        return (*value = text);
    return fail_within(error, "cannot use the secret %s", secret->name);
}

/* Copies only the certificates, since a PEM file may hold a private key too. Returns their
 * number. */
static size_t append_certificates(struct builder *all, const char *text)
{
    size_t count = 0;
    for (const char *end; text && (text = strstr(text, BEGIN)) && (end = strstr(text, END));
         text = end, count++)
        builder_format(all, "%.*s" END "\n", (int)(end - text), text);
    return count;
}

bool certificates_read(struct arena *arena, const struct policy *policy, const char **text,
                       struct error *error)
{
    const char *const bundles[] = {getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
                                   "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                   "/etc/ssl/cert.pem"};
    struct builder all = {.arena = arena};
    for_each_in (bundle, bundles)
        if (*bundle && all.length == 0)
            append_certificates(&all, file_read(arena, AT_FDCWD, *bundle, LARGEST_BUNDLE));
    const char *path = policy->ca_file ? path_expand_home(arena, policy->ca_file) : NULL;
    const char *own = path ? file_read(arena, AT_FDCWD, path, LARGEST_BUNDLE) : NULL;
    if (policy->ca_file && !own)
        return fail_errno(error, "cannot read network.ca_file, %s", policy->ca_file);
    if (own && append_certificates(&all, own) == 0)
        return fail(error, "network.ca_file, %s, has no certificate in PEM", policy->ca_file);
    *text = builder_text(&all);
    return true;
}
