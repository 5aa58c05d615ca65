/* Follows the nesting of a JSON text byte by byte, without building its values. It does not check
 * the syntax: jansson does that, on the part that is kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct json_scan {
    size_t depth;
    bool in_string, escaped;
};

/* Returns whether the byte is outside any string. `depth` is then the depth after that byte. */
static inline bool json_scan_byte(struct json_scan *scan, char byte)
{
    if (scan->in_string) {
        scan->in_string = scan->escaped || byte != '"';
        scan->escaped = !scan->escaped && byte == '\\';
        return false;
    }
    scan->in_string = byte == '"';
    if (byte == '{' || byte == '[')
        scan->depth++;
    else if ((byte == '}' || byte == ']') && scan->depth > 0)
        scan->depth--;
    return !scan->in_string;
}
