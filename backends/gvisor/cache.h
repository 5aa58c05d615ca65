/* What bx has learnt about a runsc, kept until its files change. */
#pragma once

#include "backends/base/text.h"

/* Text that changes whenever the runsc at `path` does, or the kernel that it keeps beside it. */
const char *runsc_stamp(struct arena *arena, const char *path);

/* One thing that is known about one runsc. */
struct runsc_record {
    struct arena *arena;
    int store; /* -1 if there is no cache; the caller closes it */
    const char *name, *stamp;
};

/* Open it before asking runsc, so that a runsc replaced meanwhile is asked again. */
struct runsc_record runsc_record_open(struct arena *arena, const char *path, const char *subject);
/* Returns NULL if nothing is known about the runsc as it is now. */
const char *runsc_record_read(const struct runsc_record *record);
/* Replaces the record in one step. Without a cache that can be written, it does nothing. */
void runsc_record_write(const struct runsc_record *record, const char *text);
