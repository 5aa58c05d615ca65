/* bx pool start | status | stop. */
#include "backends/api/pool.h"
#include "backends/api/sandbox.h"
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/gate/gate.h"
#include "cli/report/json.h"
#include "cli/report/message.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx pool start [OPTION...] [--size N] [--idle TIME] [--foreground]\n"
    "       bx pool status [--json]\n"
    "       bx pool stop\n\n"
    "Keeps N (4) gVisor sandboxes booted for runs with the same options, until none has been "
    "asked\n"
    "for in TIME (30m, or none). See bx-pool(1).\n";

/* systemd's protocol for Type=notify. */
static void notify_manager(void *unused)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_fd end = path && *path && strlen(path) < sizeof address.sun_path
                      ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                      : -1;
    (void)unused;
    message_note("the pool is ready");
    if (end < 0)
        return;
    memcpy(address.sun_path + (*path == '@'), path + (*path == '@'), strlen(path) - (*path == '@'));
    sendto(end, "READY=1", strlen("READY=1"), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
}

static void notify_parent(void *link)
{
    fd_write_all(*(int *)link, &(struct error){0}, sizeof(struct error));
    fd_close(link);
}

static _Noreturn void serve_detached(struct arena *arena, struct pool_options wanted, int link)
{
    struct error error;
    int null = open("/dev/null", O_RDWR);
    wanted.on_ready = notify_parent;
    wanted.argument = &link;
    /* Holding none of the caller's descriptors, it keeps no reader waiting. */
    if (setsid() < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR || dup2(null, 0) < 0 ||
        dup2(null, 1) < 0 || dup2(null, 2) < 0 || !fd_close_others(&link, 1))
        error_set_errno(&error, "cannot detach the pool");
    else if (pool_serve(arena, &wanted, &error))
        _exit(0);
    fd_write_all(link, &error, sizeof error);
    _exit(EXIT_BX_ERROR);
}

static bool start_detached(struct arena *arena, const struct pool_options *wanted,
                           struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot start the pool");
    auto_fd reading = ends[0];
    pid_t child = fork();
    if (child == 0)
        serve_detached(arena, *wanted, ends[1]);
    close(ends[1]);
    if (child < 0 || read(reading, error, sizeof *error) != sizeof *error)
        return fail(error, "the pool ended before it was ready");
    return !*error->message;
}

static bool read_options(const struct invocation *invocation, struct gate *gate,
                         struct pool_options *wanted, const char **foreground,
                         struct result *result)
{
    struct error *error = &result->error;
    const char *size = "4";
    const char *idle = "30m";
    const struct action_option own[] = {
        {"--size", true, &size}, {"--idle", true, &idle}, {"--foreground", false, foreground}, {0}};
    struct options options;
    uint64_t count;
    if (!actions_parse_options(invocation, own, &options, error))
        return false;
    if (options.operands.count > 0 || options.shell_text || options.json || options.result_file)
        return fail(error, "`bx pool start` takes the options that set a policy, and no command");
    if (!units_parse_count(size, &count) || count - 1 >= LARGEST_POOL)
        return fail(error, "--size: '%.200s' is not a number from 1 to %d", size, LARGEST_POOL);
    if (!text_equal(idle, "none") && (!units_parse_duration(idle, &wanted->idle_ms) ||
                                      wanted->idle_ms - 1 >= keys[KEY_TIMEOUT].most))
        return fail(error, "--idle: '%.200s' is not a time such as 30m, or none", idle);
    /* Each run passes the gate itself. Here it only narrows the limits as it will narrow theirs. */
    if (!gate_preview_policy(gate, &options, result))
        return false;
    wanted->size = (unsigned)count;
    wanted->existing = *foreground ? EXISTING_REPLACE : EXISTING_RESIZE;
    wanted->policy = &gate->request.policy;
    if (wanted->policy->seccomp_allow.count > 0)
        return fail(error, "a run with security.seccomp_allow always starts cold");
    wanted->backend = backend_for_pool(wanted->policy->backend);
    return wanted->backend || fail(error, "a pool is for %s, and the backend is %s",
                                   backend_for_pool("auto")->name, wanted->policy->backend);
}

static int start(const struct invocation *invocation)
{
    struct gate gate = {.arena = invocation->arena};
    struct result result = {0};
    struct pool_options wanted = {.on_ready = notify_manager};
    const char *foreground = NULL;
    if (sandbox_may_start(&result.error) &&
        read_options(invocation, &gate, &wanted, &foreground, &result) &&
        (chdir("/") == 0 || fail_errno(&result.error, "cannot leave the current directory")) &&
        (foreground ? pool_serve : start_detached)(invocation->arena, &wanted, &result.error))
        return 0;
    return message_error(&result.error);
}

static json_t *json_of(struct arena *arena, const struct pool_state *state)
{
    return json_pack("{si si si si sI sI so so sb so}", "pid", state->pid, "size", state->size,
                     "ready", state->ready, "running", state->running, "served",
                     (json_int_t)state->served, "missed", (json_int_t)state->missed, "idle_timeout",
                     state->idle_ms ? json_real((double)state->idle_ms / 1000) : json_null(),
                     "shape", json_from_text(state->shape), "current",
                     text_equal(state->build, pool_build(arena)), "error",
                     json_from_text(*state->failure ? state->failure : NULL));
}

static int status(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    struct pool_states states;
    struct builder out = {.arena = arena};
    const char *json = NULL;
    const struct action_option options[] = {{"--json", false, &json}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !pool_survey(arena, false, &states, &error))
        return message_error(&error);
    json_t *pools = json_array();
    for_each (state, &states) {
        json_array_append_new(pools, json_of(arena, state));
        const char *line = text_format(
            arena, "%u of %u ready, %u running, %ju served, %ju missed; pid %d; %s%s%s%s",
            state->ready, state->size, state->running, (uintmax_t)state->served,
            (uintmax_t)state->missed, state->pid, state->shape,
            text_equal(state->build, pool_build(arena)) ? "" : "; of another bx, so not used",
            *state->failure ? "; cannot refill: " : "", state->failure);
        builder_format(&out, "%s\n", text_printable(arena, line));
    }
    const char *object = json_line(arena, json_pack("{si so}", "schema", 1, "pools", pools));
    return message_output(json           ? object
                          : states.count ? out.data
                                         : "no pool is running\n")
               ? EXIT_BX_ERROR
               : states.count == 0;
}

static int stop(const struct invocation *invocation)
{
    struct error error;
    struct pool_states states;
    return actions_parse(invocation, &(struct action_syntax){0}, &error) &&
                   pool_survey(invocation->arena, true, &states, &error)
               ? 0
               : message_error(&error);
}

int command_pool(const struct invocation *invocation)
{
    static const struct action actions[] = {
        {"start", start}, {"status", status}, {"stop", stop}, {0}};
    return actions_run(invocation, actions, usage);
}
