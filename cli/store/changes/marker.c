/* Reads and writes the marker of an unfinished apply. */
#include "cli/store/changes/marker.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"

#include <unistd.h>

#define FILE_NAME "applying"
#define WITH_GUARDED "g"

enum { LONGEST_TEXT = 64 };

static struct marker read_at(struct arena *arena, int directory, const char *path, const char *id)
{
    if (faccessat(directory, path, F_OK, 0) < 0)
        return (struct marker){MARKER_NONE};
    const char *text = file_read(arena, directory, path, LONGEST_TEXT);
    if (!text)
        return (struct marker){MARKER_UNREADABLE};
    if (!*text)
        return (struct marker){MARKER_VERSION_1, text, .with_guarded = true};
    return (struct marker){text_after(text, id) ? MARKER_REMAINDER : MARKER_ATTEMPT, text,
                           text_ends_with(text, WITH_GUARDED)};
}

struct marker marker_read(const struct kept *kept)
{
    return read_at(kept->arena, kept->directory, FILE_NAME, kept->id);
}

struct marker marker_read_named(struct arena *arena, int runs, const char *name)
{
    return read_at(arena, runs, path_join(arena, name, FILE_NAME), kept_id_in(name));
}

static struct marker marker_of(struct arena *arena, enum marker_kind kind, const char *id,
                               bool with_guarded)
{
    return (struct marker){kind, text_format(arena, "%s%s", id, with_guarded ? WITH_GUARDED : ""),
                           with_guarded};
}

struct marker marker_for_attempt(struct arena *arena, bool with_guarded)
{
    return marker_of(arena, MARKER_ATTEMPT, text_unique_id(arena), with_guarded);
}

struct marker marker_for_remainder(const struct kept *kept, bool with_guarded)
{
    return marker_of(kept->arena, MARKER_REMAINDER, kept->id, with_guarded);
}

bool marker_write(const struct marker *marker, int directory)
{
    return store_put(directory, FILE_NAME, marker->text, strlen(marker->text));
}

void marker_remove(const struct kept *kept)
{
    unlinkat(kept->directory, FILE_NAME, 0);
}
