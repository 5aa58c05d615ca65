/* Descriptor and small-file helpers. */
#include "backends/base/fd.h"

#include "backends/base/clock.h"
#include "backends/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void dir_close(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    *dir = NULL;
    errno = saved;
}

int fd_open(int directory, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = flags & O_CREAT ? 0666 : 0,
                           .resolve = resolve};
    /* With RESOLVE_BENEATH or RESOLVE_IN_ROOT, a lookup of ".." fails with EAGAIN if a rename or
     * mount anywhere on the host raced with it. One of a file that is moved out of the directory
     * meanwhile fails with EXDEV, as a path that leads out does each time. Both are tried again. */
    for (int attempt = 0;; attempt++) {
        int fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
        if (fd >= 0 || attempt >= (errno == EAGAIN ? 64 : errno == EXDEV ? 2 : 0))
            return fd;
    }
}

int fd_open_beneath(int directory, const char *path, int flags)
{
    return fd_open(directory, *path ? path : ".", flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

/* Opening a FIFO or a device has side effects, so the type is first read from an O_PATH
 * descriptor. */
int fd_open_regular(const char *path)
{
    struct stat info;
    auto_fd found = fd_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (found < 0 || fstat(found, &info) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(info.st_mode) ? open(fd_name(found).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                                 : -1;
}

DIR *dir_open(int directory, const char *name)
{
    int fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        fd_close(&fd);
    return dir;
}

const struct dirent *dir_next(DIR *dir)
{
    const struct dirent *entry;
    do
        entry = readdir(dir);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    return entry;
}

struct strings dir_sorted_names(struct arena *arena, DIR *dir)
{
    struct strings names = {0};
    for (const struct dirent *entry; (entry = dir_next(dir));)
        vector_push(arena, &names, text_format(arena, "%s", entry->d_name));
    strings_sort(&names);
    return names;
}

bool dir_entry_is_directory(DIR *dir, const struct dirent *entry)
{
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(info.st_mode);
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;
    snprintf(name.path, sizeof name.path, "/proc/self/fd/%d", fd);
    return name;
}

bool fd_close_others(const int *keep, size_t count)
{
    for (int from = 3;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= from && keep[i] < next_kept)
                next_kept = keep[i];
        if (next_kept > from && syscall(SYS_close_range, from, next_kept - 1, 0) < 0)
            return false;
        if (next_kept == INT_MAX)
            return true;
        from = next_kept + 1;
    }
}

bool fd_reserve_standard(void)
{
    /* Reads and writes fail on an O_PATH descriptor as they do on a closed one. */
    for (int stream = 0; stream < 3; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            return false;
    return true;
}

bool fd_write_all(int fd, const void *bytes, size_t length)
{
    for (const char *at = bytes; length > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, length));
        if (written < 0)
            return false;
        at += written;
        length -= (size_t)written;
    }
    return true;
}

bool fd_send(int socket, const void *bytes, size_t length, const int *attached, size_t count)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(32 * sizeof(int))];
    } control = {0};
    size_t size = count * sizeof *attached;
    control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    if (count)
        memcpy(control.space + CMSG_LEN(0), attached, size);
    struct iovec body = {(void *)bytes, length};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = size ? &control : NULL,
                            .msg_controllen = size ? CMSG_SPACE(size) : 0};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) == (ssize_t)length;
}

bool fd_receive(int socket, void *bytes, size_t length, int *attached)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct iovec body = {bytes, length};
    /* CMSG_LEN leaves out the padding of CMSG_SPACE, in which the kernel could pass a second
     * descriptor. */
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    *attached = -1;
    if (got >= 0 && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(attached, control.space + CMSG_LEN(0), sizeof *attached);
    if (got != (ssize_t)length)
        fd_close(attached);
    return got == (ssize_t)length;
}

bool fd_raise_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return false;
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}

bool fd_is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

int fd_poll(struct pollfd *waits, size_t count, int64_t until)
{
    auto_arena arena = {0};
    struct pollfd *used = arena_alloc(&arena, count * sizeof *used);
    size_t used_count = 0;
    for (size_t i = 0; i < count; i++)
        if (waits[i].fd >= 0)
            used[used_count++] = (struct pollfd){waits[i].fd, waits[i].events, 0};
    int ready = poll(used, used_count, clock_poll_timeout(until));
    for (size_t i = 0; i < count; i++)
        waits[i].revents = (short)(waits[i].fd >= 0 ? (used++)->revents : 0);
    return ready;
}

bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

char *fd_read_all(struct arena *arena, int fd, size_t limit, size_t *length)
{
    struct builder content = {.arena = arena};
    char chunk[4096];
    ssize_t got;
    do {
        got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0)
            return NULL;
        builder_append(&content, chunk, (size_t)got);
        if (content.length > limit) {
            errno = EFBIG;
            return NULL;
        }
    } while (got > 0);
    if (length)
        *length = content.length;
    return content.data;
}

char *file_read(struct arena *arena, int directory, const char *path, size_t limit)
{
    struct stat info;
    auto_fd fd = openat(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return NULL;
    if (!S_ISREG(info.st_mode)) {
        errno = EINVAL;
        return NULL;
    }
    return fd_read_all(arena, fd, limit, NULL);
}

bool file_read_start(int directory, const char *path, char *buffer, size_t size)
{
    auto_fd fd = openat(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, buffer, size - 1);
    buffer[got < 0 ? 0 : got] = '\0';
    return got >= 0;
}

bool file_has_text(int file, const char *text)
{
    auto_arena arena = {0};
    const size_t length = strlen(text);
    char *bytes = arena_alloc(&arena, length + 1);
    return pread(file, bytes, length + 1, 0) == (ssize_t)length && memcmp(bytes, text, length) == 0;
}

bool file_write(int directory, const char *path, const char *text)
{
    auto_fd fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, text, strlen(text));
}
