/* The server name in a TLS ClientHello, by RFC 8446 and RFC 6066. A hello may span records. */
#include "backends/runtime/network/relay/parse.h"

enum {
    RECORD_HEADER = 5,
    HANDSHAKE = 22,
    CLIENT_HELLO = 1,
    SERVER_NAME = 0,
    VERSION_AND_RANDOM = 34
};

/* A position in a message. After one read past the end, `overrun` is set and every later read is
 * empty. */
struct cursor {
    const unsigned char *at;
    size_t left;
    bool overrun;
};

static struct cursor take(struct cursor *cursor, size_t size)
{
    cursor->overrun |= size > cursor->left;
    if (cursor->overrun)
        return (struct cursor){.overrun = true};
    struct cursor taken = {cursor->at, size, false};
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

static size_t take_number(struct cursor *cursor, size_t size)
{
    struct cursor bytes = take(cursor, size);
    size_t number = 0;
    for (size_t i = 0; i < bytes.left; i++)
        number = number << 8 | bytes.at[i];
    return number;
}

static struct cursor take_vector(struct cursor *cursor, size_t size_of_length)
{
    return take(cursor, take_number(cursor, size_of_length));
}

/* A hello with two server names is refused, since a server might use the one that was not
 * checked. */
static enum parse read_body(struct arena *arena, struct cursor body, const char **host)
{
    take(&body, VERSION_AND_RANDOM);
    take_vector(&body, 1); /* session */
    take_vector(&body, 2); /* ciphers */
    take_vector(&body, 1); /* compression */
    struct cursor extensions = body.left > 0 ? take_vector(&body, 2) : body;
    while (extensions.left > 0 && !extensions.overrun) {
        size_t type = take_number(&extensions, 2);
        struct cursor data = take_vector(&extensions, 2);
        if (type != SERVER_NAME)
            continue;
        struct cursor names = take_vector(&data, 2);
        size_t kind = take_number(&names, 1);
        struct cursor name = take_vector(&names, 2);
        if (*host || name.overrun || kind != 0 || names.left > 0 || data.left > 0 ||
            !(*host = host_normalize(arena, (const char *)name.at, name.left)))
            return PARSE_BAD;
    }
    return extensions.overrun || body.left > 0 ? PARSE_BAD : PARSE_DONE;
}

enum parse hello_read(struct arena *arena, const unsigned char *bytes, size_t length,
                      const char **host)
{
    struct cursor stream = {bytes, length, false};
    struct builder message = {.arena = arena};
    *host = NULL;
    while (stream.left >= RECORD_HEADER) {
        size_t type = take_number(&stream, 1);
        take(&stream, 2);
        struct cursor record = take_vector(&stream, 2);
        if (type != HANDSHAKE || (!record.overrun && record.left == 0))
            return PARSE_BAD;
        if (record.overrun)
            break;
        builder_append(&message, (const char *)record.at, record.left);
        struct cursor handshake = {(const unsigned char *)message.data, message.length, false};
        if (take_number(&handshake, 1) != CLIENT_HELLO)
            return PARSE_BAD;
        struct cursor body = take_vector(&handshake, 3);
        if (!body.overrun)
            return read_body(arena, body, host);
    }
    return length >= LARGEST_HEAD ? PARSE_BAD : PARSE_MORE;
}
