/* Takes over from the last save, and hands over to the next, whenever a worker is killed. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/store/checkpoint/save.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_PAUSE (5 * MILLISECOND)

/* A command may have taken away its own permission to read a file, and while it runs, bx must not
 * change the mode back. In a user namespace, a process can read all the files of its own user. */
static bool read_own_files_whatever_their_modes(struct error *error)
{
    auto_arena arena = {0};
    const char *users = text_format(&arena, "%1$u %1$u 1", geteuid());
    const char *groups = text_format(&arena, "%1$u %1$u 1", getegid());
    if (geteuid() == 0 || access("/proc/self/uid_map", W_OK) < 0 || unshare(CLONE_NEWUSER) < 0)
        return true;
    return (file_write(AT_FDCWD, "/proc/self/setgroups", "deny") &&
            file_write(AT_FDCWD, "/proc/self/uid_map", users) &&
            file_write(AT_FDCWD, "/proc/self/gid_map", groups)) ||
           fail_errno(error, "cannot map the user who reads the sandbox's files");
}

static bool lock_within(int lock, int64_t patience_us)
{
    const int64_t began = clock_now();
    while (flock(lock, patience_us == NEVER ? LOCK_EX : LOCK_EX | LOCK_NB) < 0) {
        if ((errno != EWOULDBLOCK && errno != EINTR) || clock_now() - began > patience_us)
            return false;
        usleep(LOCK_PAUSE);
    }
    return true;
}

/* The descriptor is opened again, since a lock on one that all workers share would exclude none. */
int saves_lock(const struct checkpoints *checkpoints, int64_t patience_us, struct error *error)
{
    auto_fd lock = open(fd_name(checkpoints->clock).path, O_RDONLY | O_CLOEXEC);
    if (lock < 0 || !lock_within(lock, patience_us)) {
        error_set_errno(error, "cannot lock the sandbox's changes");
        return -1;
    }
    return read_own_files_whatever_their_modes(error) ? fd_take(&lock) : -1;
}

bool saves_await_store(int64_t patience_us, struct error *error)
{
    auto_arena arena = {0};
    auto_fd runs = kept_store(&arena, "runs", error);
    return runs >= 0 && (lock_within(runs, patience_us) ||
                         fail(error, "another bx, such as an apply, holds the kept runs"));
}

void save_name_run(char name[RUN_NAME_SIZE], const char *run)
{
    snprintf(name, RUN_NAME_SIZE, "%s", run ? run : "");
}

