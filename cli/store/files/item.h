/* An item is a file on its way from a source to a sink, each of which is a directory or an archive.
 * An item may come from a sandbox or a stranger, so its path and its link are hostile input. */
#pragma once

#include "backends/api/sandbox_fs.h"
#include "backends/base/libarchive.h"
#include "backends/base/text.h"

#include <stdint.h>
#include <sys/stat.h>

enum { DEEPEST_ITEM = 256 };

struct item {
    const char *path;
    mode_t mode;
    uint64_t size;
    struct timespec mtime;
    struct timespec ctime; /* of an item from a directory */
    const char *link;      /* of a symbolic link */
    const char *hard_link; /* of a hard link: an earlier item's path */
    ssize_t (*read)(void *source, void *into, size_t size);
    void *source;
};

struct sink {
    bool (*take)(struct sink *sink, const struct item *item, struct error *error);
};

/* item.c */
/* An item's `read` for a `source` that points to a descriptor. */
ssize_t item_read_descriptor(void *source, void *into, size_t size);
/* Returns the path without "." and doubled slashes: "" for the top, and NULL if it is absolute or
 * has "..". */
const char *item_clean_path(struct arena *arena, const char *path);
/* Fails if a clean path has more than DEEPEST_ITEM components. */
bool item_check_depth(const char *path, struct error *error);
/* Returns whether a link at the clean `path` stays in its tree, wherever other such links lead. */
bool item_link_stays_inside(const char *path, const char *link);
/* Writes an item's bytes to an empty file, with holes for its zeros. These leave errno set. */
bool item_copy(const struct item *item, int file);

struct write_options {
    const char *temporary; /* the file's name until it is complete */
    bool keep_time;
    bool unnamed;   /* where the file system can, the file has no name at all until then */
    bool set_owner; /* to `uid` and `gid`; without the privilege, only the group or neither */
    uid_t uid;
    gid_t gid;
    /* If set, it moves the complete file to its name, in place of a rename. It leaves errno set. */
    bool (*place)(void *context, const struct item *item, int parent, const char *name);
    void *context;
};

/* Returns a random name, so that it cannot collide with anybody's file. */
const char *item_temporary_name(struct arena *arena);
/* Writes a file or a link, atomically replacing anything but a directory. */
bool item_install(const struct item *item, int parent, const char *name,
                  const struct write_options *options);
bool item_chown(int parent, const char *name, const struct write_options *options);
/* Changes a mode without following a link. */
bool item_set_mode(int parent, const char *name, mode_t mode);

/* walk.c: sends a tree to a sink. It follows no link, and skips sockets, FIFOs and devices. For a
 * directory, the items' paths are relative to it. Anything else is one item with its own name.
 * `wanted` may be NULL. */
struct walk {
    struct sink *sink;
    bool (*wanted)(void *context, int parent, const char *path);
    void *context;
    bool changing; /* a file that is removed or replaced during the walk is skipped */
};
bool walk_tree(const struct walk *walk, int parent, const char *name, struct error *error);

/* archive.c */
#define ARCHIVE_SUFFIXES ".tar .tar.gz .tgz .tar.bz2 .tar.xz .txz .tar.zst .zip"
bool archive_is_named(const char *name, const char *suffixes);

struct archive_limits {
    uint64_t bytes, entries; /* what is left */
    const char *remedy;
};
/* Sends the entries of an open archive to a sink, and subtracts them from the limits. */
bool archive_extract(const struct libarchive *library, struct archive *reader,
                     struct archive_limits *limits, struct sink *sink, struct error *error);
/* Does the same for a tar or zip archive in a file or a pipe. */
bool archive_extract_fd(int file, struct archive_limits *limits, struct sink *sink,
                        struct error *error);

struct tar_sink {
    struct sink sink;
    struct libarchive library;
    struct archive *writer;
};
/* tar_sink_close must follow if this succeeds. */
bool tar_sink_open(struct tar_sink *tar, int file, bool gzip, struct error *error);
bool tar_sink_close(struct tar_sink *tar, struct error *error);

/* unpack.c: a sink that writes below `root`, and refuses whatever would lead out of it. */
struct unpacker {
    struct sink sink;
    int root;
    struct write_options options;
    bool any_link;                 /* a link may point anywhere, though it is never followed */
    bool one_mount;                /* nothing is written to what is mounted below `root` */
    const struct devices *only_on; /* if set: no other file system or mount point is written */
};
struct unpacker unpacker_for(int root, struct write_options options);
