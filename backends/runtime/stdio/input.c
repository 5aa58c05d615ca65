/* Shows the command a copy of the source's next bytes, and consumes the originals once it has read
 * them. Given the caller's pipe itself, the command could open it for writing through /proc, and so
 * feed whoever reads next: in `curl ... | sh`, a shell on the host. */
#include "backends/runtime/stdio/input.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK = 64 << 10 };

const char *input_path(const struct stat *info, struct arena *arena)
{
    return S_ISREG(info->st_mode) && info->st_nlink > 0
               ? path_link_target(arena, AT_FDCWD, fd_name(0).path)
               : NULL;
}

bool input_open(struct input *input, const struct stat *info, int *inner, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    *inner = ends[0];
    input->pipe = ends[1];
    input->info = *info;
    input->start = S_ISREG(info->st_mode) || S_ISBLK(info->st_mode) ? lseek(0, 0, SEEK_CUR) : -1;
    input->peek = S_ISFIFO(info->st_mode)   ? PEEK_PIPE
                  : S_ISSOCK(info->st_mode) ? PEEK_SOCKET
                  : input->start >= 0       ? PEEK_FILE
                                            : PEEK_NEVER;
    input->path = input->start >= 0 ? input_path(info, input->arena) : NULL;
    return true;
}

void input_start(struct input *input, int reopened)
{
    input->reopened = reopened;
    input->started = true;
    /* poll tells only of a pipe that is no longer full. SIGIO tells of every read. */
    if (reopened >= 0 || fcntl(input->pipe, F_SETOWN, getpid()) < 0 ||
        fcntl(input->pipe, F_SETFL, O_NONBLOCK | O_ASYNC) < 0)
        fd_close(&input->pipe);
}

void input_prepare(const struct input *input, struct pollfd *waits)
{
    waits[0] = (struct pollfd){input->started && input->pipe >= 0 && input->shown == 0 ? 0 : -1,
                               POLLIN, 0};
    waits[1] = (struct pollfd){input->pipe, 0, 0};
}

static char *buffer_of(struct input *input)
{
    if (!input->buffer)
        input->buffer = arena_alloc(input->arena, CHUNK);
    return input->buffer;
}

/* Never waits: another reader of the source may have taken the bytes first. */
static void consume(struct input *input, size_t length)
{
    struct iovec into = {buffer_of(input), length};
    if (input->peek == PEEK_PIPE)
        vmsplice(0, &into, 1, SPLICE_F_NONBLOCK);
    else if (input->peek == PEEK_SOCKET)
        recv(0, into.iov_base, length, MSG_DONTWAIT);
    else if (input->peek == PEEK_FILE)
        lseek(0, (off_t)length, SEEK_CUR);
}

/* Consumes what the command has read of the shown bytes, if that is all of them or this is the end.
 */
static void consume_read_bytes(struct input *input, bool final)
{
    int unread = 0;
    if (input->shown == 0 || ioctl(input->pipe, FIONREAD, &unread) < 0 || (unread > 0 && !final))
        return;
    size_t taken = input->shown - MIN((size_t)unread, input->shown);
    if (taken > 0)
        consume(input, taken);
    input->shown = 0;
}

void input_note_read(struct input *input)
{
    consume_read_bytes(input, false);
}

static ssize_t show_more(struct input *input)
{
    if (input->peek == PEEK_PIPE)
        return tee(0, input->pipe, CHUNK, SPLICE_F_NONBLOCK);
    char *buffer = buffer_of(input);
    /* Bytes read from a device cannot be put back, and an empty pipe always has room for a page. */
    ssize_t got = input->peek == PEEK_SOCKET ? recv(0, buffer, CHUNK, MSG_PEEK | MSG_DONTWAIT)
                  : input->peek == PEEK_FILE ? pread(0, buffer, CHUNK, lseek(0, 0, SEEK_CUR))
                                             : read(0, buffer, PIPE_BUF);
    return got <= 0 ? got : write(input->pipe, buffer, (size_t)got);
}

void input_relay(struct input *input, const struct pollfd *waits)
{
    if (input->pipe < 0)
        return;
    consume_read_bytes(input, waits[1].revents);
    if (waits[1].revents) {
        fd_close(&input->pipe);
    } else if (waits[0].revents && input->shown == 0) {
        ssize_t shown = show_more(input);
        if (shown > 0)
            input->shown = (size_t)shown;
        else if (shown == 0 || (errno != EAGAIN && errno != EINTR))
            fd_close(&input->pipe);
    }
}

void input_close(struct input *input)
{
    off_t reached = input->reopened >= 0 ? lseek(input->reopened, 0, SEEK_CUR) : -1;
    /* Never backwards: the caller would read, and perhaps run, the same lines again. */
    if (reached > input->start)
        lseek(0, reached, SEEK_SET);
    input->reopened = -1;
    if (input->pipe >= 0)
        consume_read_bytes(input, true);
    fd_close(&input->pipe);
}