/* It takes no lock: only a save removes what the current checkpoint needs. */
static bool open_run(struct save *save, const char *name, struct kept *kept)
{
    if (!*name)
        return true;
    *kept = kept_read(save->arena, save->runs, text_format(save->arena, "%s", name));
    kept->directory = openat(save->runs, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return kept->directory >= 0 && !kept->damaged;
}

static bool add_sealed_steps(struct save *save, const char *top)
{
    const struct kept *base = &save->checkpoints->base->kept;
    if (!top || (base->name && kept_order(top) <= kept_order(base->name)))
        return true;
    struct kept step = kept_read(save->arena, save->runs, top);
    if (step.damaged || !add_sealed_steps(save, step.below))
        return false;
    vector_push(save->arena, &save->sealed, {top, step.layer, -1});
    return true;
}

/* The layers are those that the sandbox has mounted, and its own steps as they were stored. A later
 * merge of them would lack the entries that have been applied. */
static bool open_chains(struct save *save)
{
    struct kept *const unsealed[] = {&save->bulk, &save->checkpoint};
    save->sealed = (struct chain){save->parent.name ? &save->parent : NULL};
    for_each (layer, &save->checkpoints->base->chain)
        vector_push(save->arena, &save->sealed, {layer->path, layer->summary, -1});
    if (save->parent.name && !add_sealed_steps(save, kept_top(&save->parent)))
        return false;
    save->whole = (struct chain){save->checkpoint.name ? &save->checkpoint : save->sealed.kept};
    save->live.applied = chain_open_applied(&save->sealed);
    for_each (layer, &save->sealed)
        vector_push(save->arena, &save->whole, *layer);
    for_each_in (run, unsealed)
        if ((*run)->layer.state != LAYER_NONE)
            vector_push(save->arena, &save->whole, {(*run)->name, (*run)->layer, -1});
    return true;
}

static void close_runs(struct save *save)
{
    struct kept *const runs[] = {&save->parent, &save->pool, &save->bulk, &save->checkpoint};
    chain_close(&save->sealed);
    chain_close(&save->whole);
    index_close(&save->live.applied);
    for_each_in (run, runs) {
        if ((*run)->name)
            fd_close(&(*run)->directory);
        **run = (struct kept){.directory = -1};
    }
}

static bool open_runs(struct save *save)
{
    const struct saved *state = &save->state;
    close_runs(save);
    save->live.pool = state->pool;
    save->live.pool_bytes = state->pool_bytes;
    return open_run(save, state->parent, &save->parent) &&
           open_run(save, state->pool, &save->pool) && open_run(save, state->bulk, &save->bulk) &&
           open_run(save, state->checkpoint, &save->checkpoint) && open_chains(save);
}

static bool load_baseline(struct save *save, int file)
{
    struct index index;
    if (!save->state.has_baseline)
        return true;
    if (!index_open(&index, AT_FDCWD, fd_name(file).path, ""))
        return false;
    save->step.baseline = index_read_all(&index, save->arena);
    index_close(&index);
    return true;
}

bool save_open(struct save *save, const struct checkpoints *checkpoints,
               const struct live_view *view, struct result *result, struct error *error)
{
    struct shared_saves *shared = checkpoints->shared;
    struct arena *arena = checkpoints->first->kept.arena;
    *save = (struct save){.step = *checkpoints->first,
                          .checkpoints = checkpoints,
                          .view = view,
                          .arena = arena,
                          .runs = kept_store(arena, "runs", error)};
    save->step.live = &save->live;
    save->step.chain = &save->whole;
    save->step.result = result;
    save->live.first_baseline = &checkpoints->first->baseline;
    save->live.sealed = &save->sealed;
    if (save->runs < 0)
        return false;
    const char *newer = shared->states[!shared->current].checkpoint;
    if (shared->pending &&
        kept_order(newer) > kept_order(shared->states[shared->current].checkpoint) &&
        entry_exists(save->runs, newer))
        shared->current = !shared->current;
    shared->pending = false;
    save->state = shared->states[shared->current];
    if (open_runs(save))
        return load_baseline(save, checkpoints->baselines[shared->current]) ||
               fail_errno(error, "cannot read what the last checkpoint saw");
    /* Somebody has removed or damaged its runs. The sandbox still has all the files. */
    save->state = (struct saved){0};
    save_name_run(save->state.parent, checkpoints->base->kept.name);
    return open_runs(save) || kept_refuse_damaged(&save->parent, error);
}

void save_close(struct save *save)
{
    if (!save->checkpoints)
        return;
    close_runs(save);
    fd_close(&save->runs);
}

bool save_continue_from(struct save *save, struct kept *sealed, struct error *error)
{
    close_runs(save);
    save->parent = *sealed;
    sealed->directory = -1;
    save_name_run(save->state.parent, sealed->name);
    *save->state.pool = *save->state.bulk = '\0';
    return open_chains(save) || kept_refuse_damaged(&save->parent, error);
}

bool save_prepare_state(struct save *save, struct error *error)
{
    auto_arena arena = {0};
    struct shared_saves *shared = save->checkpoints->shared;
    const int next = !shared->current;
    const int file = save->checkpoints->baselines[next];
    const struct builder index = index_format(&arena, &save->live.seen);
    if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        !fd_write_all(file, index.data, index.length))
        return fail_errno(error, "cannot note what the checkpoint saw");
    save->state.has_baseline = true;
    shared->states[next] = save->state;
    shared->pending = true;
    return true;
}

void save_commit_state(const struct save *save)
{
    struct shared_saves *shared = save->checkpoints->shared;
    shared->current = !shared->current;
    shared->pending = false;
    (void)!ftruncate(save->checkpoints->baselines[!shared->current], 0);
}
