/* The parsers of all that a sandbox sends to its network. They do no I/O, and keep no state. */
#pragma once

#include "backends/runtime/network/internal.h"

enum parse { PARSE_MORE, PARSE_DONE, PARSE_BAD };

/* Of a request's head, and of a TLS hello. */
enum { LARGEST_HEAD = 64 << 10 };

/* dns.c */
enum { DNS_A = 1, DNS_PTR = 12, DNS_AAAA = 28, LARGEST_QUERY = 1500, LARGEST_ANSWER = 512 };
struct question {
    const char *host; /* NULL if the name is no host's */
    uint16_t type;
    size_t end; /* of the question in the query */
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
/* So many bytes tell TLS from a protocol that only starts as it does. Fewer are taken for TLS. */
enum { TLS_TELLTALE = 6 };
enum protocol protocol_of(const char *bytes, size_t length);

struct request {
    size_t length; /* of its head */
    const char *line;
    struct {
        VECTOR_OF(struct field {
            const char *name;
            const char *value;
        });
    } fields;
    const char *host;       /* NULL only in HTTP/1.0 */
    const char *other_host; /* of a target that is a whole URL, or NULL */
    bool chunked, websocket;
    uint64_t body;
    const char *fault; /* with PARSE_BAD */
};
/* Takes only requests that every server would frame in the same way. */
enum parse request_read(struct arena *arena, const char *bytes, size_t length,
                        struct request *request);
/* The head to send. Sets `*has_secret` if any of `secrets`, which ends with a NULL, has been put
 * in. */
const char *request_write(struct arena *arena, const struct request *request,
                          const struct revealed *const *secrets, bool *has_secret);
/* The size in the line that starts a chunk, which is without its line end. */
bool chunk_read_size(const char *line, size_t length, uint64_t *size);
