/* What a sandbox sends to its network. */
#include "backends/base/fd.h"
#include "backends/runtime/network/internal.h"
#include "backends/runtime/network/relay/internal.h"
#include "test/fuzz/fuzz.h"

#include <sys/socket.h>

void fuzz_dns(struct arena *arena, const char *bytes, size_t size)
{
    struct question question;
    union address address = rules_address(0, 0);
    const unsigned char *query = (const unsigned char *)bytes;
    if (dns_read_query(arena, query, size, &question))
        REQUIRE(dns_write_answer(query, &question, size % 2 ? &address : NULL,
                                 arena_alloc(arena, LARGEST_ANSWER)) <= LARGEST_ANSWER);
}

void fuzz_hello(struct arena *arena, const char *bytes, size_t size)
{
    const char *host;
    if (hello_read(arena, (const unsigned char *)bytes, size, &host) == PARSE_DONE && host)
        REQUIRE(strlen(host) <= LONGEST_HOST);
}

/* The request that goes to the server must be the one that was checked. */
void fuzz_http(struct arena *arena, const char *bytes, size_t size)
{
    const struct loaded_secret *const secrets[] = {
        &(struct loaded_secret){.placeholder = "placeholder", .value = "value"}, NULL};
    struct request first;
    struct request second;
    protocol_of(bytes, size);
    chunk_read_size(bytes, size, &(uint64_t){0});
    if (request_read(arena, bytes, size, &first) != PARSE_DONE)
        return;
    const char *head = request_write(arena, &first, secrets, &(bool){false});
    REQUIRE(request_read(arena, head, strlen(head), &second) == PARSE_DONE &&
            second.length == strlen(head));
    REQUIRE(first.body == second.body && first.chunked == second.chunked &&
            text_equal(first.host ? first.host : "", second.host ? second.host : ""));
}

/* A whole connection: heads, bodies, chunks and trailers, to a server that never answers. */
void fuzz_requests(struct arena *arena, const char *bytes, size_t size)
{
    struct relay_config config = {.stats = arena_alloc(arena, sizeof(struct stats))};
    struct relay relay = {.config = &config, .lock = PTHREAD_MUTEX_INITIALIZER};
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    auto_fd sandbox = ends[0];
    auto_fd inner = ends[1];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    auto_fd server = ends[0];
    auto_fd outer = ends[1];
    /* Nothing reads the socket yet, so the pieces must be few enough to fit in its buffer. */
    REQUIRE(fd_write_all(sandbox, bytes, size < 400 ? size : 400) &&
            shutdown(sandbox, SHUT_WR) == 0);
    struct connection connection = {.relay = &relay,
                                    .host = "a.test",
                                    .inner = {.fd = inner},
                                    .outer = {.fd = outer},
                                    .traffic = &(struct stats_host){0},
                                    .downloading = true,
                                    .buffer = arena_alloc(arena, LARGEST_HEAD)};
    requests_serve(&connection);
    arena_free(&connection.arena);
    shutdown(outer, SHUT_WR);
    const char *received = fd_read_all(arena, server, LARGEST_HEAD, NULL);
    struct request first;
    REQUIRE(received &&
            (!*received || (request_read(arena, received, strlen(received), &first) == PARSE_DONE &&
                            (!first.host || text_equal(first.host, "a.test")))));
}

void fuzz_hosts(struct arena *arena, const char *bytes, size_t size)
{
    struct host_rule rule;
    struct host_rule again;
    struct error error;
    host_of_authority(arena, bytes, size);
    proxy_is_bypassed(bytes, "192.0.2.1", HTTPS_PORT);
    if (rule_parse(arena, bytes, &rule, &error))
        REQUIRE(rule_parse(arena, rule_text(arena, &rule), &again, &error) &&
                text_equal(rule.name, again.name) && rule.port == again.port &&
                rule.wildcard == again.wildcard);
}
