/* --from, --copy-in, --copy-out and --keep, in that order. */
#include "cli/store/porter.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

/* From one absolute path to another. */
static const char *relative_path(struct arena *arena, const char *from, const char *to)
{
    const char *up = "";
    for (; !path_below(to, from); from = path_parent(arena, from))
        up = path_join(arena, up, "..");
    return path_join(arena, up, path_below(to, from));
}

static bool before(struct stagehand *hand, const struct stage *stage, struct error *error)
{
    struct porter *porter = (struct porter *)hand;
    const struct policy *policy = porter->job->policy;
    const struct view *view = stage->view;
    struct kept *kept = &porter->step.kept;
    if ((policy->keep || porter->base.kept.id) && !view->workspace) {
        error_set(error, "there is no workspace whose changes could be kept");
        return fail_advising(error, "name one with -w DIR, or take files out with --copy-out");
    }
    porter->destinations.count = 0;
    for_each (copy, &policy->copy_out) {
        const char *destination = transfer_destination(view, copy->destination, error);
        if (!destination)
            return false;
        vector_push(porter->job->arena, &porter->destinations, destination);
    }
    const char *git_path =
        view->git_dir ? relative_path(view->arena, view->workspace, view->git_dir) : NULL;
    if (porter->base.kept.id &&
        !base_check(&porter->base, view, git_path, porter->step.result, error))
        return false;
    if (policy->keep) {
        kept->workspace = view->workspace;
        kept->cwd = view->host_cwd ? view->host_cwd : "";
        kept->git_path = git_path;
        step_begin(&porter->step, stage);
    }
    for_each (source, &policy->copy_in)
        if (!transfer_in(stage, *source, porter->input, error))
            return false;
    return true;
}

/* Success would say that the results are there. A failure of the command's own says more. */
static void note_failure(struct porter *porter, struct result *result, const struct error *error)
{
    if (result_exit_code(result) == 0) {
        result->status = STATUS_ERROR;
        result->error = *error;
    } else if (!*porter->failure.message) {
        porter->failure = *error;
    }
}

/* The merging of layers is done now, so that the next step need not wait for it. */
static bool finish_keeping(struct porter *porter, struct error *error)
{
    struct kept kept = porter->step.kept;
    auto_chain chain = {0};
    chain_close(&porter->base.chain);
    if (kept.layer.state != LAYER_NONE && chain_open(&chain, &kept, error))
        chain_prepare(&chain, error);
    if (porter->job->capture && !kept_load_changes(&kept, error))
        return false;
    porter->sum = kept.changes;
    return true;
}

static void after(struct stagehand *hand, const struct stage *stage, struct result *result)
{
    struct porter *porter = (struct porter *)hand;
    const struct policy *policy = porter->job->policy;
    struct error error;
    porter->step.kept.status = result->status == STATUS_EXITED
                                   ? text_format(porter->job->arena, "exit %d", result->code)
                                   : status_name(result->status);
    bool stored = policy->keep && step_finish(&porter->step, stage, &error);
    if (policy->keep && !stored)
        note_failure(porter, result, &error);
    for (size_t i = 0; i < policy->copy_out.count; i++)
        if (!transfer_out(stage, policy->copy_out.items[i].path, porter->destinations.items[i],
                          &porter->not_copied, &error))
            note_failure(porter, result, &error);
    if (stored && !(porter->has_kept = finish_keeping(porter, &error)))
        note_failure(porter, result, &error);
    if (porter->has_kept)
        result->discarded_changes = 0;
}

static bool begin_keeping(struct porter *porter, struct error *error)
{
    const struct job *job = porter->job;
    struct timespec now;
    auto_fd store = kept_store(job->arena, "runs", error);
    clock_gettime(CLOCK_REALTIME, &now);
    porter->step.kept = (struct kept){.arena = job->arena,
                                      .directory = -1,
                                      .id = job->id,
                                      .session = job->policy->session ? job->policy->session : "",
                                      .command = text_shell_command(job->arena, job->argv),
                                      .hide = job->policy->hide,
                                      .started_ns = nanoseconds_of(now)};
    return store >= 0;
}

/* The archive is bx's to read, and the command gets no input. */
static bool take_input(struct porter *porter, struct error *error)
{
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return ((porter->input = fcntl(0, F_DUPFD_CLOEXEC, 3)) >= 0 && dup2(null, 0) == 0) ||
           fail_errno(error, "cannot take standard input");
}

bool porter_open(struct porter *porter, struct job *job, const char *from, struct result *result)
{
    const struct policy *policy = job->policy;
    struct error *error = &result->error;
    *porter = (struct porter){.hand = {before, after},
                              .job = job,
                              .input = -1,
                              .base.kept.directory = -1,
                              .step = {.kept.directory = -1,
                                       .chain = &porter->base.chain,
                                       .follows_latest = from && text_equal(from, LATEST),
                                       .result = result,
                                       .layers = {-1, -1},
                                       .git_index = -1}};
    bool writes_workspace = policy->keep || from || policy->copy_in.count > 0;
    if (!writes_workspace && policy->copy_out.count == 0)
        return true;
    job->stagehand = &porter->hand;
    if (writes_workspace && (policy->mode == MODE_RW || policy->mode == MODE_RO) &&
        policy->workspace != WORKSPACE_NONE) {
        error_set(error, "%s needs a workspace of the run's own, and this one is %s",
                  from           ? "--from"
                  : policy->keep ? "--keep"
                                 : "--copy-in",
                  policy->mode == MODE_RW ? "the host's, by --write" : "read-only");
        return fail_advising(error, "drop one of the two, or pass --set filesystem.mode=cow");
    }
    /* Its start is taken first: what the host changes after the layers are checked is then later.
     */
    if (policy->keep && !begin_keeping(porter, error))
        return false;
    if (from && !base_open(&porter->base, job->arena, from, policy->session, error))
        return fail_within(error, "--from");
    job->layers = porter->base.kept.id ? &porter->base.layers : NULL;
    return !strings_contain(&policy->copy_in, "-") || take_input(porter, error);
}

void porter_close(struct porter *porter)
{
    fd_close(&porter->input);
    step_close(&porter->step);
    base_close(&porter->base);
}
