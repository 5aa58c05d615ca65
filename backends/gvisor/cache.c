/* A file for each path and subject: runsc's stamp on the first line, and then the text. */
#include "backends/gvisor/cache.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/gvisor/runsc.h"

enum { LARGEST_RECORD = 2 << 20 };

static const char *stamp_of(struct arena *arena, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? store_stamp(arena, &info) : "none";
}

const char *runsc_stamp(struct arena *arena, const char *path)
{
    const char *sentry = path_join(arena, path_parent(arena, path), RUNSC_HELPERS "/gvisor_sentry");
    return text_format(arena, "%s, %s", stamp_of(arena, path), stamp_of(arena, sentry));
}

struct runsc_record runsc_record_open(struct arena *arena, const char *path, const char *subject)
{
    return (struct runsc_record){
        .arena = arena,
        .store = store_open(arena, USER_CACHE, RUNSC_CACHE),
        .name = text_format(arena, "%s.%s", store_digest(arena, path, strlen(path)), subject),
        .stamp = text_format(arena, "%s\n", runsc_stamp(arena, path))};
}

const char *runsc_record_read(const struct runsc_record *record)
{
    const char *known = record->store < 0
                            ? NULL
                            : file_read(record->arena, record->store, record->name, LARGEST_RECORD);
    return known ? text_after(known, record->stamp) : NULL;
}

void runsc_record_write(const struct runsc_record *record, const char *text)
{
    const char *whole = text_format(record->arena, "%s%s", record->stamp, text);
    if (record->store >= 0)
        store_put(record->store, record->name, whole, strlen(whole));
}
