/* A kept run as a patch, or as a table of how much each file has changed. */
#pragma once

#include "cli/store/changes/kept.h"

enum patch_style {
    PATCH_EXACT,    /* for `git apply`; a file with control characters is given as binary */
    PATCH_READABLE, /* for reading: every file is shown as text if it can be */
    PATCH_STAT,
};

struct patch_request {
    enum patch_style style;
    struct strings paths;
    bool include_guarded; /* in an exact patch; otherwise they are comments there */
    /* This is called with each line, newline included. It returns false to stop early. */
    bool (*line)(void *context, const char *bytes, size_t length);
    void *context;
};

bool kept_patch(const struct kept *kept, const struct patch_request *request, struct error *error);
