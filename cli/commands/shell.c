/* bx shell: bx start, an interactive shell, bx stop, and then the review. Each of those is a child
 * that runs the subcommand, so it passes the gate and is logged as if the user had typed it. */
#include "backends/base/fd.h"

#include "cli/commands/actions.h"
#include "cli/config/options.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx shell [OPTION...]\n\n"
    "Opens a shell in a new sandbox. When it exits, bx offers to show, apply, keep or discard "
    "what\n"
    "it has changed in the project. It takes the options of bx start. See bx-start(1).\n";

enum { LONGEST_OUTPUT = 1 << 20, LONGEST_REPLY = 256 };

enum streams {
    STREAMS_SHARED,
    STREAMS_INTERACTIVE, /* shared, and the child decides what Ctrl-Z does */
    STREAMS_CAPTURED,
    STREAMS_NONE
};

struct shell {
    struct arena *arena;

    const char *name, *id;

    const char *output; /* of the last child, if that was captured */
};

static _Noreturn void be_child(const char *const *argv, enum streams streams, int output,
                               const sigset_t *mask)
{
    auto_fd null = streams == STREAMS_NONE ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    for (int stream = 0; null >= 0 && stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    if (streams == STREAMS_CAPTURED)
        dup2(output, STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execv("/proc/self/exe", (char *const *)argv);
    _exit(EXIT_BX_ERROR);
}

/* With SIGTSTP blocked. Returns once this process has been continued. */
static void stop_with(pid_t child)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    if (raise(SIGTSTP) == 0 && sigprocmask(SIG_UNBLOCK, &stop, NULL) == 0)
        sigprocmask(SIG_BLOCK, &stop, NULL);
    kill(child, SIGCONT);
}

/* The caller's shell watches only this process, so it must stop when the child suspends itself. */
static bool await_child(pid_t child, bool follow_stops, int *status)
{
    while (TEMP_FAILURE_RETRY(waitpid(child, status, follow_stops ? WUNTRACED : 0)) == child) {
        if (!WIFSTOPPED(*status))
            return true;
        if (WSTOPSIG(*status) == SIGTSTP)
            stop_with(child);
    }
    return false;
}

/* Ctrl-C is for the child alone. Returns its exit status. */
static int run_bx(struct shell *shell, const char *const *argv, enum streams streams)
{
    const struct timespec at_once = {0};
    sigset_t typed;
    sigset_t before;
    int ends[2] = {-1, -1};
    int status = 0;
    sigemptyset(&typed);
    sigaddset(&typed, SIGINT);
    sigaddset(&typed, SIGQUIT);
    if (streams == STREAMS_INTERACTIVE)
        sigaddset(&typed, SIGTSTP);
    sigprocmask(SIG_BLOCK, &typed, &before);
    pid_t child = streams != STREAMS_CAPTURED || pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        be_child(argv, streams, ends[1], &before);
    fd_close(&ends[1]);
    shell->output = ends[0] < 0 ? NULL : fd_read_all(shell->arena, ends[0], LONGEST_OUTPUT, NULL);
    fd_close(&ends[0]);
    bool ended = child > 0 && await_child(child, streams == STREAMS_INTERACTIVE, &status);
    struct error error;
    error_set_errno(&error, "cannot run bx %s", argv[1]);
    while (sigtimedwait(&typed, NULL, &at_once) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return !ended              ? message_error(&error)
           : WIFEXITED(status) ? WEXITSTATUS(status)
                               : 128 + WTERMSIG(status);
}

#define RUN_BX(shell, streams, ...)                                                                \
    run_bx(shell, (const char *const[]){"bx", __VA_ARGS__, NULL}, streams)

static bool check_options(const struct invocation *invocation, bool *help, struct error *error)
{
    const char *parent = NULL;
    const char *other = NULL;
    const struct action_option own[] = {{"--name", true, &other},
                                        {"--parent", true, &parent},
                                        {"--idle", true, &other},
                                        {"--ttl", true, &other},
                                        {0}};
    struct options options;
    bool parsed = actions_parse_options(invocation, own, &options, error) != NULL;
    *help = options.help;
    if (!parsed)
        return false;

    if (options.operands.count > 0 || options.shell_text) {
        error_set(error, "bx shell takes no command");
        return fail_advising(error, "for one command, use bx run --keep");
    }
    const char *refused = parent                ? "parent"
                          : options.json        ? "json"
                          : options.result_file ? "result"
                                                : NULL;
    return !refused || fail(error, "--%s is for bx start, and not for bx shell", refused);
}

/* If this process is killed or its terminal is closed, the sandbox ends and keeps its changes. */
static int start(struct shell *shell, const struct invocation *invocation)
{
    struct strings argv = {0};
    const char *const own[] = {"bx",   "start",    "--timeout",
                               "none", "--parent", text_format(shell->arena, "%d", getpid())};
    for_each_in (word, own)
        vector_push(shell->arena, &argv, *word);
    for (char **word = invocation->arguments; *word; word++)
        vector_push(shell->arena, &argv, *word);
    int status = run_bx(shell, argv.items, STREAMS_CAPTURED);
    if (status != 0 || !shell->output)
        return status ? status : EXIT_BX_ERROR;
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    struct error error;
    shell->name = text_trim(shell->arena, shell->output, strlen(shell->output));
    if (!live_find(&entry, shell->arena, shell->name, &error))
        return message_error(&error);
    shell->id = text_format(shell->arena, "%s", json_text_at(entry.record, "id"));
    return 0;
}

static const char *choose_shell(struct shell *shell)
{
    const char *const choices[] = {getenv("SHELL"), "bash"};
    for_each_in (choice, choices)
        if (*choice && **choice &&
            RUN_BX(shell, STREAMS_NONE, "exec", shell->name, "--", *choice, "-c", "exit 0") == 0)
            return *choice;
    return "/bin/sh";
}

static bool is_kept(const struct shell *shell)
{
    struct kept kept;
    bool found = false;
    kept_open(&kept, shell->arena, shell->id, NULL, &found, &(struct error){0});
    fd_close(&kept.directory);
    return found;
}

/* What was typed ahead was meant for the shell, and must not apply or discard anything. */
static const char *ask(struct shell *shell)
{
    static const char question[] = "bx: [v]iew, [a]pply, [k]eep or [d]iscard the changes? [k] ";
    char reply[LONGEST_REPLY];
    tcflush(STDIN_FILENO, TCIFLUSH);
    ssize_t got = fd_write_all(STDERR_FILENO, question, strlen(question))
                      ? read(STDIN_FILENO, reply, sizeof reply)
                      : -1;
    if (got <= 0)
        fd_write_all(STDERR_FILENO, "\n", 1);
    return text_trim(shell->arena, reply, got > 0 ? (size_t)got : 0);
}

static void review(struct shell *shell)
{
    while (is_kept(shell)) {
        const char *reply = ask(shell);
        if (text_in_list(reply, "v V view", ' ')) {
            RUN_BX(shell, STREAMS_SHARED, "diff", shell->id);
        } else if (text_in_list(reply, "a A apply", ' ')) {
            RUN_BX(shell, STREAMS_SHARED, "apply", shell->id);
        } else if (text_in_list(reply, "d D discard", ' ')) {
            RUN_BX(shell, STREAMS_SHARED, "discard", shell->id);
        } else if (!*reply || text_in_list(reply, "k K keep", ' ')) {
            message_note(text_format(shell->arena, "the changes stay kept as %s", shell->id));
            return;
        }
    }
}

/* It may have ended already, by --ttl or by `bx stop`, and another may have its name. */
static bool stop(struct shell *shell)
{
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    return !live_find(&entry, shell->arena, shell->name, &(struct error){0}) ||
           !text_equal(json_text_at(entry.record, "id"), shell->id) ||
           RUN_BX(shell, STREAMS_SHARED, "stop", shell->name) == 0;
}

int command_shell(const struct invocation *invocation)
{
    struct shell shell = {invocation->arena};
    struct error error;
    bool help = false;
    bool valid = check_options(invocation, &help, &error);
    if (help)
        return message_output(usage);
    if (!valid)
        return message_error(&error);
    signal(SIGCHLD, SIG_DFL);
    int status = start(&shell, invocation);
    if (status != 0)
        return status;
    const char *program = choose_shell(&shell);
    status = RUN_BX(&shell, STREAMS_INTERACTIVE, "exec", shell.name, "--", program);
    if (!stop(&shell) && status == 0)
        status = EXIT_BX_ERROR;
    if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO))
        review(&shell);
    return status;
}
