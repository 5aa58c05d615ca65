/* The server's loop, and its children: one run at a time, and a pool. */
#include "backends/api/pool.h"
#include "backends/api/vm.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/mcp/mcp.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROOTS_TIMEOUT (10 * SECOND)
/* The time from SIGTERM to SIGKILL when a call is cancelled. */
#define KILL_DELAY (2 * SECOND)

enum { POOL_SIZE = 2, POOL_IDLE_MS = 30 * 60 * 1000 };

struct server {
    const struct gate *gate;
    const struct strings *options;
    struct session session;
    char *line; /* LARGEST_MESSAGE bytes */
    size_t length;
    bool skipping; /* the current line is too long, and is being dropped */
    bool ended;    /* standard input has ended */
    pid_t pool, run;
    int process, output; /* the run's pidfd, and where its result goes */
    const char *note;    /* text to send with the result, or NULL */
    int64_t kill_at, roots_deadline;
};

static void send_message(json_t *message)
{
    auto_arena arena = {0};
    const char *line = json_line(&arena, message);
    if (!fd_write_all(STDOUT_FILENO, line, strlen(line)))
        _exit(EXIT_BX_ERROR);
}

/* The child has no terminal on which to ask for approval, has none of the client's streams, and
 * gets SIGTERM when the server dies. */
static pid_t fork_child(int input, int output)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 &&
        (prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) < 0 || getppid() != parent || setsid() < 0 ||
         dup2(input, 0) < 0 || dup2(output, 1) < 0 || !fd_close_others(NULL, 0)))
        _exit(EXIT_BX_ERROR);
    return child;
}

static void ensure_pool(struct server *server)
{
    const struct policy *policy = &server->gate->request.policy;
    auto_arena arena = {0};
    const struct backend *backend = backend_for_policy(&arena, policy);
    if (!backend->pool || policy->seccomp_allow.count > 0 ||
        (server->pool > 0 && waitpid(server->pool, NULL, WNOHANG) == 0))
        return;
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if ((server->pool = fork_child(null, null)) == 0)
        _exit(!pool_serve(&arena,
                          &(struct pool_options){.backend = backend,
                                                 .policy = policy,
                                                 .size = POOL_SIZE,
                                                 .idle_ms = POOL_IDLE_MS,
                                                 .existing = EXISTING_KEEP},
                          &(struct error){0}));
}

/* Makes the run continue the latest kept run, which is looked up for each call as `bx diff` would
 * in that directory. So an apply or a discard between two calls takes effect. */
static bool continue_kept_run(const struct narrowed *narrowed, const char *session,
                              struct arena *arena, struct strings *argv, struct error *error)
{
    struct kept kept = {.directory = -1};
    bool found = false;
    auto_fd here = open(".", O_PATH | O_CLOEXEC);
    bool looked = here >= 0 && chdir(narrowed->workspace) == 0
                      ? kept_find(&kept, arena, LATEST, session, &found, error)
                      : fail_errno(error, "cannot enter %s", narrowed->workspace);
    if (here >= 0 && fchdir(here) < 0)
        _exit(EXIT_BX_ERROR);
    fd_close(&kept.directory);
    found = found && text_equal(kept.workspace, narrowed->workspace);
    vector_push(arena, argv, found ? text_format(arena, "--from=%s", kept.id) : "--keep");
    /* A run would lose the kept changes under a path that is covered from it. */
    for_each (change, &kept.changes)
        for_each (path, &narrowed->covered)
            if (found && text_after(change->path, *path) &&
                strchr("/", change->path[strlen(*path)]))
                return fail(error,
                            "%.300s has changes that are kept, and is now outside the client's "
                            "roots; the user must apply or discard them first",
                            *path);
    return looked;
}

static bool start_run(struct server *server, const json_t *arguments, struct error *error)
{
    auto_arena arena = {0};
    const struct resolved_policy *request = &server->gate->request;
    const json_t *text = json_object_get(arguments, "stdin");
    struct strings argv = text_split(&arena, "bx run --json", " ");
    for_each (option, server->options)
        vector_push(&arena, &argv, *option);
    struct narrowed narrowed;
    if (!roots_narrow(server->session.roots, request, &arena, &argv, &narrowed, error) ||
        (narrowed.workspace && tool_keeps(&request->policy) &&
         !continue_kept_run(&narrowed, request->policy.session, &arena, &argv, error)) ||
        !tool_read_call(arguments, &request->policy, &arena, &argv, error) ||
        !roots_check_module(arguments, request, &narrowed, &arena, error))
        return false;
    server->note =
        request->plan.workspace && !narrowed.workspace
            ? "The project is outside the client's roots, so /work was empty, and nothing was kept."
            : NULL;
    auto_fd input = memfd_create("input", MFD_CLOEXEC);
    if (input < 0 || !fd_write_all(input, json_string_value(text), json_string_length(text)) ||
        lseek(input, 0, SEEK_SET) < 0 ||
        (server->output = memfd_create("result", MFD_CLOEXEC)) < 0 ||
        (server->run = fork_child(input, server->output)) < 0)
        return fail_errno(error, "cannot start the run");
    if (server->run == 0) {
        execv("/proc/self/exe", (char *const *)argv.items);
        dprintf(STDOUT_FILENO, "cannot start the run: %s", strerror(errno));
        _exit(EXIT_BX_ERROR);
    }
    if ((server->process = (int)syscall(SYS_pidfd_open, server->run, 0)) < 0)
        _exit(EXIT_BX_ERROR);
    return true;
}

