/* The store's files are fields that each end in a NUL, since a path may hold any other byte. */
#pragma once

#include "cli/store/changes/change.h"

struct fields {
    const char *at, *end;
    bool damaged; /* one was asked for that is not there */
};

/* NULL is written as an empty text. */
void fields_put_text(struct builder *out, const char *text);
void fields_put_number(struct builder *out, int64_t number);
void fields_put_tally(struct builder *out, const struct tally *tally);
/* A file that cannot be read is damaged from the start, with `at` NULL and errno set. */
struct fields fields_read(struct arena *arena, int directory, const char *name);
const char *fields_take_text(struct fields *fields);
/* NULL for an empty text. */
const char *fields_take_optional(struct fields *fields);
int64_t fields_take_number(struct fields *fields);
struct tally fields_take_tally(struct fields *fields);

static inline bool fields_remain(const struct fields *fields)
{
    return !fields->damaged && fields->at < fields->end;
}
