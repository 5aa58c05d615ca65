/* DNS queries and answers, by RFC 1035. */
#include "backends/runtime/network/relay/parse.h"

enum { HEADER = 12, RESPONSE = 0x80, OPCODE = 0x78, AUTHORITATIVE = 4, RECURSION_DESIRED = 1 };
enum { RECURSION_AVAILABLE = 0x80, NO_SUCH_NAME = 3, LONGEST_LABEL = 63, LONGEST_NAME = 255 };

bool dns_read_query(struct arena *arena, const unsigned char *query, size_t length,
                    struct question *question)
{
    struct builder name = {.arena = arena};
    bool plain = true;
    size_t at = HEADER;
    if (length <= HEADER || query[2] & (RESPONSE | OPCODE) || query[4] != 0 || query[5] != 1)
        return false;
    for (size_t size; (size = query[at++]) > 0; at += size) {
        if (size > LONGEST_LABEL || at + size >= length || at + size >= HEADER + LONGEST_NAME)
            return false;
        plain &= !memchr(query + at, '.', size);
        builder_append(&name, (const char *)query + at, size);
        builder_append(&name, ".", 1);
    }
    if (at + 4 > length)
        return false;
    *question =
        (struct question){plain ? host_normalize(arena, builder_text(&name), name.length) : NULL,
                          (uint16_t)(query[at] << 8 | query[at + 1]), at + 4};
    return true;
}

size_t dns_write_answer(const unsigned char *query, const struct question *question,
                        const union address *address, unsigned char *answer)
{
    /* A pointer to the question's name, type A, class IN, a TTL of 60 s, and 4 bytes of data. */
    static const unsigned char record[] = {0xc0, HEADER, 0, DNS_A, 0, 1, 0, 0, 0, 60, 0, 4};
    bool has_record = address && question->type == DNS_A;
    unsigned char *end = mempcpy(answer, query, question->end);
    answer[2] = RESPONSE | AUTHORITATIVE | (query[2] & RECURSION_DESIRED);
    answer[3] = RECURSION_AVAILABLE | (address ? 0 : NO_SUCH_NAME);
    memset(answer + 6, 0, HEADER - 6);
    answer[7] = has_record;
    if (has_record)
        end = mempcpy(mempcpy(end, record, sizeof record), &address->v4.sin_addr,
                      sizeof address->v4.sin_addr);
    return (size_t)(end - answer);
}
