/* Splits a profile into entries. It accepts the encodings and line ends that editors produce. */
#pragma once

#include "backends/base/text.h"

enum { PROFILE_SIZE_LIMIT = 1 << 20 };

struct ini_entry {
    const char *name;   /* section.key */
    const char *raw;    /* the text after the "=" or ":" */
    const char *origin; /* FILE:LINE */
};

struct ini_entries {
    VECTOR_OF(struct ini_entry);
};

/* `label` names the file in origins and errors. */
bool inifile_parse(struct arena *arena, const char *label, const char *bytes, size_t length,
                   struct ini_entries *entries, struct error *error);
