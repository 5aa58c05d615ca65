/* bx start: passes the gate, and forks the monitor of a live sandbox. */
#include "backends/api/planner.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/commands/live_server.h"
#include "cli/commands/outcome.h"
#include "cli/commands/review.h"
#include "cli/gate/exec.h"
#include "cli/gate/records.h"
#include "cli/gate/resultfile.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx start [OPTION...]\n\n"
    "Starts a sandbox that lasts, and prints its name. Run commands in it with bx exec.\n\n"
    "      --name NAME                its name; bx makes one up otherwise\n"
    "      --idle TIME                end it after this long with no command running (30m)\n"
    "      --ttl TIME                 end it after this long in any case (24h)\n"
    "      --parent PID               end it when that process ends\n\n"
    "It also takes the options of bx run; --timeout is for each command. See bx-start(1).\n";

struct start {
    struct options options;
    const char *name, *parent;
    const struct policy *policy; /* NULL until it is known to be valid */
    struct gate gate;
    struct live_server server;
    int result_file;
};

static bool parse(struct start *start, const struct invocation *invocation, struct error *error)
{
    static const struct flag limits[] = {{"idle", 0, "TIME", FLAG_KEY, KEY_IDLE},
                                         {"ttl", 0, "TIME", FLAG_KEY, KEY_TTL}};
    const char *values[COUNT_OF(limits)] = {0};
    const struct action_option own[] = {{"--name", true, &start->name},
                                        {"--parent", true, &start->parent},
                                        {"--idle", true, &values[0]},
                                        {"--ttl", true, &values[1]},
                                        {0}};
    struct options *options = &start->options;
    if (!actions_parse_options(invocation, own, options, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (values[i])
            vector_push(invocation->arena, &options->given, {&limits[i], values[i]});
    if (options->operands.count == 0 && !options->shell_text)
        return true;
    error_set(error, "bx start takes no command");
    return fail_advising(error, "name the sandbox with --name, and run commands with bx exec");
}

static bool watch_parent(struct start *start, struct error *error)
{
    uint64_t pid;
    if (!start->parent)
        return true;
    if (!units_parse_count(start->parent, &pid) || pid > INT_MAX)
        return fail(error, "--parent: '%.100s' is not a process id", start->parent);
    return (start->server.owner = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0)) >= 0 ||
           fail_errno(error, "--parent: cannot watch the process %s", start->parent);
}

static int report(const struct start *start, const struct result *result)
{
    const struct options *options = &start->options;
    const char *name = result->status == STATUS_EXITED ? start->server.entry.name : NULL;
    json_t *object = NULL;
    if (options->json || options->result_file) {
        object = json_result(start->gate.id, start->policy, result);
        json_add_workspace_io(object, &start->server.io);
        json_object_set_new(object, "sandbox", json_from_text(name));
    }
    int status = outcome_report(options, result, &start->server.io, object, start->result_file);
    return status == 0 && !options->json ? message_output(text_format(options->arena, "%s\n", name))
                                         : status;
}

/* Lets go of the caller's session, streams and directory. Whatever bx has opened itself is closed
 * on exec, and so the rest is inherited. */
static bool detach(void)
{
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    auto_dir descriptors = dir_open(AT_FDCWD, "/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = dir_next(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    return descriptors && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
           dup2(null, STDERR_FILENO) >= 0 && setsid() >= 0 && chdir("/") == 0;
}

/* Until the sandbox is ready, the monitor is part of the caller's job, and reports for it. A byte
 * on `ready` then lets the caller's own process exit. */
static int be_monitor(struct start *start, int ready, struct result *result)
{
    struct live_server *server = &start->server;
    if (!live_server_open(server, result))
        return report(start, result);
    result->status = STATUS_EXITED;
    struct pollfd caller = {ready, 0, 0};
    bool announced = poll(&caller, 1, 0) == 0 && report(start, result) == 0;
    fd_close(&start->result_file);
    if (!announced || !detach() || !fd_write_all(ready, "", 1)) {
        live_server_abandon(server, result);
        return EXIT_BX_ERROR;
    }
    close(ready);
    live_server_run(server, result);
    return 0;
}

static int await_monitor(pid_t monitor, int ready)
{
    int status;
    if (TEMP_FAILURE_RETRY(read(ready, &(char){0}, 1)) == 1)
        return 0;
    if (TEMP_FAILURE_RETRY(waitpid(monitor, &status, 0)) != monitor)
        return EXIT_BX_ERROR;
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    message_note("the sandbox was killed as it started");
    return EXIT_BX_ERROR;
}

static int fork_monitor(struct start *start, struct result *result)
{
    int ready[2];
    pid_t monitor =
        signal(SIGCHLD, SIG_DFL) != SIG_ERR && pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;
    if (monitor < 0) {
        error_set_errno(&result->error, "cannot start the sandbox's monitor");
        live_remove(&start->server.entry);
        return report(start, result);
    }
    close(ready[monitor > 0]);
    const int status = monitor == 0 ? be_monitor(start, ready[1], result) : 0;
    live_entry_close(&start->server.entry);
    return monitor == 0 ? status : await_monitor(monitor, ready[0]);
}

/* The name is taken before anybody is asked for approval, and before a token is spent. That
 * forgets a dead sandbox with the name, which --from may mean. */
static bool admit(struct start *start, struct result *result)
{
    struct gate *gate = &start->gate;
    struct live_entry *entry = &start->server.entry;
    if (!watch_parent(start, &result->error) || !gate_judge_start(gate, result) ||
        !review_resolve_from(gate->arena, &start->options.from, &result->error) ||
        !live_claim(entry, gate->arena, start->name, &result->error))
        return false;
    gate->sandbox = entry->name;
    if (gate_admit(gate, result))
        return true;
    live_remove(entry);
    return false;
}

int command_start(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR, .level = -1, .lap_began = clock_now()};
    struct result later = {0};
    struct start start = {.result_file = -1};
    struct options *options = &start.options;
    struct gate *gate = &start.gate;
    bool ready = parse(&start, invocation, &result.error);
    if (options->help)
        return message_output(usage);

    *gate = (struct gate){.arena = arena,
                          .id = text_unique_id(arena),
                          .subcommand = "start",
                          .sandbox = start.name,
                          .level = -1,
                          .rules.audit = AUDIT_ON};
    start.server = (struct live_server){
        .gate = gate,
        .options = options,
        .entry = LIVE_ENTRY_CLOSED,
        .owner = -1,
        .sandbox_options = {.id = gate->id, .launcher_argv = invocation->argv}};
    if (gate_load_policy(gate, options, ready ? &result : &later) && ready)
        start.policy = &gate->request.policy;
    ready = start.policy != NULL;
    plan_begin(&gate->request.plan, arena, start.policy);
    if (ready)
        gate_apply_live_defaults(gate);
    if (options->result_file)
        ready &= result_file_open(gate, options->result_file, &start.result_file,
                                  ready ? &result : &later);
    result_lap(&result, "policy");
    if (ready && admit(&start, &result))
        return fork_monitor(&start, &result);
    if ((result.status == STATUS_DENIED || !gate->knows_bounds) &&
        !record_refusal(gate, &result, &later.error))
        message_error(&later.error);
    live_entry_close(&start.server.entry);
    return report(&start, &result);
}
