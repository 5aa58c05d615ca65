/* Decides when each call runs, and gives it a sandbox. */
#include "backends/api/pool.h"
#include "backends/api/vm.h"
#include "backends/base/fd.h"
#include "cli/mcp/server.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_WORKSPACE                                                                               \
    "The project is outside the client's roots, so /work was empty, and nothing was kept."

enum { POOL_SIZE = 2, POOL_IDLE_MS = 30 * 60 * 1000 };

void schedule_ensure_pool(struct server *server)
{
    const struct policy *policy = &server->request->policy;
    auto_arena arena = {0};
    const struct backend *backend = backend_for_policy(&arena, policy);
    if (!backend->pool || policy->seccomp_allow.count > 0 ||
        (server->pool > 0 && waitpid(server->pool, NULL, WNOHANG) == 0))
        return;
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if ((server->pool = child_fork(null, null, STDERR_FILENO)) == 0)
        _exit(!pool_serve(&arena,
                          &(struct pool_options){.backend = backend,
                                                 .policy = policy,
                                                 .size = POOL_SIZE,
                                                 .idle_ms = POOL_IDLE_MS,
                                                 .existing = EXISTING_KEEP},
                          &(struct error){0}));
}

static void refuse(struct server *server, struct call *call, const struct error *error)
{
    reply_add_error(&call->job->reply, error);
    session_finish(&server->session, call, &call->job->reply);
}

static bool begin_job(const struct server *server, struct call *call, struct error *error)
{
    call->job = arena_alloc(&call->arena, sizeof *call->job);
    *call->job = (struct job){.arena = &call->arena,
                              .tool = tool_find(call->tool),
                              .arguments = call->arguments,
                              .policy = &server->request->policy};
    return call->job->tool->begin(call->job, error);
}

/* Completes `argv` with the tool's words, and runs it. */
static bool start_child(struct call *call, struct strings *argv, struct error *error)
{
    struct job *job = call->job;
    for_each (word, &job->words)
        vector_push(job->arena, argv, *word);
    job->child.trace_parent = call->trace_parent;
    return call->running = child_start(&job->child, argv, error);
}

static bool start_in_new_sandbox(struct server *server, struct call *call, const json_t *roots,
                                 struct error *error)
{
    const struct resolved_policy *request = server->request;
    struct arena *arena = &call->arena;
    struct strings argv = text_split(arena, "bx run", " ");
    struct narrowed narrowed;
    schedule_ensure_pool(server);
    for_each (option, server->options)
        vector_push(arena, &argv, *option);
    if (!roots_narrow(roots, request, arena, &argv, &narrowed, error) ||
        !continue_kept_run(&narrowed, &request->policy, arena, &argv, error) ||
        !roots_check_module(call->arguments, request, &narrowed, arena, error) ||
        !start_child(call, &argv, error))
        return false;
    if (request->plan.workspace && !narrowed.workspace)
        reply_add_text(&call->job->reply, NO_WORKSPACE);
    return true;
}

void schedule_continue(struct server *server, struct call *call)
{
    struct job *job = call->job;
    if (!call->cancelled)
        job->tool->finish(job);
    session_finish(&server->session, call, &job->reply);
}

static bool must_queue(const struct session *session, const struct call *call)
{
    const char *queue = call->job->queue;
    for (const struct call *other = session->calls; queue && other != call; other = other->next)
        if (other->job->queue && text_equal(other->job->queue, queue))
            return true;
    return false;
}

static size_t count_running(const struct session *session)
{
    size_t count = 0;
    for (const struct call *call = session->calls; call; call = call->next)
        count += call->running;
    return count;
}

/* Returns false if the call can never run. */
static bool try_call(struct server *server, struct call *call, struct error *error)
{
    struct session *session = &server->session;
    size_t running = count_running(session);
    if (!call->stateless)
        session_refresh_roots(session);
    if (running == MOST_RUNNING || (!call->stateless && session->roots_state == ROOTS_ASKED))
        return true;
    if (!call->stateless && session->roots_state == ROOTS_FAILED) {
        session->roots_state = ROOTS_STALE;
        error_set(error, "the client has not said what its roots are, so nothing was run");
        return false;
    }
    const json_t *roots = call->stateless ? call->roots : session->roots;
    return start_in_new_sandbox(server, call, roots, error);
}

void schedule_calls(struct server *server)
{
    struct session *session = &server->session;

    for (struct call *call = session->calls, *next; call; call = next) {
        struct error error;
        next = call->next;
        if (call->running && call->cancelled) {
            child_terminate(&call->job->child);
        } else if (call->cancelled) {
            session_finish(session, call, call->job ? &call->job->reply : &(struct reply){0});
        } else if (!call->job && !begin_job(server, call, &error)) {
            refuse(server, call, &error);
        } else if (!call->running && !must_queue(session, call) &&
                   !try_call(server, call, &error)) {
            refuse(server, call, &error);
        }
    }
}
