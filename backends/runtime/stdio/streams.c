/* Decides what each standard stream becomes, and drives the relays. */
#include "backends/runtime/stdio/streams.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

void streams_init(struct streams *streams, struct arena *arena)
{
    *streams = (struct streams){
        .inner = {-1, -1, -1},
        .input = {.arena = arena, .pipe = -1, .reopened = -1},
        .terminal = {.arena = arena,
                     .outer = -1,
                     .master = -1,
                     .slave = -1,
                     .restorer = -1,
                     .remote.channel = -1},
    };
    for_each_in (output, streams->outputs)
        *output = (struct output){.arena = arena, .pipe = -1, .writer.fd = -1};
}

static enum stream_kind classify(int stream, const struct command *command, struct stat *info)
{
    if (stream > 0 && !command->stream)
        return STREAM_PIPE;
    if (command->no_input)
        return STREAM_NULL;
    int flags = fcntl(stream, F_GETFL);
    if (flags < 0 || (flags & O_PATH) || fstat(stream, info) < 0)
        return STREAM_CLOSED;
    if (S_ISCHR(info->st_mode) && info->st_rdev == makedev(1, 3))
        return stream > 0 && command->capture ? STREAM_PIPE : STREAM_NULL;
    if ((flags & O_ACCMODE) == (stream ? O_RDONLY : O_WRONLY))
        return STREAM_CLOSED;
    return S_ISCHR(info->st_mode) && isatty(stream) ? STREAM_TERMINAL : STREAM_PIPE;
}

bool streams_check(const struct command *command, struct error *error)
{
    struct stat info;
    if (classify(STDIN_FILENO, command, &info) != STREAM_PIPE || !S_ISDIR(info.st_mode))
        return true;
    error_set(error, "standard input is a directory, which would open a way out of the sandbox");
    return fail_advising(error, "grant the directory with --ro instead");
}

bool streams_use_terminal(const struct command *command)
{
    struct stat info;
    for (int stream = 0; stream < 3; stream++)
        if (classify(stream, command, &info) == STREAM_TERMINAL)
            return true;
    return false;
}

const char *streams_input_path(const struct command *command, struct arena *arena)
{
    struct stat info;
    struct stat named;
    const char *path =
        classify(STDIN_FILENO, command, &info) == STREAM_PIPE ? input_path(&info, arena) : NULL;
    return path && stat(path, &named) == 0 && same_file(&named, &info) ? path : NULL;
}

/* A command that is not the pipe's owner can be given the caller's own, with no relay: it cannot
 * open it again for reading. Writing is opened to others so that /dev/stdout works; an anonymous
 * pipe has no name, so that reaches only those who hold it already. */
static int share_pipe(int stream, const struct stat *info)
{
    struct statfs system;
    if (!S_ISFIFO(info->st_mode) || (info->st_mode & (S_IRGRP | S_IROTH)) ||
        fstatfs(stream, &system) < 0 || system.f_type != PIPEFS_MAGIC ||
        fchmod(stream, (info->st_mode & 0777) | S_IWOTH) < 0)
        return -1;
    /* A description of its own, so that O_NONBLOCK set inside stays inside. */
    return open(fd_name(stream).path, O_WRONLY | O_CLOEXEC);
}

static bool open_output(struct streams *streams, int stream, const struct command *command,
                        const struct stat *info, struct error *error)
{
    struct output *output = &streams->outputs[stream - 1];
    if (streams->may_share && !command->capture &&
        (streams->inner[stream] = share_pipe(stream, info)) >= 0) {
        streams->kinds[stream] = STREAM_SHARED;
        return true;
    }
    output->writer.fd = command->stream ? stream : -1;
    output->writer.may_block = !S_ISREG(info->st_mode);
    output->splicing = command->stream && !command->capture && S_ISFIFO(info->st_mode);
    if (command->capture)
        capture_open(&output->capture, output->arena, streams->capture_limit);
    return output_open_pipe(output, &streams->inner[stream], error);
}

bool streams_open(struct streams *streams, const struct command *command, struct error *error)
{
    struct stat info[3] = {0};
    bool is_terminal[3];
    const struct stat *first_terminal = NULL;
    for (int stream = 0; stream < 3; stream++) {
        enum stream_kind *kind = &streams->kinds[stream];
        *kind = classify(stream, command, &info[stream]);
        /* The command has one terminal. A stream that leads to another is relayed as a pipe. */
        if (*kind == STREAM_TERMINAL && first_terminal &&
            first_terminal->st_rdev != info[stream].st_rdev &&
            (tcgetsid(stream) < 0 || tcgetsid((int)(first_terminal - info)) < 0))
            *kind = STREAM_PIPE;
        is_terminal[stream] = *kind == STREAM_TERMINAL;
        if (is_terminal[stream] && !first_terminal)
            first_terminal = &info[stream];
    }
    if (!terminal_open(&streams->terminal, is_terminal, error) ||
        (streams->kinds[0] == STREAM_PIPE &&
         !input_open(&streams->input, &info[0], &streams->inner[0], error)) ||
        (streams->kinds[1] == STREAM_PIPE && !open_output(streams, 1, command, &info[1], error)))
        return false;
    if (streams->kinds[2] != STREAM_PIPE)
        return true;
    /* After 2>&1, only one pipe keeps the order. To /dev/null no order matters. */
    if (command->stream && streams->kinds[1] == STREAM_PIPE && same_file(&info[1], &info[2]) &&
        info[1].st_rdev != makedev(1, 3)) {
        streams->one_output = true;
        streams->inner[2] = fcntl(streams->inner[1], F_DUPFD_CLOEXEC, 3);
        return streams->inner[2] >= 0 || fail_errno(error, "cannot make a pipe");
    }
    return open_output(streams, 2, command, &info[2], error);
}

void streams_close_inner(struct streams *streams)
{
    for_each_in (inner, streams->inner)
        fd_close(inner);
}

int64_t streams_prepare(const struct streams *streams, struct pollfd *waits)
{
    input_prepare(&streams->input, waits);
    for_each_in (output, streams->outputs)
        output_prepare(output, waits += 2);
    return terminal_prepare(&streams->terminal, waits + 2);
}

void streams_relay(struct streams *streams, const struct pollfd *waits)
{
    input_relay(&streams->input, waits);
    for_each_in (output, streams->outputs)
        output_relay(output, waits += 2);
    terminal_relay(&streams->terminal, waits + 2);
}

bool streams_drain(struct streams *streams)
{
    input_close(&streams->input);
    return terminal_drain(&streams->terminal) && output_is_over(&streams->outputs[0]) &&
           output_is_over(&streams->outputs[1]);
}

static void close_output(struct output *output, const char *name, struct captured *captured,
                         struct result *result)
{
    fd_close(&output->pipe);
    timed_writer_close(&output->writer);
    if (output->capture.bytes)
        *captured = capture_finish(&output->capture);
    /* The command saw its write succeed, so only bx can say that the bytes were lost. */
    int number = output->writer.error;
    if (number && number != EPIPE && number != ECONNRESET) {
        errno = number;
        error_set_errno(&result->error, "cannot write the command's %s", name);
        result->status = STATUS_ERROR;
    }
}

void streams_close(struct streams *streams, struct result *result)
{
    streams_close_inner(streams);
    input_close(&streams->input);
    terminal_close(&streams->terminal);
    close_output(&streams->outputs[0], "standard output", &result->out, result);
    close_output(&streams->outputs[1], "standard error", &result->err, result);
}
