/* The names in an overlay's upper directory, each with the time when it appeared there.
 *
 * A file's own times cannot tell that. After `sed -i`, a save on the host and a second `sed -i`,
 * the sandbox's file is newer than the host's, and yet it was not made from it. So the monitor
 * notes the new names before and after each command.
 *
 * That must be quick, so it reads only the directories that have changed. It finds those by their
 * ctime, or through inotify once there are many. A directory is closed, and not read again, if
 * nothing of the host's shows in it. What appears in it later counts from its closing. */
#pragma once

#include "cli/store/changes/step.h"

struct written_name {
    const char *text;
    uint64_t inode;
    struct first_write first;
    int64_t closed_ns;                   /* 0 for a directory that is still read */
    struct written_directory *directory; /* NULL if it has never been one */
};

struct written {
    int layers[ROOTS], hosts[ROOTS]; /* -1 for a root that is no overlay; these are not owned */
    const char *opaque_attribute, *origin_attribute;
    struct written_name tops[ROOTS];
    size_t names, open_directories;
    uint64_t replaced; /* counts the new names at which the host has a regular file */
    int64_t updated_ns;
    int inotify; /* or -1 */
    bool tried_inotify, all_watched;
};

/* Notes the new names. Whatever wrote them had seen the host as it was at `since_ns`. `now_ns` is
 * from the file clock. */
void written_update(struct written *written, int64_t since_ns, int64_t now_ns);
/* `since_ns` is for a path that has appeared since the last update. */
struct first_write written_find(const struct written *written, enum root root, const char *relative,
                                int64_t since_ns);
void written_close(struct written *written);
