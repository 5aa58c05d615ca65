/* Writes a layer. */
#include "cli/store/changes/layer.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/store/changes/index.h"

#include <fcntl.h>
#include <unistd.h>

/* Copying this many bytes takes about as long as creating one file. */
#define BYTES_PER_ENTRY (32 * KIB)

void layer_put_summary(struct builder *out, const struct layer_summary *summary)
{
    const int64_t numbers[] = {summary->state, (int64_t)summary->weight, summary->has_git,
                               (int64_t)summary->reverted, summary->applied_ns};
    for_each_in (number, numbers)
        fields_put_number(out, *number);
}

struct layer_summary layer_take_summary(struct fields *fields)
{
    struct layer_summary summary = {.state = (unsigned)fields_take_number(fields)};
    summary.weight = (uint64_t)fields_take_number(fields);
    summary.has_git = fields_take_number(fields);
    summary.reverted = (uint64_t)fields_take_number(fields);
    summary.applied_ns = fields_take_number(fields);
    return summary;
}

static bool has_git(const struct changes *changes)
{
    for_each (change, changes)
        if (text_after(change->path, "../"))
            return true;
    return false;
}

bool layer_write_trees(int directory, struct writer writer, const struct changes *changes,
                       struct layer_summary *summary, struct error *error)
{
    const char *const prefixes[ROOTS] = {"", has_git(changes) ? writer.kept->git_path : NULL};
    writer.deletions = DELETIONS_AS_WHITEOUTS;
    writer.keep_times = true;
    writer.flush = changes->count <= MOST_FLUSHED;
    for (enum root root = 0; root < ROOTS && prefixes[root]; root++) {
        const char *name = layer_tree_name(root);
        auto_fd top =
            mkdirat(directory, name, 0700) < 0 ? -1 : openat(directory, name, O_PATH | O_CLOEXEC);
        if (top < 0)
            return fail_errno(error, "cannot make a layer");
        if (!writer_write_tree(&writer, top, prefixes[root], changes, error))
            return false;
    }
    summary->state = writer.lacks_whiteouts ? LAYER_UNMOUNTABLE : LAYER_MOUNTABLE;
    return true;
}

bool layer_flush(int directory, const struct changes *changes, struct error *error)
{
    return changes->count <= MOST_FLUSHED || syncfs(directory) == 0 ||
           fail_errno(error, "cannot flush a layer");
}

bool layer_write_indexes(int directory, const struct changes *changes,
                         struct layer_summary *summary)
{
    auto_arena arena = {0};
    struct changes reverted = {0};
    summary->weight = 0;
    for_each (change, changes) {
        summary->weight += 1 + change->new.size / BYTES_PER_ENTRY;
        const struct change *parent =
            change->reverted ? changes_find_parent(changes, change) : NULL;
        /* Below a directory that is gone, one whiteout covers all. */
        if (change->reverted && (!parent || S_ISDIR(parent->new.mode)))
            vector_push(&arena, &reverted, *change);
    }
    summary->has_git = has_git(changes);
    summary->reverted = reverted.count;
    return index_write(directory, "changes", changes) &&
           (reverted.count == 0 || index_write(directory, "reverted", &reverted));
}
