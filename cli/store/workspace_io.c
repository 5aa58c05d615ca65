/* --from, --copy-in, --copy-out and --keep, in that order. */
#include "cli/store/workspace_io.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

/* Returns the relative path that leads from one absolute path to another. */
static const char *relative_path(struct arena *arena, const char *from, const char *to)
{
    const char *up = "";
    for (; !path_below(to, from); from = path_parent(arena, from))
        up = path_join(arena, up, "..");
    return path_join(arena, up, path_below(to, from));
}

static bool before_command(struct run_hooks *hooks, const struct sandbox_fs *fs,
                           struct error *error)
{
    struct workspace_io *io = (struct workspace_io *)hooks;
    const struct policy *policy = io->policy;
    const struct plan *plan = fs->plan;
    struct kept *kept = &io->step.kept;
    if ((policy->keep || io->base.kept.id) && !plan->workspace) {
        error_set(error, "there is no workspace whose changes could be kept");
        return fail_advising(error, "name one with -w DIR, or take files out with --copy-out");
    }
    io->destinations.count = 0;
    for_each (copy, &policy->copy_out) {
        const char *destination = transfer_destination(plan, copy->destination, error);
        if (!destination)
            return false;
        vector_push(io->arena, &io->destinations, destination);
    }
    const char *git_path =
        plan->git_dir ? relative_path(plan->arena, plan->workspace, plan->git_dir) : NULL;
    if (io->base.kept.id && !base_check(&io->base, plan, git_path, io->step.result, error))
        return false;
    if (policy->keep) {
        kept->workspace = plan->workspace;
        kept->cwd = plan->host_cwd ? plan->host_cwd : "";
        kept->git_path = git_path;
        step_begin(&io->step, fs);
    }
    for_each (source, &policy->copy_in)
        if (!transfer_in(fs, *source, io->input, error))
            return false;
    if (policy->copy_out.count > 0)
        transfer_out_begin(&io->copied);
    return true;
}

/* Turns a successful result into an error, since success would imply that the files were saved. If
 * the command itself failed, its status stays. */
static void note_failure(struct workspace_io *io, struct result *result, const struct error *error)
{
    if (result_exit_code(result) == 0) {
        result->status = STATUS_ERROR;
        result->error = *error;
    } else if (!*io->failure.message) {
        io->failure = *error;
    }
}

/* Merges layers now, so that the next step need not wait for that. */
static bool finish_keeping(struct workspace_io *io, struct error *error)
{
    struct kept kept = io->step.kept;
    auto_chain chain = {0};
    chain_close(&io->base.chain);
    if (kept.layer.state != LAYER_NONE && chain_open(&chain, &kept, error))
        chain_prepare(&chain, error);
    if (io->command && io->command->capture && !kept_load_changes(&kept, error))
        return false;
    io->sum = kept.changes;
    return true;
}

bool workspace_io_copy_out(struct workspace_io *io, const struct sandbox_fs *fs,
                           struct result *result)
{
    const struct policy *policy = io->policy;
    struct error error;
    io->copied.ends_live_sandbox = !io->command;
    io->copied.lacked_room = false;
    io->copied.left_out.count = 0;
    for (size_t i = 0; i < policy->copy_out.count; i++) {
        if (transfer_out(fs, policy->copy_out.items[i].path, io->destinations.items[i], &io->copied,
                         &error))
            continue;
        io->copied.lacked_room |= error.number == ENOSPC || error.number == EDQUOT;
        note_failure(io, result, &error);
    }
    return !io->copied.lacked_room;
}

static void after_command(struct run_hooks *hooks, const struct sandbox_fs *fs,
                          struct result *result)
{
    struct workspace_io *io = (struct workspace_io *)hooks;
    const struct policy *policy = io->policy;
    struct error error;
    if (!io->command)
        return;
    io->step.kept.status = result->status == STATUS_EXITED
                               ? text_format(io->arena, "exit %d", result->code)
                               : status_name(result->status);
    bool stored = policy->keep && step_finish(&io->step, fs, &error);
    if (policy->keep && !stored)
        note_failure(io, result, &error);
    workspace_io_copy_out(io, fs, result);
    if (stored && !(io->has_kept = finish_keeping(io, &error)))
        note_failure(io, result, &error);
    if (io->has_kept)
        result->discarded_changes = 0;
}

static bool begin_keeping(struct workspace_io *io, const char *id, struct error *error)
{
    struct timespec now;
    auto_fd store = kept_store(io->arena, "runs", error);
    clock_gettime(CLOCK_REALTIME, &now);
    io->step.kept = (struct kept){
        .arena = io->arena,
        .directory = -1,
        .id = id,
        .session = io->policy->session ? io->policy->session : "",
        .command = io->command ? text_shell_command(io->arena, io->command->argv) : "",
        .hide = io->policy->hide,
        .started_ns = nanoseconds_of(now)};
    return store >= 0;
}

/* Takes standard input for the archive of --copy-in, and gives the command /dev/null. */
static bool take_input(struct workspace_io *io, struct error *error)
{
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return ((io->input = fcntl(0, F_DUPFD_CLOEXEC, 3)) >= 0 && dup2(null, 0) == 0) ||
           fail_errno(error, "cannot take standard input");
}

struct workspace_io workspace_io_closed(void)
{
    return (struct workspace_io){
        .hooks = {before_command, after_command},
        .input = -1,
        .base.kept.directory = -1,
        .step = {.kept.directory = -1, .layers = {-1, -1}, .git_index = -1}};
}

bool workspace_io_open(struct workspace_io *io, struct plan *plan, struct sandbox_options *options,
                       const char *from, struct result *result)
{
    const struct policy *policy = plan->policy;
    struct error *error = &result->error;
    *io = workspace_io_closed();
    io->arena = plan->arena;
    io->policy = policy;
    io->command = options->only_command;
    io->step.chain = &io->base.chain;
    io->step.follows_latest = from && text_equal(from, LATEST);
    io->step.result = result;
    bool writes_workspace = policy->keep || from || policy->copy_in.count > 0;
    if (io->command && !writes_workspace && policy->copy_out.count == 0)
        return true;
    options->hooks = &io->hooks;
    if (writes_workspace && (policy->mode == MODE_RW || policy->mode == MODE_RO) &&
        policy->workspace != WORKSPACE_NONE) {
        error_set(error, "%s needs a workspace of the run's own, and this one is %s",
                  from           ? "--from"
                  : policy->keep ? "--keep"
                                 : "--copy-in",
                  policy->mode == MODE_RW ? "the host's, by --write" : "read-only");
        return fail_advising(error, "drop one of the two, or pass --set filesystem.mode=cow");
    }
    /* The start time is taken before the layers are checked, so that any later change on the host
     * counts as made during the run. */
    if (policy->keep && !begin_keeping(io, options->id, error))
        return false;
    if (from && !base_open(&io->base, io->arena, from, policy->session, error))
        return fail_within(error, "--from");
    plan->layers = io->base.kept.id ? &io->base.layers : NULL;
    return !strings_contain(&policy->copy_in, "-") || take_input(io, error);
}

void workspace_io_close(struct workspace_io *io)
{
    fd_close(&io->input);
    transfer_out_finish(&io->copied);
    step_close(&io->step);
    base_close(&io->base);
}
