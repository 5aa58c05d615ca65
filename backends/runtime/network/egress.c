/* bx's side of the network: starts the broker, and reads the stats at the end. */
#include "backends/runtime/network/egress.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/runtime/network/internal.h"
#include "backends/runtime/network/relay/netns.h"
#include "backends/runtime/protocol.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The variables in which curl, git, OpenSSL, Python, pip, Node, cargo, Deno and the AWS tools look
 * for trusted certificates. */
#define TRUST_VARIABLES                                                                            \
    "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS " \
    "CARGO_HTTP_CAINFO DENO_CERT AWS_CA_BUNDLE"

/* How long the relay gets to pass on what the command sent just before it ended. */
enum { LINGER_MS = 1000, BRIEF_LINGER_MS = 50 };

static bool publish(struct relay_config *config, struct error *error)
{
    for_each (ports, &config->policy->published) {
        union address address;
        address_parse("127.0.0.1", ports->host, &address);
        int listener = address_listen(&address, SOCK_STREAM);
        if (listener < 0) {
            error_set_errno(error, "cannot publish on the host's port %u", ports->host);
            return fail_advising(error, "choose another with --publish HOSTPORT:%u", ports->inside);
        }
        vector_push(config->arena, &config->sockets, {listener, SOCKET_PUBLISHED, ports->inside});
    }
    return true;
}

static void make_placeholders(struct egress *egress, struct relay_config *config)
{
    struct arena *arena = config->arena;
    for_each (secret, &egress->policy->secrets) {
        const char *placeholder = secret_placeholder(arena);
        vector_push(arena, &config->secrets, {secret, placeholder, NULL});
        vector_push(arena, &egress->assignments,
                    text_format(arena, "%s=%s", secret->name, placeholder));
    }
}

/* The broker fetches the secrets and makes the certificate authority's key after the fork, so the
 * jail's init, which is forked from bx, has no copy of them. */
static bool start_broker(struct egress *egress, struct relay_config *config, struct error *error)
{
    auto_fd theirs = -1;
    if (!channel_open(&egress->control, &theirs, error))
        return false;
    config->control = theirs;
    config->stats = mmap(NULL, sizeof *config->stats, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (config->stats == MAP_FAILED || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        (egress->broker = fork()) < 0)
        return fail_errno(error, "cannot start the network's broker");
    if (egress->broker == 0) {
        close(egress->control);
        broker_main(config);
    }
    egress->stats = config->stats;
    return madvise(egress->stats, sizeof *egress->stats, MADV_DONTFORK) == 0 ||
           fail_errno(error, "cannot start the network's broker");
}

static bool await_broker_ready(struct egress *egress, struct relay_config *config,
                               struct error *error)
{
    struct broker_ready ready = {.ready = true};
    if (config->secrets.count > 0 &&
        TEMP_FAILURE_RETRY(read(egress->control, &ready, sizeof ready)) != sizeof ready)
        return fail(error, "the network's broker has died");
    if (!ready.ready)
        *error = ready.error;
    if (!ready.ready || !config->trusted)
        return ready.ready;
    egress->certificates = text_format(config->arena, "%s%s", ready.authority, config->trusted);
    struct strings names = text_split(config->arena, TRUST_VARIABLES, " ");
    for_each (name, &names)
        vector_push(config->arena, &egress->assignments,
                    text_format(config->arena, "%s=" TRUST_FILE, *name));
    return true;
}

bool egress_open(struct egress *egress, struct arena *arena, const struct policy *policy,
                 struct error *error)
{
    struct relay_config config = {.arena = arena, .policy = policy, .namespace = -1};
    struct proxy unused;
    *egress = (struct egress){
        .policy = policy, .control = -1, .endpoints = rules_endpoints(arena, policy)};
    make_placeholders(egress, &config);
    bool started =
        (policy->allowed.count == 0 || proxy_for(arena, NULL, HTTPS_PORT, &unused, error)) &&
        (policy->allowed.count == 0 || proxy_for(arena, NULL, HTTP_PORT, &unused, error)) &&
        ((policy->secrets.count == 0 && !policy->ca_file) ||
         certificates_read(arena, policy, &config.trusted, error)) &&
        publish(&config, error) && start_broker(egress, &config, error);
    for_each (socket, &config.sockets)
        fd_close(&socket->fd);
    return started && await_broker_ready(egress, &config, error);
}

static bool send_socket(const struct egress *egress, enum socket_role role, int socket,
                        bool optional)
{
    auto_fd owned = socket;
    return owned < 0 ? optional && netns_lacks_family(errno)
                     : fd_send(egress->control, &role, sizeof role, &owned, 1);
}

bool egress_set_up(const struct egress *egress, int namespace, struct error *error)
{
    const enum socket_role last = SOCKET_NAMESPACE;
    if (egress->policy->network == NETWORK_ALLOWLIST) {
        if (!netns_route_all(error))
            return false;
        if (!send_socket(egress, SOCKET_RESOLVER, netns_open_resolver(), false) ||
            !send_socket(egress, SOCKET_REFUSALS, netns_watch_refusals(AF_INET), false) ||
            !send_socket(egress, SOCKET_REFUSALS, netns_watch_refusals(AF_INET6), true))
            return fail_errno(error, "cannot set up the sandbox's network");
    }
    for_each (endpoint, &egress->endpoints) {
        union address address;
        if (!address_parse_endpoint(*endpoint, &address) ||
            !send_socket(egress, SOCKET_LISTENER, address_listen(&address, SOCK_STREAM),
                         text_after(*endpoint, "[::1]")))
            return fail_errno(error, "cannot listen on %s in the sandbox", *endpoint);
    }
    return fd_send(egress->control, &last, sizeof last, &namespace, 1) ||
           fail_errno(error, "cannot reach the network's broker");
}

static const char *text_of(struct arena *arena, const char *field)
{
    return *field ? text_copy(arena, field, strnlen(field, STATS_TEXT)) : NULL;
}

void egress_make_room(const struct egress *egress)
{
    if (*egress->stats->denials[STATS_DENIALS - 1].what)
        memset(egress->stats->denials, 0, sizeof egress->stats->denials);
}

void egress_read_stats(const struct egress *egress, struct arena *arena, struct result *result)
{
    const struct stats *stats = egress->stats;
    for_each_in (host, stats->hosts) {
        const char *name = text_of(arena, host->name);
        if (!name)
            break;
        vector_push(
            arena, &result->traffic,
            {name, host->connections, host->sent, host->received, text_of(arena, host->failure)});
    }
    for_each_in (denial, stats->denials) {
        const char *what = text_of(arena, denial->what);
        if (!what)
            break;
        vector_push(arena, &result->denials,
                    {.kind = "network",
                     .what = what,
                     .hint = text_of(arena, denial->hint),
                     .count = denial->count,
                     .reason = text_of(arena, denial->reason)});
    }
}

void egress_close(struct egress *egress, struct arena *arena, struct result *result)
{
    bool finished = result->status == STATUS_EXITED;
    /* The other end of the control socket closes once the broker and the relay have both let go of
     * it. */
    if (egress->broker > 0 && shutdown(egress->control, SHUT_WR) == 0)
        poll(&(struct pollfd){egress->control, POLLIN, 0}, 1,
             finished ? LINGER_MS : BRIEF_LINGER_MS);
    fd_close(&egress->control);
    if (egress->broker > 0 && kill(egress->broker, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(egress->broker, NULL, 0));
    if (egress->stats) {
        egress_read_stats(egress, arena, result);
        munmap(egress->stats, sizeof *egress->stats);
    }
}
