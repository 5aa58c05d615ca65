/* Records what each apply has made. A run can be applied while later steps or other branches still
 * use its layers. Their entries then have an old side that the host no longer has. So each apply is
 * recorded in an index beside the lowest layer, which all those chains share. The new side of an
 * entry there is the version that was applied, with the time of the apply as its mtime. The old
 * side is the host's file just after the apply. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/chain.h"

#include <fcntl.h>
#include <time.h>

#define RECORD "applied"

static const char *record_path(const struct kept *kept)
{
    return text_format(kept->arena, "../%s/" RECORD, kept_bottom(kept));
}

int64_t kept_last_applied(const struct kept *kept)
{
    return side_of(kept->arena, kept->directory, record_path(kept)).modified_ns;
}

int64_t chain_last_applied(const struct chain *chain)
{
    return chain->count == 0 ? 0 : kept_last_applied(chain->kept);
}

/* The entry is stale if the host has already changed the file again, and any later change to it is
 * then a conflict. The file's bytes are not checked here: they are compared with the kept ones
 * before it is ever replaced. */
static struct change entry_for(const struct project *project, const struct change *change,
                               struct arena *arena, int64_t now)
{
    const struct side *new = &change->new;
    struct change entry = {change->path, project_side(project, arena, change->path), *new};
    entry.stale = (entry.old.mode & S_IFMT) != (new->mode &S_IFMT) || entry.old.size != new->size ||
                  (S_ISLNK(new->mode) && !text_equal(entry.old.link, new->link));
    entry.old.run = new->run;
    entry.old.blob = !S_ISREG(new->mode) ? 0 : new->blob ? new->blob : BLOB_IN_LAYER;
    entry.new.modified_ns = now;
    entry.restarted_ns = change->restarted_ns;
    return entry;
}

bool chain_record_applied(const struct project *project, const struct changes *applied)
{
    auto_arena arena = {0};
    const struct kept *kept = project->kept;
    struct changes entries = {0};
    struct index before = {0};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    auto_fd bottom = openat(kept->directory, path_parent(&arena, record_path(kept)),
                            O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    index_open(&before, bottom, RECORD, "");
    for (size_t at = 0; at < before.count; at++)
        if (!changes_find(applied, index_path(&before, at)))
            vector_push(&arena, &entries, index_entry(&before, at));
    for_each (change, applied)
        vector_push(&arena, &entries, entry_for(project, change, &arena, nanoseconds_of(now)));
    changes_sort(&entries);
    bool written = index_write(bottom, RECORD, &entries);
    index_close(&before);
    return written;
}

static void rebase_on_applied(struct change *change, const struct change *applied,
                              struct arena *arena)
{
    bool directories = S_ISDIR(change->new.mode) && S_ISDIR(applied->old.mode);
    bool is_applied = side_is_same_version(&change->new, &applied->new);
    change->old = applied->old;
    change->old.link = text_format(arena, "%s", applied->old.link);
    change->old.run = text_format(arena, "%s", applied->old.run);
    change->stale = applied->stale && !is_applied;
    change->held_back &= !is_applied;
    if (directories && change->new.mode == applied->new.mode)
        change->new.mode = change->old.mode;
    change->reverted = !directories && (is_applied || (!change->old.mode && !change->new.mode));
}

/* The last answer of began_before. */
struct beginning {
    const char *run;
    int64_t ns;
};

/* A step that began after an apply has already seen the host's new file. All the steps of a live
 * sandbox count as begun with it. */
static bool began_before(const struct kept *top, const char *run, int64_t time_ns,
                         struct beginning *last)
{
    if (!last->run || !text_equal(last->run, run)) {
        auto_arena arena = {0};
        auto_fd runs = openat(top->directory, "..", O_RDONLY | O_CLOEXEC);
        struct kept step = kept_read(&arena, runs, run);
        *last = (struct beginning){run, step.sandbox ? step.started_ns : kept_order(run)};
    }
    return last->ns < time_ns;
}

void chain_follow_applied(struct chain *steps, struct changes *sum, struct arena *arena)
{
    struct index record = {0};
    struct beginning last = {0};
    steps->damaged |= !index_open(&record, steps->kept->directory, record_path(steps->kept), "");
    for_each (layer, steps) {
        struct index index = {0};
        steps->damaged |= !chain_open_index(steps, layer, "changes", &index);
        for (size_t at = 0; at < index.count; at++) {
            struct change own = index_entry(&index, at);
            struct change applied;
            struct change *change = changes_find(sum, own.path);
            /* If another branch's version was applied, the entry stays a conflict. */
            if (change && change->restarted_ns == own.restarted_ns &&
                index_find(&record, own.path, &applied) &&
                side_is_same_version(&own.new, &applied.new) &&
                (!change->new.run ||
                 began_before(steps->kept, change->new.run, applied.new.modified_ns, &last)))
                rebase_on_applied(change, &applied, arena);
        }
        index_close(&index);
    }
    index_close(&record);
}

struct index chain_open_applied(const struct chain *chain)
{
    struct index record = {0};
    if (chain->count > 0)
        index_open(&record, chain->kept->directory, record_path(chain->kept), "");
    return record;
}

/* Each step that changes something in a directory has a version of its own of that. */
bool change_is_clean(const struct change *change, const struct index *applied, struct side *host)
{
    struct change done;
    const bool is_applied =
        index_find(applied, change->path, &done) && done.restarted_ns == change->restarted_ns &&
        (S_ISDIR(change->new.mode) ? change->new.mode == done.new.mode
                                   : side_is_same_version(&change->new, &done.new));
    const struct change *latest = is_applied ? &done : change;
    *host = latest->stale ? (struct side){0} : latest->old;
    return is_applied || change->reverted;
}
