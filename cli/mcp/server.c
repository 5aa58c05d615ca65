/* The server's loop: it waits for the client, for its children and for the clock. */
#include "cli/mcp/server.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROOTS_TIMEOUT (10 * SECOND)
#define PROGRESS_INTERVAL SECOND

static void send_message(json_t *message)
{
    auto_arena arena = {0};
    const char *line = json_line(&arena, message);
    if (!fd_write_all(STDOUT_FILENO, line, strlen(line)))
        _exit(EXIT_BX_ERROR);
}

static void read_input(struct server *server)
{
    char buffer[64 << 10];
    ssize_t got = read(STDIN_FILENO, buffer, sizeof buffer);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    server->ended = got <= 0;
    /* The last line may lack its newline. */
    session_feed(&server->session, server->ended ? "\n" : buffer, (size_t)MAX(got, 1));
}

/* Returns when the next report is due. */
static int64_t report_progress(struct server *server)
{
    int64_t now = clock_now();
    int64_t next = NEVER;
    for (struct call *call = server->session.calls; call; call = call->next) {
        if (!call->progress_token)
            continue;
        if (call->progress_at != 0 && now >= call->progress_at)
            session_report_progress(&server->session, call,
                                    call->running ? "running"
                                    : server->live.state == SANDBOX_STARTING
                                        ? "starting the sandbox"
                                        : "waiting");
        if (now >= call->progress_at)
            call->progress_at = now + PROGRESS_INTERVAL;
        next = MIN(next, call->progress_at);
    }
    return next;
}

/* Returns when to give up on the client's answer. */
static int64_t roots_deadline(struct server *server)
{
    server->roots_deadline = server->session.roots_state != ROOTS_ASKED ? NEVER
                             : server->ended
                                 ? 0
                                 : MIN(server->roots_deadline, clock_now() + ROOTS_TIMEOUT);
    return server->roots_deadline;
}

/* Waits for the next events, and handles them. */
static bool turn(struct server *server)
{
    struct pollfd waits[1 + (1 + MOST_RUNNING) * CHILD_WAITS] = {
        {server->ended ? -1 : STDIN_FILENO, POLLIN, 0}};
    struct call *running[MOST_RUNNING];
    struct pollfd *const of_calls = waits + 1 + CHILD_WAITS;
    size_t count = 0;
    int64_t deadline = report_progress(server);
    int64_t roots_due = roots_deadline(server);
    child_watch(&server->live.child, waits + 1, &deadline);
    for (struct call *call = server->session.calls; call; call = call->next)
        if (call->running) {
            child_watch(&call->job->child, of_calls + count * CHILD_WAITS, &deadline);
            running[count++] = call;
        }
    if (poll(waits, 1 + (1 + count) * CHILD_WAITS, clock_poll_timeout(MIN(deadline, roots_due))) <
        0)
        return errno == EINTR;
    if (waits[0].revents)
        read_input(server);
    mcp_live_poll(&server->live, waits + 1);
    for (size_t i = 0; i < count; i++)
        if (child_poll(&running[i]->job->child, of_calls + i * CHILD_WAITS))
            schedule_continue(server, running[i]);
    if (clock_now() >= roots_deadline(server))
        server->session.roots_state = ROOTS_FAILED;
    schedule_calls(server);
    return true;
}

bool server_run(const struct gate *gate, const struct server_options *options, struct error *error)
{
    struct server server = {.request = &gate->request,
                            .options = options,
                            .key = text_unique_id(gate->arena),
                            .live = {.request = &gate->request, .options = options},
                            .roots_deadline = NEVER};
    bool polling = signal(SIGCHLD, SIG_DFL) != SIG_ERR;
    session_open(&server.session, arena_alloc(gate->arena, LARGEST_MESSAGE),
                 tools_describe(options->live, server.request), send_message);
    schedule_ensure_pool(&server);
    while (polling && (!server.ended || server.session.calls || !mcp_live_close(&server.live)))
        polling = turn(&server);
    if (!polling)
        error_set_errno(error, "cannot wait for the client");
    if (server.pool > 0 && kill(server.pool, SIGTERM) == 0)
        waitpid(server.pool, NULL, 0);
    session_close(&server.session);
    arena_free(&server.live.arena);
    return polling;
}
