/* A change to one path of a project, and sorted lists of them. */
#pragma once

#include "backends/api/classify.h"

/* The `blob` of an old side whose bytes are those that a run's layer has at its path. */
#define BLOB_IN_LAYER UINT32_MAX

/* A path as it was on the host, or as the command left it. */
struct side {
    mode_t mode; /* 0 where there is nothing */
    uint64_t size, links;
    /* On the command's side, that of the host's file which this one began as, or 0. */
    uint64_t inode;
    int64_t changed_ns, modified_ns;
    const char *link; /* of a symbolic link */
    /* The kept run that has a file's bytes: in its file of this number, or with 0 in its layer. */
    const char *run;
    uint64_t blob;
};

struct change {
    /* From the top of the workspace. It starts with "../" in a git directory outside that. */
    const char *path;
    struct side old, new;
    enum path_guard guard;
    bool stale;     /* the host's changed while the command ran, so `old` is not what that saw */
    bool reverted;  /* a later step has made it again what the host has */
    bool held_back; /* the old bytes may have gone into something that could not be kept */
    bool remade;    /* a directory that an earlier step had removed */
};

struct changes {
    VECTOR_OF(struct change);
};

struct tally {
    uint64_t added, modified, deleted, guarded;
};

int64_t nanoseconds_of(struct timespec time);
struct side side_of(struct arena *arena, int parent, const char *name);
/* Returns whether a directory has an entry of this name, even a dangling link. Leaves errno set. */
bool entry_exists(int parent, const char *name);
/* Returns the path of a directory's entry. Unlike path_join, it always copies `name`. */
const char *entry_path(struct arena *arena, const char *directory, const char *name);
/* Whether it is the same file with the same size and mtime. A rename leaves these as they are. */
bool side_is_same_file(const struct side *then, const struct side *now);
/* The same, and its ctime has not moved either. */
bool side_is_intact(const struct side *then, const struct side *now);
/* Whether two new sides are what one and the same step left. */
bool side_is_same_version(const struct side *a, const struct side *b);
/* Orders files by size and then by mtime, which a rename and `mv` both keep. */
int side_order(const struct side *a, const struct side *b);
/* Whether two regular files hold the same. A descriptor may be -1. */
bool same_bytes(int a, int b);

/* "added", "modified" or "deleted". NULL for an entry that changes nothing: a directory that only
 * holds changes, or a path that has been reverted. */
const char *change_kind(const struct change *change);
/* Whether it is in a repository's git directory, inside the workspace or outside. */
bool change_is_in_git(const struct change *change);
bool change_is_git_index(const struct change *change);
/* Whether a change is one of these paths, or below one. Without paths, all are. */
bool change_is_among(const struct change *change, const struct strings *paths);
const char *guard_name(enum path_guard guard);

/* Counts a change in with a `step` of 1, and out with -1. */
void tally_count(struct tally *tally, const struct change *change, int step);
struct tally changes_tally(const struct changes *changes);
uint64_t tally_total(const struct tally *tally);
/* "3 changes (2 added, 1 deleted)". */
const char *tally_text(struct arena *arena, const struct tally *tally);

/* The order of every list: a directory, then at once all that is below it. */
int change_path_order(const char *a, const char *b);
void changes_sort(struct changes *changes);
struct change *changes_find(const struct changes *changes, const char *path);
struct change *changes_find_parent(const struct changes *changes, const struct change *change);
/* The part of the list that is below one of its entries. It shares the list's memory. */
struct changes changes_below(const struct changes *changes, const struct change *directory);
/* Drops the entries that change nothing and hold nothing that does. */
void changes_prune(struct changes *changes);

/* gitindex.c: whether two versions of git's index differ only in what it caches. */
bool same_git_index(int a, int b);
