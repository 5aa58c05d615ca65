/* Parses the heads of HTTP/1 requests, by RFC 9112. The head that goes to the server is written
 * anew from the parsed fields, so the server sees only what was checked. */
#include "backends/base/base64.h"
#include "backends/base/units.h"
#include "backends/runtime/network/relay/parse.h"

#include <ctype.h>
#include <stdlib.h>

#define TOKEN_LETTERS                                                                              \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

enum { TLS_HANDSHAKE = 22, TLS_MAJOR = 3, CLIENT_HELLO = 1, MOST_FIELDS = 256, LONGEST_SIZE = 15 };

static size_t blank_lines(const char *bytes, size_t length)
{
    size_t at = 0;
    while (at < length && (bytes[at] == '\r' || bytes[at] == '\n'))
        at++;
    return at;
}

enum protocol protocol_of(const char *bytes, size_t length)
{
    if (length > 0 && *bytes == TLS_HANDSHAKE && (length < 2 || bytes[1] == TLS_MAJOR) &&
        (length < TLS_PREFIX || bytes[TLS_PREFIX - 1] == CLIENT_HELLO))
        return PROTOCOL_TLS;
    bool in_target = false; /* in a target, a lenient server accepts any byte */
    for (size_t at = blank_lines(bytes, length); at < length; at++) {
        unsigned char byte = (unsigned char)bytes[at];
        if (at > 0 && isspace((unsigned char)bytes[at - 1]) && length - at > 4 &&
            strncasecmp(bytes + at, "HTTP/", 5) == 0)
            return PROTOCOL_HTTP;
        in_target |= byte == '/' && at > 0 &&
                     (isspace((unsigned char)bytes[at - 1]) || bytes[at - 1] == ':');
        if (byte == '\n' || (byte < ' ' && !isspace(byte) && !in_target))
            return PROTOCOL_OTHER;
    }
    if (length < LARGEST_HEAD)
        return PROTOCOL_UNKNOWN_YET;
    return memmem(bytes, length, " /", 2) ? PROTOCOL_HTTP : PROTOCOL_OTHER;
}

static enum parse refuse(struct request *request, const char *fault)
{
    request->fault = fault;
    return PARSE_BAD;
}

static enum parse read_request_line(struct arena *arena, const char *line, struct request *request)
{
    size_t method = strspn(line, TOKEN_LETTERS);
    const char *target = line + method + (line[method] == ' ');
    const char *version = target + strcspn(target, " \t");
    if (method == 0 || line[method] != ' ' || version == target ||
        !text_in_list(version, " HTTP/1.1| HTTP/1.0", '|'))
        return refuse(request, "the request is not HTTP/1");
    if (strncasecmp(line, "CONNECT ", method + 1) == 0)
        return refuse(request, "CONNECT would lead to another host");
    request->line = line;
    if (*target == '/' || text_after(target, "* "))
        return PARSE_DONE;
    const char *authority = strncasecmp(target, "http://", 7) == 0    ? target + 7
                            : strncasecmp(target, "https://", 8) == 0 ? target + 8
                                                                      : "";
    request->target_host = host_of_authority(arena, authority, strcspn(authority, "/? "));
    return request->target_host ? PARSE_DONE : refuse(request, "the request's target is malformed");
}

static enum parse read_field(struct arena *arena, const char *line, struct request *request,
                             bool *framed)
{
    size_t length = strspn(line, TOKEN_LETTERS);
    if (length == 0 || line[length] != ':' || request->fields.count == MOST_FIELDS)
        return refuse(request, "a header is malformed, or there are more than 256");
    struct field field = {text_copy(arena, line, length),
                          text_trim(arena, line + length + 1, strlen(line + length + 1))};
    bool sized = strcasecmp(field.name, "content-length") == 0;
    if (sized || strcasecmp(field.name, "transfer-encoding") == 0) {
        request->chunked = !sized;
        if (*framed || (sized ? field.value[strspn(field.value, "0123456789")] ||
                                    !units_parse_count(field.value, &request->body)
                              : strcasecmp(field.value, "chunked") != 0 ||
                                    text_ends_with(request->line, "1.0")))
            return refuse(request, "the length of the request's body is ambiguous");
        *framed = true;
    } else if (strcasecmp(field.name, "host") == 0) {
        if (request->host ||
            !(request->host = host_of_authority(arena, field.value, strlen(field.value))))
            return refuse(request, "the request does not name one host");
    } else if (strcasecmp(field.name, "upgrade") == 0) {
        /* Any other Upgrade header is dropped, since after an upgrade to HTTP/2 the requests could
         * name any host unchecked. The client then carries on in HTTP/1.1. */
        if (strcasecmp(field.value, "websocket") != 0)
            return PARSE_DONE;
        request->websocket = true;
    }
    vector_push(arena, &request->fields, field);
    return PARSE_DONE;
}

