/* The monitor's part: follows the commands, so that a save can tell which of the host's versions of
 * a file the sandbox had seen when it first wrote that file. */
#include "backends/base/fd.h"
#include "cli/store/checkpoint/file_clock.h"
#include "cli/store/checkpoint/save.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

/* A command may write what it has read at any time since it began. Which process has written a
 * file is not known, so the oldest command that is waited for counts. If there is none, it was
 * a process in the background. */
static int64_t writers_began(const struct checkpoints *checkpoints)
{
    int64_t began = INT64_MAX;
    for_each (job, &checkpoints->jobs)
        began = job->detached ? began : MIN(began, job->began_ns);
    return began < INT64_MAX ? began : checkpoints->busy_since_ns;
}

static int64_t note_writes(struct checkpoints *checkpoints)
{
    const int64_t now = file_clock_now(checkpoints->clock);
    written_update(&checkpoints->written, writers_began(checkpoints), now);
    checkpoints->jobs_counted++;
    return now;
}

void checkpoints_job_begins(struct checkpoints *checkpoints, const struct live_job *job)
{
    if (!checkpoints->shared ||
        !(text_equal(job->request, LIVE_EXEC) || text_equal(job->request, LIVE_COPY)))
        return;
    const int64_t now = note_writes(checkpoints);
    if (job->alone)
        checkpoints->busy_since_ns = now;
    checkpoints->shared->last_command_ns = checkpoints->last_command_ns = now;
    vector_push(checkpoints->first->kept.arena, &checkpoints->jobs, {job->key, now});
}

void checkpoints_job_is_sent(struct checkpoints *checkpoints, uint64_t key, bool detached,
                             bool sees_old_files)
{
    for_each (job, &checkpoints->jobs) {
        if (job->key != key)
            continue;
        if (atomic_exchange(&checkpoints->shared->has_followed, false))
            note_writes(checkpoints);
        job->is_sent = true;
        job->detached = detached;
        if (sees_old_files)
            job->began_ns = MIN(job->began_ns, checkpoints->current_ns);
        checkpoints->current_ns = job->began_ns;
        checkpoints->busy_since_ns = MIN(checkpoints->busy_since_ns, job->began_ns);
    }
}

bool checkpoints_job_ends(struct checkpoints *checkpoints, uint64_t key)
{
    for_each (job, &checkpoints->jobs) {
        if (job->key != key)
            continue;
        const uint64_t replaced = checkpoints->written.replaced;
        note_writes(checkpoints);
        *job = checkpoints->jobs.items[--checkpoints->jobs.count];
        return checkpoints->written.replaced > replaced;
    }
    return false;
}

int64_t checkpoints_oldest_command(const struct checkpoints *checkpoints)
{
    int64_t began = INT64_MAX;
    for_each (job, &checkpoints->jobs)
        if (job->is_sent && !job->detached)
            began = MIN(began, job->began_ns);
    return began;
}

bool checkpoints_have_command(const struct checkpoints *checkpoints)
{
    return checkpoints_oldest_command(checkpoints) < INT64_MAX;
}

struct first_write checkpoints_first_write(const struct checkpoints *checkpoints, enum root root,
                                           const char *relative)
{
    return written_find(&checkpoints->written, root, relative, writers_began(checkpoints));
}

bool checkpoints_open(struct checkpoints *checkpoints, const struct step *first, struct base *base,
                      const struct sandbox_fs *fs, struct error *error)
{
    struct error unused;
    struct shared_saves *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno(error, "cannot keep the changes");
    *checkpoints = (struct checkpoints){
        .shared = shared,
        .baselines = {memfd_create("bx-baseline", MFD_CLOEXEC),
                      memfd_create("bx-baseline", MFD_CLOEXEC)},
        .clock = file_clock_open(),
        .running_mark = kept_mark_running(first->kept.arena, first->kept.id, error),
        .first = first,
        .base = base,
        .project = project_open(&first->kept, &unused),
        .written = {.opaque_attribute = fs->opaque_attribute,
                    .origin_attribute = fs->origin_attribute,
                    .inotify = -1},
        .busy_since_ns = first->kept.started_ns + 1,
        .current_ns = first->kept.started_ns + 1};
    if (checkpoints->running_mark < 0)
        return false;
    if (checkpoints->baselines[0] < 0 || checkpoints->baselines[1] < 0 || checkpoints->clock < 0)
        return fail_errno(error, "cannot keep the changes");
    for (enum root root = 0; root < ROOTS; root++) {
        checkpoints->written.layers[root] = first->trees[root].is_copy ? -1 : first->layers[root];
        checkpoints->written.hosts[root] = checkpoints->project.roots[root];
    }
    shared->followed_ns = first->kept.started_ns + 1;
    save_name_run(shared->states[0].parent, base->kept.name);
    note_writes(checkpoints);
    return true;
}

/* After an apply that has not finished, its run may have the only copy of a file. */
static void forget_runs(const struct checkpoints *checkpoints, bool last_step, bool others)
{
    auto_arena arena = {0};
    struct error unused;
    auto_fd runs = checkpoints->shared ? kept_lock_store(&arena, &unused) : -1;
    struct strings names = kept_names(&arena, runs);
    bool any = false;
    for (size_t i = names.count; i-- > 0;) {
        struct kept kept = kept_read(&arena, runs, names.items[i]);
        if (!kept.running || !text_equal(kept.sandbox_id, checkpoints->first->kept.id))
            continue;
        any = true;
        if ((kept.role == ROLE_RUN ? last_step : others) &&
            marker_read_named(&arena, runs, kept.name).kind == MARKER_NONE)
            kept_forget(&arena, runs, kept.name, &(struct strings){0}, &unused);
    }
    if (any)
        kept_remove_unused(&arena, runs);
}

void checkpoints_forget(const struct checkpoints *checkpoints, bool keep_last)
{
    forget_runs(checkpoints, !keep_last, true);
}

void checkpoints_reopen(const struct checkpoints *checkpoints)
{
    forget_runs(checkpoints, true, false);
}

void checkpoints_close(struct checkpoints *checkpoints)
{
    if (!checkpoints->shared)
        return;
    written_close(&checkpoints->written);
    project_close(&checkpoints->project);
    for_each_in (baseline, checkpoints->baselines)
        fd_close(baseline);
    fd_close(&checkpoints->clock);
    fd_close(&checkpoints->running_mark);
    munmap(checkpoints->shared, sizeof *checkpoints->shared);
    checkpoints->shared = NULL;
}
