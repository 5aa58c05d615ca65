/* Saves a live sandbox's changes: from time to time, when a client asks, and at its end. */
#include "backends/base/fd.h"
#include "cli/commands/live_server.h"
#include "cli/report/changes.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct checkpoints *checkpoints_of(struct live_hooks *hooks)
{
    return &((struct live_server *)hooks)->checkpoints;
}

static void job_begins(struct live_hooks *hooks, const struct live_job *job)
{
    checkpoints_job_begins(checkpoints_of(hooks), job);
}

static void job_is_sent(struct live_hooks *hooks, uint64_t key, bool detached, bool sees_old_files)
{
    checkpoints_job_is_sent(checkpoints_of(hooks), key, detached, sees_old_files);
}

static bool job_ends(struct live_hooks *hooks, uint64_t key)
{
    return checkpoints_job_ends(checkpoints_of(hooks), key);
}

static void checkpoint(struct live_hooks *hooks, const struct live_view *view)
{
    checkpoints_save(checkpoints_of(hooks), view, false, NULL, &(struct error){0});
}

static bool follow(struct live_hooks *hooks, const struct live_view *view,
                   struct live_follow *changed, struct error *error)
{
    return checkpoints_follow(checkpoints_of(hooks), view, changed, error);
}

bool live_changes_open(struct live_server *server, struct error *error)
{
    struct workspace_io *io = &server->io;
    struct kept *kept = &io->step.kept;
    server->hooks.job_begins = job_begins;
    server->hooks.job_is_sent = job_is_sent;
    server->hooks.job_ends = job_ends;
    if (!io->policy->keep)
        return true;
    server->hooks.checkpoint = checkpoint;
    server->hooks.follow = follow;
    kept->sandbox = server->entry.name;
    kept->sandbox_id = kept->id;
    kept->command = text_format(io->arena, "bx start --name %s", kept->sandbox);
    return checkpoints_open(&server->checkpoints, &io->step, &io->base, monitor_fs(server->monitor),
                            error);
}

void live_changes_add_status(struct live_server *server, const struct live_view *view,
                             json_t *status)
{
    const struct checkpoints *checkpoints = &server->checkpoints;
    if (!checkpoints->shared)
        return;
    const char *failure = checkpoints->shared->failure;
    json_object_set_new(status, "changes",
                        json_integer((json_int_t)checkpoints_count(checkpoints, view)));
    json_object_set_new(status, "save_error", json_from_text(*failure ? failure : NULL));
}

static bool refuse_without_changes(const struct live_server *server, const struct plan *plan,
                                   struct error *error)
{
    const char *name = server->entry.name;
    if (!plan->workspace) {
        error_set(error, "the sandbox %s has no workspace, and so keeps no changes", name);
        return fail_advising(error, "take files out with bx cp");
    }
    if (plan->policy->mode == MODE_RW)
        return fail(
            error, "the sandbox %s keeps no changes: with --write, they are in the project already",
            name);
    if (plan->policy->mode == MODE_RO)
        return fail(error, "the sandbox %s keeps no changes: its workspace is read-only", name);
    error_set(error, "the sandbox %s keeps no changes: it was started with filesystem.keep=no",
              name);
    return fail_advising(error, "take files out with bx cp");
}

static json_t *json_of_left_out(const struct step *step)
{
    const struct workspace_io io = {.arena = step->kept.arena, .step.left_out = step->left_out};
    return json_from_texts(left_out_lines(&io).items);
}

bool live_changes_answer(struct live_server *server, const struct live_view *view,
                         const char *request, int client)
{
    const struct checkpoints *checkpoints = &server->checkpoints;
    const bool snapshot = text_equal(request, LIVE_SNAPSHOT);
    const bool seals = snapshot || text_equal(request, LIVE_SEAL);
    const bool thorough = text_equal(request, LIVE_REVIEW);
    struct step step = {0};
    struct result result = {0};
    struct error *error = &result.error;
    if (!seals && !thorough && !text_equal(request, LIVE_SAVE))
        return false;
    bool saved = !checkpoints->shared ? refuse_without_changes(server, view->fs->plan, error)
                 : seals
                     ? checkpoints_seal(checkpoints, view, snapshot ? ROLE_SNAPSHOT : ROLE_APPLY,
                                        snapshot ? "snapshot" : "applying", &step, &result, error)
                     : checkpoints_save(checkpoints, view, thorough, &step, error);
    if (!saved && checkpoints->shared)
        error_prefix(error, "cannot save the changes of %s", server->entry.name);
    live_send_answer(client, saved ? json_pack("{ss so}", "run", step.kept.name, "left_out",
                                               json_of_left_out(&step))
                                   : live_failure_answer(error));
    return true;
}

static const char *status_of_end(enum live_end_reason reason)
{
    return reason == END_STOP     ? "stopped"
           : reason == END_SIGNAL ? "terminated"
           : reason == END_IDLE   ? "idle"
           : reason == END_TTL    ? "ttl"
           : reason == END_OWNER  ? "parent ended"
                                  : "failed";
}

static json_t *seal_last(struct live_server *server, enum live_end_reason reason)
{
    const struct live_view view = monitor_view(server->monitor);
    struct step step = {0};
    struct result result = {0};
    if (!checkpoints_seal(&server->checkpoints, &view, ROLE_RUN, status_of_end(reason), &step,
                          &result, &result.error))
        return live_failure_answer(&result.error);
    return json_pack("{so so so}", "kept", step.kept.name ? json_of_kept(&step.kept) : json_null(),
                     "left_out", json_of_left_out(&step), "notices", json_notices(&result));
}

/* Like every save this runs in a child, since the monitor may have to go on afterwards. */
static json_t *keep_changes(struct live_server *server, enum live_end_reason reason,
                            struct error *error)
{
    const pid_t monitor = getpid();
    auto_fd file = memfd_create("bx-answer", MFD_CLOEXEC);
    pid_t child = file < 0 ? -1 : fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == monitor)
            json_dumpfd(seal_last(server, reason), file, 0);
        _exit(0);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) < 0) {
        error_set_errno(error, "cannot start a process");
        return NULL;
    }
    auto_json answer = lseek(file, 0, SEEK_SET) == 0 ? json_loadfd(file, 0, NULL) : NULL;
    if (answer && !*json_text_at(answer, "error"))
        return json_incref(answer);
    error_set(error, "%s",
              answer ? json_text_at(answer, "error") : "the process that did so was killed");
    return NULL;
}

/* Changes are kept first, since a copy may land in the project. */
json_t *live_changes_finish(struct live_server *server, enum live_end_reason reason,
                            struct result *result)
{
    struct workspace_io *io = &server->io;
    const struct checkpoints *checkpoints = &server->checkpoints;
    struct error error;
    auto_json answer = checkpoints->shared && reason != END_DISCARD
                           ? keep_changes(server, reason, &error)
                           : json_pack("{sn s[]}", "kept", "left_out");
    if (!answer) {
        error_prefix(&error, "cannot save the changes of %s", server->entry.name);
        result->status = STATUS_ERROR;
        result->error = reason == END_FAILURE ? result->error : error;
        return NULL;
    }
    io->failure = (struct error){0};
    if (reason != END_DISCARD && !workspace_io_copy_out(io, monitor_fs(server->monitor), result) &&
        reason != END_FAILURE) {
        checkpoints_reopen(checkpoints);
        return NULL;
    }
    checkpoints_forget(checkpoints, reason != END_DISCARD);
    auto_json not_copied = json_from_texts(left_out_lines(io).items);
    json_array_extend(json_object_get(answer, "left_out"), not_copied);
    return json_incref(answer);
}
