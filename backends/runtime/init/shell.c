/* The lasting shell, which reads its commands from a socket of init's.
 *
 * A shell cannot be sent descriptors. So each call is a process of its own that holds the caller's
 * streams, and the shell opens them through /proc. The call writes its text to the socket, reads
 * the status from it, and exits with that. To init it is a command like any other. The shell takes
 * on the call's mark, so that a timeout ends what this call has started, and not what earlier ones
 * have. */
#include "backends/base/fd.h"
#include "backends/runtime/init/internal.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* A shell can name only the descriptors up to 9. */
enum { CALL_STREAMS = 6, CALL_SOCKET = 9 };

#define START_SHELL "command -v bash >/dev/null && exec bash -s; exec /bin/sh -s"
/* The kernel takes no variable of 128Ki or more. */
enum { LONGEST_PIECE = 64 << 10 };

static bool is_call(const struct served *served)
{
    return (served->order.number & EXEC_IN_SHELL) &&
           (served->state == SERVED_RUNNING || served->state == SERVED_ENDED);
}

static void start_shell(struct server *server, struct served *call)
{
    int *ends = server->shell_socket;
    int handles[HANDLE_COUNT];
    for_each_in (end, server->shell_socket)
        fd_close(end);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    channel_no_handles(handles);
    /* Init keeps both ends, so a call never sees the socket end, and waits for the shell's status.
     */
    handles[STDIN_FILENO] = fcntl(ends[1], F_DUPFD_CLOEXEC, 3);
    handles[HANDLE_DATA] = fcntl(call->handles[HANDLE_DATA], F_DUPFD_CLOEXEC, 3);
    const struct message order = {.type = ORDER_EXEC,
                                  .number = EXEC_THE_SHELL,
                                  .count = call->order.count,
                                  .streams = {STREAM_SHARED, STREAM_NULL, STREAM_NULL}};
    struct served *shell = served_add(server, &order, handles);
    served_start(server, shell);
    server->shell = shell->state == SERVED_RUNNING ? shell : NULL;
    call->new_shell = server->had_shell;
    server->had_shell = true;
}

bool shell_prepare(struct server *server, struct served *call)
{
    for (const struct served *other = server->commands; other; other = other->next)
        if (is_call(other))
            return false;
    /* It has been killed, and is about to be reaped. */
    if (server->shell && server->shell->interrupted)
        return false;
    if (!server->shell)
        start_shell(server, call);
    if (server->shell)
        call->handles[HANDLE_SHELL] = fcntl(server->shell_socket[0], F_DUPFD_CLOEXEC, 3);
    return true;
}

void shell_take_end(struct server *server)
{
    for (struct served *call = server->commands; call; call = call->next) {
        if (!is_call(call) || call->state != SERVED_RUNNING || call->kill_at != NEVER)
            continue;
        call->finished = server->shell->finished;
        call->order.number |= EXEC_SHELL_HAS_ENDED;
        kill(call->command, SIGKILL);
    }
    server->shell = NULL;
}

/* `command` keeps a function of the user's from standing in, and a mistake in the text from ending
 * the shell. The status goes to the shell's input, which is the socket, since a trap of the user's
 * may write to its output. */
static const char *call_text(const struct message *order, const char *text, struct arena *arena)
{
    struct builder line = {.arena = arena};
    builder_format(&line, "command ulimit -S -m %ju; command eval %s",
                   (uintmax_t)descendants_mark_in_kib(order->command),
                   text_shell_word(arena, text));
    for (int stream = 0; stream < 3; stream++)
        if (order->streams[stream] == STREAM_CLOSED)
            builder_format(&line, " %d>&-", stream);
        else
            builder_format(&line, " %d%s/proc/%d/fd/%d", stream, stream ? ">>" : "<", getpid(),
                           CALL_STREAMS + stream);
    builder_format(&line, "; command echo \"$?\" >&0\n");
    return line.data;
}

/* Returns the call's own script. The line is in variables, since among the arguments `pkill -f`
 * would match it. */
static const char *call_script(const char *line, struct process *process, struct arena *arena)
{
    struct builder script = {.arena = arena};
    builder_format(&script, "printf %%s");
    for (int piece = 0; *line; piece++, line += strnlen(line, LONGEST_PIECE)) {
        environment_assign(arena, &process->environment,
                           text_format(arena, "BX_CALL%d=%.*s", piece, LONGEST_PIECE, line));
        builder_format(&script, " \"$BX_CALL%d\"", piece);
    }
    builder_format(&script, " >&9 && read -r status <&9 && exit \"$status\"");
    return script.data;
}

bool shell_set_up(const struct message *order, int *handles, struct process *process,
                  struct arena *arena, struct error *error)
{
    const char *text = process->argv.items[0];
    const bool is_shell = order->number & EXEC_THE_SHELL;
    process->argv = text_split(arena, "/bin/sh -c", " ");
    const char *script =
        is_shell ? START_SHELL : call_script(call_text(order, text, arena), process, arena);
    vector_push(arena, &process->argv, script);
    if (is_shell)
        return true;
    /* The call's own shell redirects 0 and 1 for a while, so the streams get other numbers too. */
    for (int stream = 0; stream < 3; stream++)
        if (order->streams[stream] != STREAM_CLOSED && dup2(stream, CALL_STREAMS + stream) < 0)
            return fail_errno(error, "cannot pass the streams to the lasting shell");
    return dup2(handles[HANDLE_SHELL], CALL_SOCKET) >= 0 ||
           fail(error, "cannot start the lasting shell");
}
