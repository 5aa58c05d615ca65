/* A buffer whose first half fills once and whose second half is a ring. */
#include "backends/runtime/stdio/capture.h"

#include <sys/param.h>

void capture_open(struct capture *capture, struct arena *arena, size_t limit)
{
    *capture = (struct capture){.bytes = arena_alloc(arena, limit + 1), .limit = limit};
}

void capture_add(struct capture *capture, const char *bytes, size_t length)
{
    size_t head = capture->limit / 2;
    size_t ring = capture->limit - head;
    while (length > 0 && ring > 0) {
        size_t at = capture->total < head ? capture->total : head + (capture->total - head) % ring;
        size_t part = MIN(length, capture->limit - at);
        memcpy(capture->bytes + at, bytes, part);
        capture->total += part;
        bytes += part;
        length -= part;
    }
    capture->total += length;
}

static void reverse(char *from, char *to)
{
    while (from + 1 < to) {
        char swapped = *from;
        *from++ = *--to;
        *to = swapped;
    }
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

struct captured capture_finish(struct capture *capture)
{
    char *bytes = capture->bytes;
    if (capture->total <= capture->limit || capture->limit == 0)
        return (struct captured){bytes, MIN(capture->total, capture->limit), capture->total, 0};
    size_t head = capture->limit / 2;
    char *tail = bytes + head;
    char *end = bytes + capture->limit;
    char *oldest = tail + (capture->total - head) % (size_t)(end - tail);
    reverse(tail, oldest);
    reverse(oldest, end);
    reverse(tail, end);

    for (size_t back = 1; back <= MIN(head, 3); back++) {
        char lead = bytes[head - back];
        if (continues_character(lead))
            continue;
        if ((lead & 0x80) && text_utf8_length(bytes + head - back, back) == 0)
            head -= back;
        break;
    }
    for (int skipped = 0; skipped < 3 && tail < end && continues_character(*tail); skipped++)
        tail++;
    memmove(bytes + head, tail, (size_t)(end - tail));
    return (struct captured){bytes, head + (size_t)(end - tail), capture->total, head};
}
