/* Finds the caller's HTTP proxy in the environment as curl does, and opens a tunnel with
 * CONNECT. */
#include "backends/base/base64.h"
#include "backends/base/units.h"
#include "backends/runtime/network/internal.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { ANSWER_MS = 30000, LONGEST_ANSWER = 16384, DEFAULT_PORT = 1080 };

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    value = value && *value ? value : getenv(upper);
    return value && *value ? value : NULL;
}

static bool is_in_range(const char *range, const char *host)
{
    auto_arena arena = {0};
    const char *slash = strchr(range, '/');
    union address network;
    union address address;
    uint64_t bits;
    if (!slash || !units_parse_count(slash + 1, &bits) ||
        !address_parse(text_copy(&arena, range, (size_t)(slash - range)), 0, &network) ||
        !address_parse(host, 0, &address))
        return false;
    return address_shares_prefix(&address, &network, bits);
}

bool proxy_is_bypassed(const char *no_proxy, const char *host, uint16_t port)
{
    auto_arena arena = {0};
    struct strings entries = text_split(&arena, no_proxy, ", ");
    for_each (entry, &entries) {
        struct host_rule rule;
        if (text_equal(*entry, "*") || is_in_range(*entry, host))
            return true;
        /* An entry matches the domain itself and all its subdomains. */
        if (!rule_parse(&arena, *entry + strspn(*entry, "*."), &rule, &(struct error){0}) ||
            (rule.port && rule.port != port))
            continue;
        if (rule_matches(&rule, host, 0) ||
            rule_matches(&(struct host_rule){rule.name, true, 0}, host, 0))
            return true;
    }
    return false;
}

static const char *basic_credentials(struct arena *arena, const char *start, const char *end)
{
    size_t length;
    const char *plain = text_unescape_percent(arena, start, (size_t)(end - start), &length);
    return base64_encode(arena, plain, length);
}

bool proxy_for(struct arena *arena, const char *host, uint16_t port, struct proxy *proxy,
               struct error *error)
{
    const char *url = port == HTTP_PORT ? variable("http_proxy", "HTTP_PROXY") : NULL;
    const char *no_proxy = variable("no_proxy", "NO_PROXY");
    union address address;
    struct host_rule rule;
    *proxy = (struct proxy){0};
    url = url ? url : variable("https_proxy", "HTTPS_PROXY");
    if (!url || (host && (text_equal(host, LOCALHOST) ||
                          (address_parse(host, 0, &address) && address_is_loopback(&address)) ||
                          proxy_is_bypassed(no_proxy ? no_proxy : "", host, port))))
        return true;
    bool has_scheme = strstr(url, "://");
    if ((has_scheme && strncasecmp(url, "http://", 7) != 0) ||
        !rule_parse(arena, url, &rule, &(struct error){0}) || rule.wildcard) {
        error_set(
            error,
            "the proxy in HTTPS_PROXY or HTTP_PROXY is not http://[USER:PASSWORD@]HOST[:PORT]");
        return fail_advising(error, "correct it, or unset it to connect directly");
    }
    const char *start = url + (has_scheme ? 7 : 0);
    const char *user_end = memrchr(start, '@', strcspn(start, "/?#"));
    *proxy = (struct proxy){rule.name, rule.port ? rule.port : DEFAULT_PORT,
                            user_end ? basic_credentials(arena, start, user_end) : NULL};
    return true;
}

bool proxy_open_tunnel(int connection, const struct proxy *proxy, const char *endpoint,
                       struct error *error)
{
    auto_arena arena = {0};
    const char *request =
        text_format(&arena, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", endpoint, endpoint,
                    proxy->credentials ? text_format(&arena, "Proxy-Authorization: Basic %s\r\n",
                                                     proxy->credentials)
                                       : "");
    char answer[LONGEST_ANSWER + 1] = "";
    size_t length = 0;
    if (send(connection, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
        return fail_errno(error, "cannot write to the proxy");
    /* Reads one byte at a time, since whatever follows the proxy's answer comes from the server and
     * must stay in the socket. */
    while (length < 3 ||
           (!text_equal(answer + length - 3, "\n\r\n") && !text_equal(answer + length - 2, "\n\n")))
        if (length == LONGEST_ANSWER ||
            poll(&(struct pollfd){connection, POLLIN, 0}, 1, ANSWER_MS) <= 0 ||
            read(connection, &answer[length++], 1) != 1)
            return fail(error, "the proxy does not answer");
    return (text_after(answer, "HTTP/1.") && answer[strlen("HTTP/1.1 ")] == '2') ||
           fail(error, "the proxy says: %.*s", (int)strcspn(answer, "\r\n"), answer);
}
