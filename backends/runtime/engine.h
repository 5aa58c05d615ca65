/* An engine is a program that runs in the jail in the command's place, and runs the command. */
#pragma once

#include "backends/api/plan.h"

/* Where an engine's files appear, and among them bx's own executable. */
#define ENGINE_DIRECTORY "/.bx"
#define ENGINE_SELF ENGINE_DIRECTORY "/bx"

/* For an engine with a guest: the guest's root, and the socket that its init connects to. */
#define GUEST_ROOT ENGINE_DIRECTORY "/root"
#define GUEST_SOCKET ENGINE_DIRECTORY "/channel"

/* In a parked guest's root: where its run's whole root will be mounted. */
#define LATE_DIRECTORY ENGINE_DIRECTORY "/late"
#define LATE_ROOT LATE_DIRECTORY "/root"
/* That directory again, through mounts that runsc does not cache: as it is, and with
 * nothing that can be executed. */
#define LIVE_DIRECTORY ENGINE_DIRECTORY "/live"
#define NOEXEC_DIRECTORY ENGINE_DIRECTORY "/inert"

enum { ENGINE_FIRST_DESCRIPTOR = 3, ENGINE_DESCRIPTORS = 4 };

struct jail;

struct engine {
    const char *name;
    /* Adds the engine's files to the finished view, and sets the jail's `argv` and `environment`.
     */
    bool (*configure)(struct engine *engine, struct jail *jail, struct error *error);

    /* The command runs under a guest init (backends/guest), which gets the streams and the signals
     * and reports the outcome. The engine has a user namespace of its own. */
    bool has_guest;
    /* The guest is a virtual machine. Any other engine builds a sandbox of its own, as root there.
     */
    bool is_machine;
    /* Whether or not the caller has one. runsc cannot be given a terminal once it has booted. */
    bool needs_terminal;
    int guest_job; /* the file that `configure` wrote for that init */

    /* See backends/pool. With the first, the sandbox is to be parked; with the second, it was. */
    struct berth *berth;
    struct claim *claim;

    /* What the engine itself may use, on top of the command's limits. */
    uint64_t extra_memory, extra_tasks;
    /* Inherited from ENGINE_FIRST_DESCRIPTOR up. */
    int descriptors[ENGINE_DESCRIPTORS];
    size_t descriptor_count;
};

/* Shows a file or directory of bx's own or of an engine's, read-only, at `target`. */
bool engine_show(struct plan *plan, const char *path, const char *target, struct error *error);
/* Shows the running executable at ENGINE_SELF. */
bool engine_show_self(struct plan *plan, struct error *error);
