/* Keeps the head and the tail of a stream, in no more memory than its limit. */
#pragma once

#include "backends/api/result.h"

struct capture {
    char *bytes; /* the head, then a ring for the tail */
    size_t limit;
    uint64_t total;
};

void capture_open(struct capture *capture, struct arena *arena, size_t limit);
void capture_add(struct capture *capture, const char *bytes, size_t length);
/* Puts the bytes in order. A cut never leaves part of a UTF-8 character on either side. */
struct captured capture_finish(struct capture *capture);
