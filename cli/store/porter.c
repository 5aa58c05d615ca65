/* --from, --copy-in, --copy-out and --keep, in that order. */
#include "cli/store/porter.h"

#include "backends/base/fd.h"
#include "cli/store/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static bool restore_parent(const struct porter *porter, const struct stage *stage,
                           struct error *error)
{
    const struct kept *parent = &porter->parent;
    if (!text_equal(parent->workspace, stage->view->workspace)) {
        error_set(error, "the kept run %s is of another workspace", parent->id);
        return fail_advising(error, "pass -w %s",
                             text_shell_word(parent->arena, parent->workspace));
    }
    auto_fd work = fd_open_beneath(stage->root, &WORK_DIRECTORY[1], O_PATH | O_DIRECTORY);
    struct enactment enactment = {.kept = parent,
                                  .root = work,
                                  .placing = {".bx-incomplete", .keep_time = true,
                                              .give = stage->foreign, .uid = stage->uid,
                                              .gid = stage->gid}};
    if (enact(&enactment, &parent->changes, error))
        return true;
    error_advise(
        error,
        error->number == ENOENT || error->number == ELOOP || error->number == ENOTDIR
            ? "its directory has been moved or removed on the host; `bx diff` shows the conflicts"
            : "give it the options of that run, and enough --disk");
    return fail_within(error, "cannot continue from %s", parent->id);
}

static bool before(struct stagehand *hand, const struct stage *stage, struct error *error)
{
    struct porter *porter = (struct porter *)hand;
    const struct policy *policy = porter->job->policy;
    if ((policy->keep || porter->parent.id) && !stage->view->workspace) {
        error_set(error, "there is no workspace whose changes could be kept");
        return fail_advising(error, "name one with -w DIR, or take files out with --copy-out");
    }
    porter->destinations.count = 0;
    for_each (copy, &policy->copy_out) {
        const char *destination = transfer_destination(stage->view, copy->destination, error);
        if (!destination)
            return false;
        vector_push(porter->job->arena, &porter->destinations, destination);
    }
    if (policy->keep) {
        porter->kept.workspace = stage->view->workspace;
        porter->kept.cwd = stage->view->host_cwd;
        porter->collector.baseline.count = 0;
        collect_begin(&porter->collector, stage);
    }
    if (porter->parent.id && !restore_parent(porter, stage, error))
        return false;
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

static void after(struct stagehand *hand, const struct stage *stage, struct result *result)
{
    struct porter *porter = (struct porter *)hand;
    const struct policy *policy = porter->job->policy;
    struct error error;
    porter->kept.status = result->status == STATUS_EXITED
                              ? text_format(porter->job->arena, "exit %d", result->code)
                              : status_name(result->status);
    if (policy->keep && !(porter->has_kept = collect_finish(&porter->collector, stage, &error)))
        note_failure(porter, result, &error);
    if (porter->has_kept)
        result->discarded_changes = 0;
    for (size_t i = 0; i < policy->copy_out.count; i++)
        if (!transfer_out(stage, policy->copy_out.items[i].path, porter->destinations.items[i],
                          &porter->not_copied, &error))
            note_failure(porter, result, &error);
}

static bool begin_keeping(struct porter *porter, struct error *error)
{
    const struct job *job = porter->job;
    struct timespec now;
    auto_fd store = kept_store(job->arena, error);

    clock_gettime(CLOCK_REALTIME, &now);
    porter->kept = (struct kept){.arena = job->arena,
                                 .id = job->id,
                                 .session = job->policy->session,
                                 .command = text_shell_command(job->arena, job->argv),
                                 .started_ns = now.tv_sec * 1000000000 + now.tv_nsec,
                                 .ancestors = porter->parent.ancestors};
    porter->collector = (struct collector){.kept = &porter->kept,
                                           .parent = porter->parent.id ? &porter->parent : NULL};
    if (porter->parent.id)
        vector_push(job->arena, &porter->kept.ancestors, porter->parent.id);
    return store >= 0;
}

/* The archive is bx's to read, and the command gets no input. */
static bool take_input(struct porter *porter, struct error *error)
{
    auto_fd null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return ((porter->input = fcntl(0, F_DUPFD_CLOEXEC, 3)) >= 0 && dup2(null, 0) == 0) ||
           fail_errno(error, "cannot take standard input");
}

bool porter_open(struct porter *porter, struct job *job, const char *from, struct error *error)
{
    const struct policy *policy = job->policy;
    bool found;
    *porter =
        (struct porter){.hand = {before, after}, .job = job, .input = -1, .parent.directory = -1};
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
    /* The first step of many has no run to continue. */
    if (from && (!kept_find(&porter->parent, job->arena, from, policy->session, &found, error) ||
                 (!found && !text_equal(from, LATEST))))
        return fail_within(error, "--from");
    return (!policy->keep || begin_keeping(porter, error)) &&
           (!strings_contain(&policy->copy_in, "-") || take_input(porter, error));
}

void porter_close(struct porter *porter)
{
    fd_close(&porter->input);
    fd_close(&porter->parent.directory);
}
