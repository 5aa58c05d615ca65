/* The store's files consist of fields. Each ends in a NUL, since a path may hold any other byte. */
#pragma once

#include "cli/store/changes/change.h"

struct fields {
    const char *at, *end;
    bool damaged; /* a field was asked for that is not there */
};

/* NULL is written as an empty text. */
void fields_put_text(struct builder *out, const char *text);
void fields_put_number(struct builder *out, int64_t number);
void fields_put_tally(struct builder *out, const struct tally *tally);
/* Reads a file. If that fails, the result is `damaged`, `at` is NULL and errno is set. */
struct fields fields_read(struct arena *arena, int directory, const char *name);
const char *fields_take_text(struct fields *fields);
/* Returns NULL for an empty text. */
const char *fields_take_optional(struct fields *fields);
int64_t fields_take_number(struct fields *fields);
struct tally fields_take_tally(struct fields *fields);

static inline bool fields_remain(const struct fields *fields)
{
    return !fields->damaged && fields->at < fields->end;
}
