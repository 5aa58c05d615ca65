/* A change to one path of a project, and sorted lists of them. */
#pragma once

#include "backends/api/classify.h"

/* As the `blob` of an old side, this means that the bytes are in the run's layer, at the change's
 * path. */
#define BLOB_IN_LAYER UINT32_MAX

/* A path as it was on the host, or as the command left it. */
struct side {
    mode_t mode; /* 0 where there is nothing */
    uint64_t size, links;
    /* On the command's side, this is the inode of the host's file that it began as, or 0. */
    uint64_t inode;
    int64_t changed_ns, modified_ns;
    const char *link; /* of a symbolic link */
    /* The kept run that stores the bytes: in its numbered file `blob`, or in its layer if that is
     * 0. */
    const char *run;
    uint64_t blob;
};

struct change {
    /* The path is relative to the workspace. In a git directory outside it, it starts with
     * "../". */
    const char *path;
    struct side old, new;
    enum path_guard guard;
    bool stale;     /* the host changed the file during the run; the command saw another `old` */
    bool reverted;  /* a later step has restored what the host has */
    bool held_back; /* the old bytes may be in something that could not be kept */
    bool remade;    /* a directory that an earlier step had removed */
    /* It is held back only because files were being renamed while a live sandbox was saved. */
    bool provisional;
    /* When a live sandbox last took the host's file of that moment as the old side, or 0. Entries
     * with another time here, and their applies, say nothing about this one. */
    int64_t restarted_ns;
    bool followed; /* it was given that file then, and no command had made it */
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
/* Returns whether both are the same inode, size and mtime, which a rename does not change. */
bool side_is_same_file(const struct side *then, const struct side *now);
/* Like side_is_same_file, but the ctime must be unchanged too. */
bool side_is_intact(const struct side *then, const struct side *now);
/* Returns whether two new sides are the same version, left by the same step. */
bool side_is_same_version(const struct side *a, const struct side *b);
/* Orders files by size and then by mtime, which a rename and `mv` both keep. */
int side_order(const struct side *a, const struct side *b);
/* Returns whether two regular files have the same contents. A descriptor may be -1. */
bool same_bytes(int a, int b);

/* Returns "added", "modified" or "deleted". Returns NULL for an entry that changes nothing: a
 * directory that only holds changes, or a path that has been reverted. */
const char *change_kind(const struct change *change);
/* Returns whether it is in a repository's git directory, inside the workspace or outside. */
bool change_is_in_git(const struct change *change);
bool change_is_git_index(const struct change *change);
/* Returns whether a change is at or below one of these paths. An empty list matches every
 * change. */
bool change_is_among(const struct change *change, const struct strings *paths);
const char *guard_name(enum path_guard guard);

/* Adds a change to the counts if `step` is 1, and subtracts it if `step` is -1. */
void tally_count(struct tally *tally, const struct change *change, int step);
struct tally changes_tally(const struct changes *changes);
uint64_t tally_total(const struct tally *tally);
/* Returns a text such as "3 changes (2 added, 1 deleted)". */
const char *tally_text(struct arena *arena, const struct tally *tally);

/* Compares paths in the order that every list has: a directory is followed at once by all that is
 * below it. */
int change_path_order(const char *a, const char *b);
void changes_sort(struct changes *changes);
struct change *changes_find(const struct changes *changes, const char *path);
struct change *changes_find_parent(const struct changes *changes, const struct change *change);
/* Returns the part of the list that is below one of its entries. It shares the list's memory. */
struct changes changes_below(const struct changes *changes, const struct change *directory);
/* Returns the entries of both lists, with that of `upper` where both have one. */
struct changes changes_overlay(const struct changes *lower, const struct changes *upper,
                               struct arena *arena);
/* Drops the entries that change nothing and hold nothing that does. */
void changes_prune(struct changes *changes);

/* gitindex.c: returns whether two versions of git's index differ only in what it caches. */
bool same_git_index(int a, int b);
