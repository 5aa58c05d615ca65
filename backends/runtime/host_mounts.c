/* Reads /proc/self/mountinfo; see proc_pid_mountinfo(5). */
#include "backends/runtime/host_mounts.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <fcntl.h>

/* The kernel writes white space and backslashes as three octal digits. */
static const char *unescape(char *field)
{
    char *to = field;
    for (const char *from = field; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return field;
}

struct host_mounts host_mounts_parse(struct arena *arena, char *text)
{
    struct host_mounts mounts = {0};
    for (char *line; (line = strsep(&text, "\n"));) {
        char *tail = strstr(line, " - ");
        if (!tail)
            continue;
        *tail = '\0';
        tail += 3;
        char *fields[5];
        for_each_in (field, fields)
            *field = strsep(&line, " ");
        const char *type = strsep(&tail, " ");
        strsep(&tail, " ");
        if (fields[4] && tail)
            vector_push(arena, &mounts, {unescape(fields[3]), unescape(fields[4]), type, tail});
    }
    return mounts;
}

bool host_mounts_read(struct host_mounts *mounts, struct arena *arena, struct error *error)
{
    char *text = file_read(arena, AT_FDCWD, "/proc/self/mountinfo", 64U << 20);
    if (!text)
        return fail_errno(error, "cannot read /proc/self/mountinfo");
    *mounts = host_mounts_parse(arena, text);
    return true;
}

const char *host_mount_below(const struct host_mounts *mounts, const char *directory)
{
    for_each (mount, mounts) {
        const char *inside = path_below(mount->point, directory);
        if (inside && *inside)
            return mount->point;
    }
    return NULL;
}
