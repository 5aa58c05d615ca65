/* An engine is a program that runs in the jail in the command's place, and runs the command: runsc,
 * QEMU or Wasmtime. A backend declares here what its engine needs. Zero is always the least
 * privilege, and an engine that is all zero is no engine: the jail runs the command itself. */
#pragma once

#include "backends/api/plan.h"

/* bx's own executable, among the engine's files. */
#define ENGINE_SELF ENGINE_DIRECTORY "/bx"

/* The command's root as the engine serves it to a guest, and the socket for the guest's init. */
#define GUEST_ROOT ENGINE_DIRECTORY "/root"
#define GUEST_SOCKET ENGINE_DIRECTORY "/channel"

/* In a guest that has booted early: where the root of its run will be mounted. */
#define LATE_DIRECTORY ENGINE_DIRECTORY "/late"
#define LATE_ROOT LATE_DIRECTORY "/root"
/* The same directory through mounts that the guest does not cache, without and with noexec. */
#define LIVE_DIRECTORY ENGINE_DIRECTORY "/live"
#define NOEXEC_DIRECTORY ENGINE_DIRECTORY "/noexec"

enum { ENGINE_FIRST_DESCRIPTOR = 3, ENGINE_DESCRIPTORS = 4 };

/* Who holds the command to its limit of processes and threads. */
enum process_counter { COUNTED_BY_HOST, COUNTED_BY_GUEST_RLIMIT, COUNTED_BY_GUEST_CGROUP };

struct filter;

struct engine {
    const char *name; /* for messages */

    /* Privileges. Capabilities are held only in a user namespace of the engine's own. */
    uint64_t capabilities;       /* see CAPABILITY */
    bool runs_as_root;           /* it is user 0 in that namespace */
    bool mounts;                 /* it mounts, so it has no Landlock and nothing covers its /proc */
    const struct filter *filter; /* its seccomp filter, or NULL for the policy's */
    bool needs_openat2;          /* init makes that call for it; see seccomp/openat2.h */

    /* How many files of the host its guest keeps open for each mount, after their last use. */
    unsigned cached_files;

    /* Limits. */
    uint64_t extra_memory, extra_tasks; /* what it may use on top of the command's limits */
    enum process_counter process_counter;
    /* The memory of its commands is its own, so a cgroup would kill it and not one of them. */
    bool holds_commands_memory;
    bool needs_disk_usage;  /* its guest is told that figure, to count it as memory */
    bool cannot_be_stopped; /* SIGSTOP breaks it, so its guest is asked to stop the command */

    /* Its guest does not notice when bx replaces a file in a place that is not the host's. */
    bool caches_own_files;

    /* Streams. */
    bool takes_caller_pipes;   /* it may write to the caller's own pipes, with no relay */
    bool needs_public_streams; /* its guest can open only those streams that others may */
    bool needs_terminal;       /* even if the caller has none */
    bool logs_to_terminal;     /* if there is one, it must be all three of the engine's streams */
    bool
        emulates_terminal; /* the command's is the guest's own, and the jail's only carries bytes */
    bool emulates_processor;   /* programs are many times slower, and so is their last output */
    bool has_many_descriptors; /* it is started with a large table for them */

    /* It inherits these, from ENGINE_FIRST_DESCRIPTOR up. */
    int descriptors[ENGINE_DESCRIPTORS];
    size_t descriptor_count;
};