static void start_next(struct server *server)
{
    struct error error;
    for (json_t *arguments; (arguments = session_next(&server->session)); json_decref(arguments)) {
        ensure_pool(server);
        if (start_run(server, arguments, &error))
            continue;
        fd_close(&server->output);
        session_finish(&server->session, NULL, error.message);
    }
}

static void finish_run(struct server *server)
{
    auto_arena arena = {0};
    size_t length = 0;
    waitpid(server->run, NULL, 0);
    const char *text = lseek(server->output, 0, SEEK_SET) < 0
                           ? NULL
                           : fd_read_all(&arena, server->output, SIZE_MAX / 4, &length);
    json_t *result = text ? json_loadb(text, length, JSON_ALLOW_NUL, NULL) : NULL;
    session_finish(&server->session, result,
                   result       ? server->note
                   : length > 0 ? text
                                : "the run was killed before it had a result");
    fd_close(&server->output);
    fd_close(&server->process);
    server->kill_at = NEVER;
}

static void read_input(struct server *server)
{
    ssize_t got =
        read(STDIN_FILENO, server->line + server->length, LARGEST_MESSAGE + 1 - server->length);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    /* The last line may lack its newline. */
    if ((server->ended = got <= 0))
        server->line[server->length] = '\n';
    char *start = server->line;
    char *unseen = start + server->length;
    const char *end = unseen + MAX(got, 1);
    for (char *newline; (newline = memchr(unseen, '\n', (size_t)(end - unseen)));
         start = unseen = newline + 1) {
        if (!server->skipping && start + strspn(start, " \t\r") < newline)
            session_receive(&server->session, start, (size_t)(newline - start));
        server->skipping = false;
    }
    server->length = (size_t)(end - start);
    if (start > server->line)
        memmove(server->line, start, server->length);
    if (server->length > LARGEST_MESSAGE && !server->skipping)
        session_refuse_oversized(&server->session);
    server->skipping |= server->length > LARGEST_MESSAGE;
    server->length = server->skipping ? 0 : server->length;
}

static void check_deadlines(struct server *server)
{
    struct session *session = &server->session;
    int64_t now = clock_now();
    if (session->running && session->cancelled &&
        (server->kill_at == NEVER || now >= server->kill_at)) {
        kill(server->run, server->kill_at == NEVER ? SIGTERM : SIGKILL);
        server->kill_at = now + KILL_DELAY;
    }
    server->roots_deadline = session->roots_state != ROOTS_ASKED ? NEVER
                             : server->ended                     ? now
                                             : MIN(server->roots_deadline, now + ROOTS_TIMEOUT);
    if (now >= server->roots_deadline)
        session->roots_state = ROOTS_FAILED;
}

bool server_run(const struct gate *gate, const struct strings *options, struct error *error)
{
    struct server server = {.gate = gate,
                            .options = options,
                            .line = arena_alloc(gate->arena, LARGEST_MESSAGE + 2),
                            .process = -1,
                            .output = -1,
                            .kill_at = NEVER,
                            .roots_deadline = NEVER};
    struct session *session = &server.session;
    bool polling = signal(SIGCHLD, SIG_DFL) != SIG_ERR;
    session_open(session, tool_describe(&gate->request, gate->request.plan.level), send_message);
    ensure_pool(&server);
    while (polling && (!server.ended || session->running || json_array_size(session->queue) > 0)) {
        struct pollfd waits[] = {{server.ended ? -1 : STDIN_FILENO, POLLIN, 0},
                                 {server.process, POLLIN, 0}};
        polling = poll(waits, COUNT_OF(waits),
                       clock_poll_timeout(MIN(server.kill_at, server.roots_deadline))) >= 0 ||
                  errno == EINTR;
        if (waits[0].revents)
            read_input(&server);
        if (waits[1].revents)
            finish_run(&server);
        check_deadlines(&server);
        start_next(&server);
        check_deadlines(&server);
    }
    if (!polling)
        error_set_errno(error, "cannot wait for the client");
    if (server.pool > 0 && kill(server.pool, SIGTERM) == 0)
        waitpid(server.pool, NULL, 0);
    session_close(session);
    return polling;
}
