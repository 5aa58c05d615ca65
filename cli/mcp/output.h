/* What the server keeps of a child's output, which arrives in pieces and may be of any length. */
#pragma once

#include "backends/base/json.h"
#include "cli/mcp/json_scan.h"

#include <stdint.h>

/* A list in a result is cut after this many bytes, and a list of changes after this many items. */
enum { LONGEST_LIST = 8 << 10, MOST_CHANGES = 10 };

/* The list of a result that is being read. */
struct result_list {
    const char *name; /* NULL outside a list */
    size_t kept, kept_bytes;
    json_int_t omitted, added, modified, deleted, guarded;
};

/* Start with `kind`, the fields that it needs, and `bytes.arena`. */
struct output {
    enum {
        OUTPUT_RESULT, /* a JSON result, whose lists are cut */
        OUTPUT_HEAD,   /* the first `limit` bytes after `skip_lines` lines */
        OUTPUT_TAIL,   /* the last `limit` bytes */
    } kind;
    size_t limit;
    uint64_t skip_lines; /* counts down */
    struct builder bytes;
    bool truncated; /* there were more than `limit` bytes */

    struct json_scan scan;
    size_t member; /* where the current member of the result starts in `bytes` */
    struct builder item;
    struct result_list list;
    struct {
        VECTOR_OF(struct result_list);
    } lists; /* those that have ended */
};

void output_add(struct output *output, const char *bytes, size_t length);
/* Call this when the output has ended, before reading `bytes`. */
void output_end(struct output *output);
/* Returns the result, or NULL if the output is not one. It gains `omitted`, which says how many
 * items each cut list has lost, and counts for each list of changes. */
json_t *output_result(const struct output *output);
