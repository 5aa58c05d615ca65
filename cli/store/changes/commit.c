/* Stores a step: writes its layer into a draft, and renames that into the store under its lock.
 *
 * Steps that started on the same latest run end one after the other. A later one is moved on top of
 * those before it if they changed other paths, and otherwise stays a branch of its own. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/base/units.h"
#include "cli/store/changes/step.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* Up to this size, a file's old bytes are kept too, so that a diff can still be shown after the
 * host has changed the file. */
#define LARGEST_OLD (8 * MIB)

static bool keep_blob(const struct writer *writer, int draft, int bytes, struct side *side,
                      uint64_t *count)
{
    auto_arena arena = {0};
    side->run = NULL;
    side->blob = ++*count;
    auto_fd copy = openat(draft, units_count(&arena, side->blob),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return bytes >= 0 && copy >= 0 && writer_copy(bytes, copy) &&
           (!writer->flush || fsync(copy) == 0);
}

/* An incomplete copy is removed, and that is no error: on a full disk the step can do without
 * it. */
void step_keep_old_bytes(struct step *step, int directory, uint64_t *count)
{
    struct writer writer = {.flush = step->kept.changes.count <= MOST_FLUSHED};
    auto_project project = project_open(&step->kept, &(struct error){0});
    for_each (change, &step->kept.changes) {
        auto_arena arena = {0};
        const char *name = path_name(change->path);
        if (!S_ISREG(change->old.mode) || !S_ISREG(change->new.mode) || change->old.blob ||
            change->old.size > LARGEST_OLD)
            continue;
        auto_fd parent = project_open_parent(&project, change->path);
        auto_fd old = project_open_file(parent, name);
        bool copied = keep_blob(&writer, directory, old, &change->old, count);
        struct side now = side_of(&arena, parent, name);
        if (!copied || !side_is_intact(&change->old, &now)) {
            unlinkat(directory, units_count(&arena, change->old.blob), 0);
            change->old.blob = 0;
        }
    }
}

/* In the layer a file keeps its mode, which may stop even its owner from reading it. Such files,
 * and those in a directory that cannot be entered, also get a readable copy. */
bool step_keep_locked_bytes(struct step *step, const struct writer *writer, int draft,
                            uint64_t *count)
{
    const char *locked = NULL;
    for_each (change, &step->kept.changes) {
        mode_t needed = S_ISDIR(change->new.mode) ? S_IXUSR : S_IRUSR;
        if (!locked || !path_below(change->path, locked))
            locked = change->new.mode && !(change->new.mode &needed) ? change->path : NULL;
        if (!locked || !S_ISREG(change->new.mode))
            continue;
        auto_fd bytes = writer_open_bytes(writer, change);
        if (!keep_blob(writer, draft, bytes, &change->new, count))
            return false;
    }
    return true;
}

static bool write_layer(struct step *step, int draft, struct error *error)
{
    struct kept *kept = &step->kept;
    struct writer writer = {kept, step->layers, .flush = kept->changes.count <= MOST_FLUSHED};
    uint64_t blobs = 0;
    if (kept->changes.count == 0)
        return true;
    if (!step_keep_locked_bytes(step, &writer, draft, &blobs))
        return fail_errno(error, "cannot write a file");
    if (!layer_write_trees(draft, writer, &kept->changes, &kept->layer, error))
        return false;
    step_keep_old_bytes(step, draft, &blobs);
    return layer_flush(draft, &kept->changes, error);
}

static bool descends_from(const struct kept *kept, int runs, const char *ancestor)
{
    auto_arena arena = {0};
    const char *name = kept->name;
    while (name && kept_order(name) > kept_order(ancestor))
        name = kept_read(&arena, runs, name).from;
    return !ancestor || (name && text_equal(name, ancestor));
}

/* Finds and locks the latest run, if it was added on top of the step's parent while the step
 * ran. */
static bool find_newer(const struct step *step, int runs, struct kept *newer)
{
    const struct kept *kept = &step->kept;
    struct strings names = kept_names(kept->arena, runs);
    for_each (name, &names) {
        if (kept->from && kept_order(*name) <= kept_order(kept->from))
            break;
        *newer = kept_read(kept->arena, runs, *name);
        if (!newer->forgotten && !newer->running && kept_is_same_project(newer, kept))
            return descends_from(newer, runs, kept->from) &&
                   (!newer->git_path ||
                    (kept->git_path && text_equal(newer->git_path, kept->git_path))) &&
                   kept_lock(newer, runs);
    }
    return false;
}

/* Returns whether the step and the newer runs changed different paths. They may have worked in the
 * same directory, and may both have created it. */
static bool can_rebase_on(const struct step *step, struct chain *newer)
{
    for_each (change, &step->kept.changes) {
        struct change theirs;
        struct change base;
        bool in_base = chain_find(step->chain, change->path, &base);
        if (!chain_find(newer, change->path, &theirs)
                ? in_base && change_kind(&base)
                : !(in_base && side_is_same_version(&base.new, &theirs.new)) &&
                      !(S_ISDIR(change->new.mode) && theirs.new.mode == change->new.mode))
            return false;
    }
    return !newer->damaged;
}

static void add_up_tally(struct step *step, struct chain *below)
{
    struct kept *kept = &step->kept;
    kept->tally = below->tally;
    for_each (change, &kept->changes) {
        struct change earlier;
        if (chain_find(below, change->path, &earlier))
            tally_count(&kept->tally, &earlier, -1);
        tally_count(&kept->tally, change, 1);
    }
}

static void set_parent(struct kept *kept, const struct kept *parent)
{
    kept->from = parent ? parent->name : NULL;
    /* The runs that a sandbox stores for its own use are never shown. */
    bool shown = parent && (!parent->sandbox || !kept->sandbox || parent->role == ROLE_SNAPSHOT ||
                            !text_equal(parent->sandbox_id, kept->sandbox_id));
    kept->from_id = shown ? parent->id : parent ? parent->from_id : NULL;
    kept->below = parent ? kept_top(parent) : NULL;
    kept->bottom = parent && parent->bottom ? parent->bottom : kept->below;
}

bool step_publish(struct step *step, int drafts, const char *draft_name, int64_t order,
                  struct error *error)
{
    struct kept *kept = &step->kept;
    struct kept newer = {.directory = -1};
    auto_chain newer_chain = {0};
    struct chain *below = step->chain;
    auto_fd runs = kept_lock_store(kept->arena, error);
    if (runs < 0)
        return false;
    set_parent(kept, below->kept);
    bool raced = step->follows_latest && find_newer(step, runs, &newer);
    auto_fd newer_directory = newer.directory;
    if (raced && chain_open(&newer_chain, &newer, error) && can_rebase_on(step, &newer_chain)) {
        below = &newer_chain;
        set_parent(kept, &newer);
    } else if (raced) {
        result_notice(step->result, kept->arena,
                      (struct notice){
                          NOTICE_BRANCH, newer.id,
                          text_format(kept->arena, "see `bx diff %s`, or run it again", kept->id)});
        order = order < kept_order(newer.name) ? order : kept_order(newer.name) - 1;
    }
    order = order > kept_order(kept->from) ? order : kept_order(kept->from) + 1;
    kept->name = kept_name(kept->arena, order, kept->id);
    /* A live sandbox has counted already, and has left out what was applied while it ran. */
    if (!step->live || below != step->chain)
        add_up_tally(step, below);
    bool written = kept->changes.count == 0 ||
                   (layer_write_indexes(kept->directory, &kept->changes, &kept->layer) &&
                    chain_write_stack(below, kept, kept->directory));
    return (written && kept_write(kept, kept->directory) &&
            renameat(drafts, draft_name, runs, kept->name) == 0 &&
            flock(kept->directory, LOCK_SH) == 0) ||
           fail_errno(error, "cannot record them");
}

/* Reads the files that the command left, as it saw them and without following a link. */
struct final_tree {
    struct tree_reader reader;
    const struct step *step;
    int root;
};

static int open_in_sandbox(const struct tree_reader *reader, const char *host_path)
{
    auto_arena arena = {0};
    const struct final_tree *tree = (const struct final_tree *)reader;
    for_each_in (part, tree->step->trees) {
        const char *relative = part->mount ? path_below(host_path, part->mount->source) : NULL;
        if (!relative)
            continue;
        const char *inside = path_join(&arena, part->mount->target + 1, relative);
        auto_fd parent = fd_open_beneath(tree->root, path_parent(&arena, inside), O_PATH);
        return project_open_file(parent, path_name(inside));
    }
    return -1;
}

void step_classify_guards(struct step *step, const struct sandbox_fs *fs)
{
    struct final_tree tree = {{open_in_sandbox}, step, fs->root};
    for_each (change, &step->kept.changes) {
        auto_arena arena = {0};
        struct change *own = changes_find(&step->own, change->path);
        change->guard =
            !change_kind(change)
                ? PATH_UNGUARDED
                : plan_guard_of_change(fs->plan, &tree.reader,
                                       kept_host_path(&step->kept, &arena, change->path),
                                       change->old.mode, change->new.mode);
        if (own)
            own->guard = change->guard;
    }
}

bool step_finish(struct step *step, const struct sandbox_fs *fs, struct error *error)
{
    struct kept *kept = &step->kept;
    const char *name;
    if (!step_compare(step, fs, error))
        return false;
    step_note_other_writes(step, fs);
    step_hold_back_deletions(step);
    step_classify_guards(step, fs);
    auto_fd drafts = kept_store(kept->arena, "drafts", error);
    if (drafts < 0)
        return false;
    if ((kept->directory = store_draft_directory(kept->arena, drafts, &name)) < 0)
        return fail_errno(error, "cannot keep the changes");
    if (write_layer(step, kept->directory, error) &&
        step_publish(step, drafts, name, kept->started_ns, error))
        return true;
    tree_remove(drafts, name);
    return fail_within(error, "cannot keep the changes");
}
