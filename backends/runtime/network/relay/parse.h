/* The parsers for everything that a sandbox sends to its network. They do no I/O, and keep no
 * state. */
#pragma once

#include "backends/runtime/network/relay/relay.h"

enum parse { PARSE_MORE, PARSE_DONE, PARSE_BAD };

/* The size limit for an HTTP request's head, and for a TLS ClientHello. */
enum { LARGEST_HEAD = 64 << 10 };

/* dns.c */
enum { DNS_A = 1, DNS_PTR = 12, DNS_AAAA = 28, LARGEST_QUERY = 1500, LARGEST_ANSWER = 512 };
struct question {
    const char *host; /* NULL if the name is not a valid host name */
    uint16_t type;
    size_t end; /* the offset in the query at which the question ends */
};
bool dns_read_query(struct arena *arena, const unsigned char *query, size_t length,
                    struct question *question);
/* `address` is NULL for a name that does not exist. Returns the length of the answer. */
size_t dns_write_answer(const unsigned char *query, const struct question *question,
                        const union address *address, unsigned char *answer);

/* hello.c: `*host` is the server name, or NULL if there is none. */
enum parse hello_read(struct arena *arena, const unsigned char *bytes, size_t length,
                      const char **host);

/* http.c */
enum protocol { PROTOCOL_UNKNOWN_YET, PROTOCOL_TLS, PROTOCOL_HTTP, PROTOCOL_OTHER };
/* This many bytes distinguish TLS from a protocol that only starts like it. A shorter matching
 * prefix is taken to be TLS. */
enum { TLS_PREFIX = 6 };
enum protocol protocol_of(const char *bytes, size_t length);

struct request {
    size_t length; /* the length of the head */
    const char *line;
    struct {
        VECTOR_OF(struct field {
            const char *name;
            const char *value;
        });
    } fields;
    const char *host;        /* NULL only in HTTP/1.0 */
    const char *target_host; /* the host in a target that is a whole URL, or NULL */
    bool chunked, websocket;
    uint64_t body;
    const char *fault; /* the reason for PARSE_BAD */
};
/* Parses a request's head. It accepts only requests whose length every server would agree on, which
 * prevents request smuggling. */
enum parse request_read(struct arena *arena, const char *bytes, size_t length,
                        struct request *request);
/* Returns the head to send to the server, with the values of `secrets` in place of their
 * placeholders. `secrets` ends with NULL. Sets `*has_secret` if any value was put in. */
const char *request_write(struct arena *arena, const struct request *request,
                          const struct loaded_secret *const *secrets, bool *has_secret);
/* Parses the size in the line that starts a chunk. `line` is without its CRLF. */
bool chunk_read_size(const char *line, size_t length, uint64_t *size);
