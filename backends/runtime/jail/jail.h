/* The jail, which every backend runs in.
 *
 *     bx                       plans the view, makes the cgroups, then supervises
 *      |  channel              orders down; descriptors, denials and the outcome up
 *      '- init                 pid 1 of the new namespaces: builds the root, reaps, answers seccomp
 *          '- command          joins the cgroups, drops all privilege, loads the filter, execs
 *
 * The command's streams are pipes or a terminal of its own, whose other ends bx holds. When init
 * ends for any reason, bx's death among them, the kernel kills everything in its pid namespace. */
#pragma once

#include "backends/runtime/engine.h"
#include "backends/runtime/limits/limits.h"
#include "backends/runtime/mount/rootfs.h"
#include "backends/runtime/seccomp/filter.h"
#include "backends/runtime/stdio/streams.h"

#include <signal.h>

/* Everything that is decided before the first process starts. Init gets a copy, by forking. */
struct jail {
    const struct job *job;
    struct engine *engine;                        /* NULL if the command itself runs in the jail */
    const char *const *argv, *const *environment; /* of whichever does */
    struct identity identity;
    struct arena groundwork_arena; /* holds `host` and the cgroups' names */
    struct host_mounts host;
    struct plan plan;
    struct filter filter;
    int ruleset; /* the version of Landlock, or 0 */
    struct limits limits;
    struct streams streams;
    sigset_t caller_mask; /* the signals that bx was started with blocked */
};

bool jail_run(const struct job *job, const char *backend, struct engine *engine,
              struct result *result);

static inline bool jail_has_guest(const struct jail *jail)
{
    return jail->engine && jail->engine->has_guest;
}

/* Whether its engine makes namespaces and mounts of its own. */
static inline bool jail_nests(const struct jail *jail)
{
    return jail_has_guest(jail) && !jail->engine->is_machine;
}

static inline bool jail_parks(const struct jail *jail)
{
    return jail->engine && jail->engine->berth;
}

static inline bool jail_has_terminal(const struct jail *jail)
{
    return jail->streams.terminal.outer >= 0 || (jail->engine && jail->engine->needs_terminal);
}
