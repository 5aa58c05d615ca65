/* Reads, writes, finds and removes kept runs. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FORMAT "bx kept run 1"
#define LARGEST_RECORD (4 * GIB)

enum { SHORTEST_ID = 4, ID_LENGTH = 16 };

struct fields {
    const char *at, *end;
    bool short_of_one;
};

static void put_text(struct builder *out, const char *text)
{
    builder_append(out, text ? text : "", strlen(text ? text : "") + 1);
}

static void put_number(struct builder *out, int64_t number)
{
    builder_format(out, "%" PRId64, number);
    builder_append(out, "", 1);
}

static const char *take_text(struct fields *fields)
{
    const char *text = fields->at;
    fields->short_of_one |= text >= fields->end;
    if (fields->short_of_one)
        return "";
    fields->at += strlen(text) + 1;
    return text;
}

static int64_t take_number(struct fields *fields)
{
    return strtoll(take_text(fields), NULL, 10);
}

static void put_side(struct builder *out, const struct side *side)
{
    const int64_t numbers[] = {side->mode,           (int64_t)side->size, (int64_t)side->inode,
                               (int64_t)side->links, side->changed_ns,    side->modified_ns,
                               (int64_t)side->blob};
    for_each_in (number, numbers)
        put_number(out, *number);
    put_text(out, side->link);
}

static struct side take_side(struct fields *fields)
{
    int64_t numbers[7];
    for_each_in (number, numbers)
        *number = take_number(fields);
    return (struct side){(mode_t)numbers[0],   (uint64_t)numbers[1], (uint64_t)numbers[2],
                         (uint64_t)numbers[3], numbers[4],           numbers[5],
                         (uint64_t)numbers[6], take_text(fields)};
}

int kept_store(struct arena *arena, struct error *error)
{
    return store_require(arena, USER_STATE, KEPT_STORE, "changes", error);
}

bool kept_write(struct kept *kept, struct error *error)
{
    struct builder run = {.arena = kept->arena};
    struct builder entries = {.arena = kept->arena};
    const struct tally tally = kept->tally = changes_tally(&kept->changes);
    const char *const texts[] = {FORMAT,        kept->workspace, kept->cwd,
                                 kept->session, kept->command,   kept->status};
    const uint64_t numbers[] = {(uint64_t)kept->started_ns, tally.added, tally.modified,
                                tally.deleted, tally.guarded};
    for_each_in (text, texts)
        put_text(&run, *text);
    for_each_in (number, numbers)
        put_number(&run, (int64_t)*number);
    for_each (ancestor, &kept->ancestors)
        put_text(&run, *ancestor);
    put_number(&entries, (int64_t)kept->changes.count);
    for_each (change, &kept->changes) {
        put_text(&entries, change->path);
        put_number(&entries, change->guard);
        put_number(&entries, change->stale);
        put_side(&entries, &change->old);
        put_side(&entries, &change->new);
    }
    return (store_put(kept->directory, "changes", entries.data, entries.length) &&
            store_put(kept->directory, "run", run.data, run.length)) ||
           fail_errno(error, "cannot record the changes");
}

static struct fields read_fields(struct arena *arena, int directory, const char *name)
{
    size_t size = 0;
    auto_fd file = openat(directory, name, O_RDONLY | O_CLOEXEC);
    const char *bytes = file < 0 ? NULL : fd_read_all(arena, file, LARGEST_RECORD, &size);
    return (struct fields){bytes, bytes ? bytes + size : NULL, !bytes};
}

static bool read_run(struct kept *kept, int store)
{
    struct fields fields = read_fields(kept->arena, store, path_join(kept->arena, kept->id, "run"));
    const char **const texts[] = {&kept->workspace, &kept->cwd, &kept->session, &kept->command,
                                  &kept->status};
    uint64_t *const numbers[] = {&kept->tally.added, &kept->tally.modified, &kept->tally.deleted,
                                 &kept->tally.guarded};
    bool known = text_equal(take_text(&fields), FORMAT);
    for_each_in (text, texts)
        **text = take_text(&fields);
    kept->started_ns = take_number(&fields);
    for_each_in (number, numbers)
        **number = (uint64_t)take_number(&fields);
    while (!fields.short_of_one && fields.at < fields.end)
        vector_push(kept->arena, &kept->ancestors, take_text(&fields));
    return known && !fields.short_of_one;
}

static bool refuse_damaged(struct kept *kept, struct error *error)
{
    kept->damaged = true;
    error_set(error, "the kept run %s is damaged", kept->id);
    return fail_advising(error, "remove it with: bx discard %s", kept->id);
}

bool kept_load_changes(struct kept *kept, struct error *error)
{
    struct fields fields = read_fields(kept->arena, kept->directory, "changes");
    kept->changes = (struct changes){0};
    for (int64_t left = take_number(&fields); left > 0 && !fields.short_of_one; left--) {
        struct change change = {.path = take_text(&fields)};
        change.guard = (enum guard)take_number(&fields);
        change.stale = take_number(&fields);
        change.old = take_side(&fields);
        change.new = take_side(&fields);
        vector_push(kept->arena, &kept->changes, change);
    }
    return !fields.short_of_one || refuse_damaged(kept, error);
}

int kept_open_blob(const struct kept *kept, uint64_t blob)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRIu64, blob);
    return openat(kept->directory, name, O_RDONLY | O_CLOEXEC);
}

static int latest_first(const void *a, const void *b)
{
    int64_t first = ((const struct kept *)a)->started_ns;
    int64_t second = ((const struct kept *)b)->started_ns;
    return (first < second) - (first > second);
}

bool kept_list(struct arena *arena, struct kept_runs *runs, struct error *error)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" KEPT_STORE);
    *runs = (struct kept_runs){0};
    if (!path || !path_exists(path))
        return true;
    auto_fd store = kept_store(arena, error);
    auto_dir dir = store < 0 ? NULL : dir_open(store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct kept kept = {
            .arena = arena, .directory = -1, .id = text_format(arena, "%s", entry->d_name)};
        if (strlen(kept.id) != ID_LENGTH)
            continue;
        if (!read_run(&kept, store))
            kept = (struct kept){arena, -1, kept.id, "", "", "", "", "damaged"};
        vector_push(arena, runs, kept);
    }
    if (runs->count > 1)
        qsort(runs->items, runs->count, sizeof *runs->items, latest_first);
    return store >= 0;
}

static bool is_of_here(const struct kept *kept, const char *cwd, const char *session)
{
    return cwd && *kept->workspace && text_equal(kept->session, session ? session : "") &&
           (text_equal(kept->cwd, cwd) || path_below(cwd, kept->workspace));
}

static bool choose(const struct kept_runs *runs, struct kept *chosen, const char *id,
                   const char *session, struct error *error)
{
    const char *cwd = path_real(chosen->arena, ".");
    bool latest = text_equal(id, LATEST);
    for_each (kept, runs) {
        if (latest ? chosen->id || !is_of_here(kept, cwd, session)
                   : strlen(id) < SHORTEST_ID || !text_after(kept->id, id))
            continue;
        if (chosen->id)
            return fail(error, "'%s' starts both %s and %s", id, chosen->id, kept->id);
        *chosen = *kept;
    }
    if (!latest)
        error_set(error, "there is no kept run '%.40s'", id);
    else if (session)
        error_set(error, "there is no kept run of this directory in the session %s", session);
    else
        error_set(error, "there is no kept run of this directory");
    error_advise(error, runs->count ? "`bx changes` lists those that there are"
                                    : "make one with: bx run --keep -- COMMAND");
    return true;
}

bool kept_find(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error)
{
    struct kept_runs runs;
    *kept = (struct kept){.arena = arena, .directory = -1};
    *found = false;
    if (!kept_list(arena, &runs, error) || !choose(&runs, kept, id, session, error))
        return false;
    if (!(*found = kept->id != NULL))
        return true;
    auto_fd store = kept_store(arena, error);
    kept->directory = openat(store, kept->id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *kept->workspace ? kept_load_changes(kept, error) : refuse_damaged(kept, error);
}

bool kept_remove(struct arena *arena, const char *id, struct error *error)
{
    auto_fd store = kept_store(arena, error);
    if (store < 0)
        return false;
    store_sweep(store);
    return store_retire(store, id) || fail_errno(error, "cannot remove the kept run %s", id);
}

void kept_sweep(struct arena *arena)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" KEPT_STORE);
    auto_fd store = path && path_exists(path) ? store_open(arena, USER_STATE, KEPT_STORE) : -1;
    if (store >= 0)
        store_sweep(store);
}
