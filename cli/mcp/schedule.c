/* Decides when each call runs, and gives it a sandbox. */
#include "backends/api/pool.h"
#include "backends/api/vm.h"
#include "backends/base/fd.h"
#include "cli/config/options.h"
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
    if (server->options->live || !backend->pool || policy->seccomp_allow.count > 0 ||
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
                              .tool = tool_find(server->options->live, call->tool),
                              .arguments = call->arguments,
                              .policy = &server->request->policy,
                              .has_default_timeout =
                                  settings_is_default(&server->request->settings, KEY_TIMEOUT),
                              .key = server->key};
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
    for_each (option, &server->options->words)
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

/* A ceiling may require a token of each caller, and a --ceiling may have the key for it. */
static void present_token(const struct server *server, struct arena *arena, struct strings *argv)
{
    struct options options;
    if (!options_parse(&options, arena, (char **)server->options->words.items,
                       &(struct error){0}) ||
        !options.token)
        return;
    vector_push(arena, argv, text_format(arena, "--token=%s", options.token));
    for_each (ceiling, &options.ceilings)
        vector_push(arena, argv, text_format(arena, "--ceiling=%s", *ceiling));
}

static bool start_in_live_sandbox(struct server *server, struct call *call, struct error *error)
{
    struct strings argv = {0};
    const char *const words[] = {"bx", call->job->subcommand, server->live.name};
    for_each_in (word, words)
        vector_push(&call->arena, &argv, *word);
    present_token(server, &call->arena, &argv);
    return start_child(call, &argv, error);
}

/* Some clients show the model only the structured result, and some only the text. */
static void add_notice(struct reply *reply, const char *kind, const char *what)
{
    reply_add_text(reply, what);
    if (reply->result && !json_is_array(json_object_get(reply->result, "notices")))
        json_object_set_new(reply->result, "notices", json_array());
    json_array_append_new(json_object_get(reply->result, "notices"),
                          json_pack("{ss ss sn}", "kind", kind, "what", what, "hint"));
}

static void tell_of_sandbox(struct mcp_live *live, struct call *call)
{
    if (live->lost_workspace)
        add_notice(&call->job->reply, "no_workspace", NO_WORKSPACE);
    if (!live->replaced || live->state != SANDBOX_READY)
        return;
    add_notice(
        &call->job->reply, "new_sandbox",
        text_format(&call->arena,
                    "This call ran in a new sandbox, since %s. Processes, the shell's state, "
                    "Python's variables, /tmp and the home directory are gone. The project "
                    "has the changes that were kept.",
                    live->replaced));
    live->replaced = NULL;
}

void schedule_continue(struct server *server, struct call *call)
{
    struct job *job = call->job;
    struct error error;
    job->step++;
    if (!call->cancelled && !job->tool->finish(job)) {
        if (!start_in_live_sandbox(server, call, &error))
            refuse(server, call, &error);
        return;
    }
    if (server->options->live && !call->cancelled)
        tell_of_sandbox(&server->live, call);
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

/* Returns CALL_GO if the call has been started. */
static enum call_verdict try_call(struct server *server, struct call *call, struct error *error)
{
    struct session *session = &server->session;
    size_t running = count_running(session);
    if (!call->stateless)
        session_refresh_roots(session);
    if (running == MOST_RUNNING || (!call->stateless && session->roots_state == ROOTS_ASKED))
        return CALL_WAIT;
    if (!call->stateless && session->roots_state == ROOTS_FAILED) {
        session->roots_state = ROOTS_STALE;
        error_set(error, "the client has not said what its roots are, so nothing was run");
        return CALL_REFUSE;
    }
    const json_t *roots = call->stateless ? call->roots : session->roots;
    if (!server->options->live)
        return start_in_new_sandbox(server, call, roots, error) ? CALL_GO : CALL_REFUSE;
    enum call_verdict answer = mcp_live_acquire(&server->live, roots, running > 0, error);
    return answer != CALL_GO || start_in_live_sandbox(server, call, error) ? answer : CALL_REFUSE;
}

/* A process in the background must not keep the files that new roots have taken away, so the
 * sandbox does not wait for the next call to learn of them. */
static void follow_roots(struct server *server)
{
    struct session *session = &server->session;
    if (!session->has_roots || session->calls || server->ended ||
        server->live.state != SANDBOX_READY)
        return;
    session_refresh_roots(session);
    if (session->roots_state == ROOTS_KNOWN)
        mcp_live_check_roots(&server->live, session->roots);
}

void schedule_calls(struct server *server)
{
    struct session *session = &server->session;
    /* Later calls do not overtake one that waits for its sandbox, or it might wait for ever. */
    bool blocked = false;
    for (struct call *call = session->calls, *next; call; call = next) {
        struct error error;
        next = call->next;
        if (call->running && call->cancelled) {
            child_terminate(&call->job->child);
        } else if (call->cancelled) {
            session_finish(session, call, call->job ? &call->job->reply : &(struct reply){0});
        } else if (!call->job && !begin_job(server, call, &error)) {
            refuse(server, call, &error);
        } else if (!call->running && !blocked && !must_queue(session, call)) {
            enum call_verdict answer = try_call(server, call, &error);
            blocked = answer == CALL_WAIT;
            if (answer == CALL_REFUSE)
                refuse(server, call, &error);
        }
    }
    /* The call that a failed start was for has been cancelled. */
    if (!session->calls && server->live.state == SANDBOX_FAILED)
        server->live.state = SANDBOX_NONE;
    follow_roots(server);
}
