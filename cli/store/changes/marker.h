/* The marker is the file `applying` in a kept run's directory. It records that an apply has begun
 * to write to the project and has not finished. The run may then hold the only copy of a file. */
#pragma once

#include "cli/store/changes/kept.h"

enum marker_kind {
    MARKER_NONE,
    /* An apply is running, or has failed or been killed. The text is its random token. */
    MARKER_ATTEMPT,
    /* The same for version 1 of the store, which wrote an empty file. */
    MARKER_VERSION_1,
    /* The run is the remainder that an apply left, and an earlier, unfinished apply may have begun
     * on it. No temporary files are left in the project. The text is the run's id. */
    MARKER_REMAINDER,
    MARKER_UNREADABLE,
};

struct marker {
    enum marker_kind kind;
    const char *text; /* NULL if there is no marker, or it cannot be read */
    /* The apply may have included guarded changes. A "g" at the end of the text records this.
     * Version 1 did not record it, so there it is always assumed. */
    bool with_guarded;
};

/* Reads the marker of a run whose directory is open. */
struct marker marker_read(const struct kept *kept);
/* Reads the marker of the run with this name in runs/. */
struct marker marker_read_named(struct arena *arena, int runs, const char *name);
struct marker marker_for_attempt(struct arena *arena, bool with_guarded);
struct marker marker_for_remainder(const struct kept *kept, bool with_guarded);
/* Writes a marker into a run's directory. On failure it leaves errno set. */
bool marker_write(const struct marker *marker, int directory);
void marker_remove(const struct kept *kept);
