#include "cli/commands/live_server.h"

#include "backends/api/planner.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/version.h"
#include "cli/commands/cp.h"
#include "cli/gate/exec.h"
#include "cli/gate/records.h"

#include "cli/store/images/images.h"

#include <sys/param.h>
#include <time.h>
#include <unistd.h>

/* How long a sandbox that could not save its changes waits before it tries to end again. */
#define FIRST_RETRY (2 * SECOND)
#define LONGEST_RETRY (60 * SECOND)

static json_t *status_of(const struct live_view *view)
{
    return json_pack("{sI sI sI sI sI}", "commands", (json_int_t)view->commands, "running",
                     (json_int_t)view->running, "idle_seconds", (json_int_t)view->idle_us / 1000000,
                     "memory_bytes", (json_int_t)view->memory_bytes, "disk_bytes",
                     (json_int_t)view->disk_bytes);
}

/* A sandbox that cannot save its changes outlasts its ttl, which a ceiling or a token may have set.
 * Every command and copy in such a sandbox begins with this request. */
static json_t *describe_gate(const struct live_server *server, const char *request)
{
    const uint64_t ttl_ms = server->gate->request.policy.ttl_ms;
    struct error error;
    if (!gate_is_bounded(server->gate) || ttl_ms == NO_LIMIT ||
        (uint64_t)(clock_now() - server->began) / MILLISECOND < ttl_ms)
        return gate_describe(server->gate, request);
    error_set(&error, "the sandbox %s has reached its ttl", server->entry.name);
    error_advise(&error, "it stays only until its changes are saved; `bx stop %s` tries that again",
                 server->entry.name);
    return live_failure_answer(&error);
}

static void answer(struct live_hooks *hooks, const struct live_view *view, const char *request,
                   int client)
{
    struct error error;
    if (text_equal(request, LIVE_COPY)) {
        copy_answer(hooks, view, client);
        return;
    }
    if (text_in_list(request, GATE_REQUEST " " GATE_PATHS_REQUEST, ' ')) {
        live_send_answer(client, describe_gate((struct live_server *)hooks, request));
        return;
    }
    if (text_equal(request, LIVE_STATUS)) {
        json_t *status = status_of(view);
        live_changes_add_status((struct live_server *)hooks, view, status);
        live_send_answer(client, status);
        return;
    }
    if (live_changes_answer((struct live_server *)hooks, view, request, client))
        return;
    error_set(&error, "this sandbox's bx does not know the request '%s'", request);
    live_send_answer(client, live_failure_answer(&error));
}

static void record_unattended_end(struct live_hooks *hooks, const char *id, const char *const *argv,
                                  const struct result *result)
{
    record_unattended(((struct live_server *)hooks)->gate, "exec", id, argv, result);
}

/* Until the record has a backend, the sandbox counts as starting. */
static bool publish(struct live_server *server, const struct result *result, struct error *error)
{
    const struct policy *policy = &server->gate->request.policy;
    json_t *record = server->entry.record;
    json_object_update_new(
        record, json_pack("{ss ss ss si sI so}", "id", server->gate->id, "version", BX_VERSION,
                          "build", version_build_id().text, "pid", getpid(), "started",
                          (json_int_t)time(NULL), "session", json_from_text(policy->session)));
    if (result)
        json_object_update_new(
            record,
            json_pack("{ss sb so so so}", "backend", result->backend, "keeps", policy->keep,
                      "workspace", json_from_text(result->workspace), "workspace_mode",
                      json_from_text(result->workspace_mode), "gate", gate_export(server->gate)));
    return live_publish(&server->entry, error);
}

static bool create(struct live_server *server, struct result *result)
{
    struct gate *gate = server->gate;
    struct policy *policy = &gate->request.policy;
    struct plan *plan = &gate->request.plan;
    struct error *error = &result->error;
    if (!publish(server, NULL, error) ||
        (policy->image && (server->image = image_open(gate->arena, policy, error)) < 0))
        return false;
    kept_sweep(gate->arena);
    result_lap(result, "gate");
    return workspace_io_open(&server->io, plan, &server->sandbox_options, server->options->from,
                             result) &&
           sandbox_may_start(error) && plan_complete(plan, false, result) &&
           (server->sandbox = sandbox_create(plan, &server->sandbox_options, result)) &&
           (server->listener = live_listen(&server->entry, error)) >= 0 &&
           (server->monitor = monitor_open(
                server->sandbox,
                &(struct monitor_options){server->listener, server->owner, &server->hooks},
                result)) &&
           live_changes_open(server, error) && publish(server, result, error);
}

static void destroy(struct live_server *server, struct result *result)
{
    if (server->sandbox)
        sandbox_destroy(server->sandbox, result);
    checkpoints_close(&server->checkpoints);
    workspace_io_close(&server->io);
    fd_close(&server->image);
    result->level = MAX(result->level, server->gate->level);
    gate_withhold_outcome(server->gate, result);
    record_end(server->gate, result, &(struct error){0});
}

void live_server_abandon(struct live_server *server, struct result *result)
{
    destroy(server, result);
    if (server->monitor)
        monitor_close(server->monitor);
    live_remove(&server->entry);
}

bool live_server_open(struct live_server *server, struct result *result)
{
    server->hooks = (struct live_hooks){.answer = answer, .ended = record_unattended_end};
    server->image = server->listener = -1;
    server->io = workspace_io_closed();
    if (!record_start(server->gate, &result->error)) {
        live_remove(&server->entry);
        return false;
    }
    if (create(server, result))
        return true;
    live_server_abandon(server, result);
    return false;
}

static void refuse_to_stop(const struct live_server *server, int client, struct result *result)
{
    gate_withhold_outcome(server->gate, result);
    error_advise(
        &result->error,
        "nothing is lost: the sandbox still has its files; put that right and run `bx stop "
        "%s` again, or pass --discard",
        server->entry.name);
    live_send_answer(client, live_failure_answer(&result->error));
}

/* Returns once the files are saved, or nobody wants them, or nothing more can be done. */
static struct live_end serve(struct live_server *server, json_t **answer, struct result *result)
{
    for (int64_t delay = FIRST_RETRY;; delay = MIN(2 * delay, LONGEST_RETRY)) {
        struct live_end end = monitor_run(server->monitor);
        *result =
            (struct result){.status = end.reason == END_FAILURE ? STATUS_ERROR : STATUS_EXITED,
                            .error = end.error,
                            .backend = result->backend};
        if ((*answer = live_changes_finish(server, end.reason, result)) ||
            end.reason == END_FAILURE)
            return end;
        if (end.client >= 0)
            refuse_to_stop(server, end.client, result);
        fd_close(&end.client);
        monitor_postpone_end(server->monitor, delay);
    }
}

void live_server_run(struct live_server *server, struct result *result)
{
    auto_json answer = NULL;
    server->began = clock_now();
    struct live_end end = serve(server, &answer, result);
    auto_fd client = end.client;
    destroy(server, result);
    /* The record stays, so that whoever comes next is told what has happened. */
    if (end.reason == END_FAILURE) {
        json_object_set_new(server->entry.record, "error", json_from_text(end.error.message));
        live_publish(&server->entry, &(struct error){0});
    } else {
        live_remove(&server->entry);
    }
    live_entry_close(&server->entry);
    answer = answer ? answer : json_object();
    if (result->status == STATUS_ERROR)
        json_object_update_new(answer, live_failure_answer(&result->error));
    if (client >= 0)
        live_send_answer(client, json_incref(answer));
    monitor_close(server->monitor);
}
