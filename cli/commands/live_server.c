#include "cli/commands/live_server.h"

#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/version.h"
#include "cli/commands/cp.h"
#include "cli/gate/exec.h"
#include "cli/gate/records.h"
#include "cli/report/changes.h"
#include "cli/store/images/images.h"

#include <sys/param.h>
#include <time.h>
#include <unistd.h>

static json_t *status_of(const struct live_view *view)
{
    return json_pack("{sI sI sI sI sI}", "commands", (json_int_t)view->commands, "running",
                     (json_int_t)view->running, "idle_seconds", (json_int_t)view->idle_us / 1000000,
                     "memory_bytes", (json_int_t)view->memory_bytes, "disk_bytes",
                     (json_int_t)view->disk_bytes);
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
        live_send_answer(client, gate_describe(((struct live_server *)hooks)->gate, request));
        return;
    }
    if (text_equal(request, LIVE_STATUS)) {
        live_send_answer(client, status_of(view));
        return;
    }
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
        json_object_update_new(record,
                               json_pack("{ss so so so}", "backend", result->backend, "workspace",
                                         json_from_text(result->workspace), "workspace_mode",
                                         json_from_text(result->workspace_mode), "gate",
                                         gate_export(server->gate)));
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
           publish(server, result, error);
}

/* The changes are saved as the sandbox is destroyed. */
static void destroy(struct live_server *server, struct result *result)
{
    if (server->sandbox)
        sandbox_destroy(server->sandbox, result);
    workspace_io_close(&server->io);
    fd_close(&server->image);
    result->level = MAX(result->level, server->gate->level);
    gate_withhold_outcome(server->gate, result);
    record_end(server->gate, result, &(struct error){0});
}

void live_server_abandon(struct live_server *server, struct result *result)
{
    server->io.discards = true;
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

static json_t *stop_answer(const struct live_server *server, const struct result *result)
{
    const struct workspace_io *io = &server->io;
    if (result->status == STATUS_ERROR)
        return live_failure_answer(&result->error);
    return json_pack("{so}", "kept", io->has_kept ? json_of_kept(&io->step.kept) : json_null());
}

void live_server_run(struct live_server *server, struct result *result)
{
    struct live_end end = monitor_run(server->monitor);
    auto_fd client = end.client;
    *result = (struct result){.status = end.reason == END_FAILURE ? STATUS_ERROR : STATUS_EXITED,
                              .error = end.error,
                              .backend = result->backend};
    server->io.discards = end.reason == END_DISCARD;
    destroy(server, result);
    /* The record stays, so that whoever comes next is told what has happened. */
    if (end.reason == END_FAILURE) {
        json_object_set_new(server->entry.record, "error", json_from_text(end.error.message));
        live_publish(&server->entry, &(struct error){0});
    } else {
        live_remove(&server->entry);
    }
    live_entry_close(&server->entry);
    if (client >= 0)
        live_send_answer(client, stop_answer(server, result));
    monitor_close(server->monitor);
}