/* Returns the length of the head with the empty line that ends it, or 0 if it is incomplete. */
static size_t head_length(const char *bytes, size_t start, size_t length)
{
    for (const char *at = bytes + start, *end = bytes + length;
         (at = memchr(at, '\n', (size_t)(end - at)));) {
        at += 1 + (at + 1 < end && at[1] == '\r');
        if (at < end && *at == '\n')
            return (size_t)(at + 1 - bytes);
    }
    return 0;
}

enum parse request_read(struct arena *arena, const char *bytes, size_t length,
                        struct request *request)
{
    size_t start = blank_lines(bytes, length);
    *request = (struct request){.length = head_length(bytes, start, length)};
    if (request->length == 0)
        return length >= LARGEST_HEAD ? refuse(request, "the request's head is larger than 64Ki")
                                      : PARSE_MORE;
    for (size_t at = start; at < request->length; at++)
        if ((unsigned char)bytes[at] < ' ' && bytes[at] != '\t' && bytes[at] != '\n' &&
            (bytes[at] != '\r' || bytes[at + 1] != '\n'))
            return refuse(request, "the request's head has a control character");
    struct strings lines =
        text_split(arena, text_copy(arena, bytes + start, request->length - start), "\r\n");
    bool framed = false;
    for_each (line, &lines)
        if ((line == lines.items ? read_request_line(arena, *line, request)
                                 : read_field(arena, *line, request, &framed)) == PARSE_BAD)
            return PARSE_BAD;
    return request->host || text_ends_with(request->line, "1.0")
               ? PARSE_DONE
               : refuse(request, "the request does not name one host");
}

/* Replaces placeholders with values in one pass, so that a value is never itself searched for a
 * placeholder. */
static const char *substitute(struct arena *arena, const char *text,
                              const struct loaded_secret *const *secrets, bool *found)
{
    struct builder out = {.arena = arena};
    while (*text && out.length < 4 * (size_t)LARGEST_HEAD) {
        const struct loaded_secret *const *match = secrets;
        while (*match && !text_after(text, (*match)->placeholder))
            match++;
        builder_append(&out, *match ? (*match)->value : text, *match ? strlen((*match)->value) : 1);
        text += *match ? strlen((*match)->placeholder) : 1;
        *found |= *match != NULL;
    }
    builder_append(&out, text, strlen(text));
    return builder_text(&out);
}

static const char *substitute_in_field(struct arena *arena, const struct field *field,
                                       const struct loaded_secret *const *secrets, bool *found)
{
    size_t size;
    bool within = false;
    if (strcasecmp(field->name, "authorization") != 0 ||
        strncasecmp(field->value, "basic ", 6) != 0)
        return substitute(arena, field->value, secrets, found);
    const char *encoded = field->value + 5 + strspn(field->value + 5, " ");
    const char *plain = base64_decode(arena, encoded, strlen(encoded), &size);
    const char *substituted =
        plain && strlen(plain) == size ? substitute(arena, plain, secrets, &within) : NULL;
    *found |= within;
    return within ? text_format(arena, "Basic %s",
                                base64_encode(arena, substituted, strlen(substituted)))
                  : substitute(arena, field->value, secrets, found);
}

const char *request_write(struct arena *arena, const struct request *request,
                          const struct loaded_secret *const *secrets, bool *has_secret)
{
    struct builder head = {.arena = arena};
    *has_secret = false;
    builder_format(&head, "%s\r\n", request->line);
    for_each (field, &request->fields) {
        bool may_have_secret = *secrets && head.length < 4 * (size_t)LARGEST_HEAD &&
                               strcasecmp(field->name, "host") != 0;
        builder_format(&head, "%s: %s\r\n", field->name,
                       may_have_secret ? substitute_in_field(arena, field, secrets, has_secret)
                                       : field->value);
    }
    builder_format(&head, "\r\n");
    return head.data;
}

bool chunk_read_size(const char *line, size_t length, uint64_t *size)
{
    size_t digits = 0;
    for (*size = 0;
         digits < length && digits < LONGEST_SIZE && isxdigit((unsigned char)line[digits]);
         digits++)
        *size = *size << 4 | (uint64_t)strtol((char[]){line[digits], 0}, NULL, 16);
    for (size_t at = digits; at < length; at++)
        if ((unsigned char)line[at] < ' ' || line[at] == '"')
            return false;
    return digits > 0 && (digits == length || line[digits] == ';');
}
