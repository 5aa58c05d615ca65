/* Descriptors, and whole small files. These return false, -1 or NULL and leave errno set. */
#pragma once

#include "backends/base/text.h"

#include <dirent.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Closes *fd if it is open, sets it to -1 and keeps errno. */
void fd_close(int *fd);
void dir_close(DIR **dir);

#define auto_fd __attribute__((cleanup(fd_close))) int
#define auto_dir __attribute__((cleanup(dir_close))) DIR *

/* Moves a descriptor out of an auto_fd. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* openat2 with O_CLOEXEC. */
int fd_open(int directory, const char *path, int flags, uint64_t resolve);
/* The same for a path that may neither leave `directory` nor cross a symbolic link. */
int fd_open_beneath(int directory, const char *path, int flags);
/* Opens a regular file for reading, through no symbolic link. Any other type of file is EINVAL. */
int fd_open_regular(const char *path);
/* Lists the directory `name`, which is not followed if it is a link. */
DIR *dir_open(int directory, const char *name);
/* The next entry other than "." and "..". */
const struct dirent *dir_next(DIR *dir);
struct strings dir_sorted_names(struct arena *arena, DIR *dir);
bool dir_entry_is_directory(DIR *dir, const struct dirent *entry);

/* A descriptor's path in /proc/self/fd, for calls that take only paths. */
struct fd_name {
    char path[32];
};
struct fd_name fd_name(int fd);

/* Occupies descriptors 0 to 2 if they are closed, so that no file that bx opens is mistaken for a
 * standard stream. Call this before anything is opened. */
bool fd_reserve_standard(void);
/* Closes every descriptor from 3 up that is not in `keep`. */
bool fd_close_others(const int *keep, size_t count);
bool fd_write_all(int fd, const void *bytes, size_t length);
/* Sends one message on a Unix socket, with up to 32 descriptors attached. */
bool fd_send(int socket, const void *bytes, size_t length, const int *attached, size_t count);
/* Receives a message of exactly `length` bytes. `*attached` is set to the one descriptor that may
 * come with it, or to -1. */
bool fd_receive(int socket, void *bytes, size_t length, int *attached);
/* Raises the soft limit on open files to the hard limit. */
bool fd_raise_limit(void);
bool fd_is_readable(int fd);
/* poll(2) until a moment of clock.h. Entries without a descriptor do not count towards the limit on
 * open files, as they do there. */
int fd_poll(struct pollfd *waits, size_t count, int64_t until);
bool same_file(const struct stat *a, const struct stat *b);

/* Reads to the end of the file, and adds a NUL. Fails with EFBIG if there are more than `limit`
 * bytes. */
char *fd_read_all(struct arena *arena, int fd, size_t limit, size_t *length);
/* Reads a whole regular file. Any other type, such as a FIFO that would block, fails with
 * EINVAL. */
char *file_read(struct arena *arena, int directory, const char *path, size_t limit);
/* Reads the start of a file into the caller's buffer, and adds a NUL. */
bool file_read_start(int directory, const char *path, char *buffer, size_t size);
/* Whether an open file holds exactly `text`. Its offset does not move. */
bool file_has_text(int file, const char *text);
/* Writes to a file that exists, as for /proc and cgroups. */
bool file_write(int directory, const char *path, const char *text);
