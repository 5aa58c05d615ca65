/* A sandbox as a backend sees it. api/sandbox.h has the life cycle, and sandbox.c calls the
 * backend's functions for each step:
 *
 *     create     opens the jail with the engine's needs, adds its files, and launches it
 *     exec       by default jail_exec
 *     wait       by default jail_wait
 *     release    closes what the backend itself has opened, after jail_destroy */
#pragma once

#include "backends/runtime/jail/jail.h"

struct sandbox {
    struct jail jail;        /* it has been through jail_init */
    void *state;             /* the backend's own */
    const char *accelerator; /* for results; a backend sets it if it has one */
    struct egress egress;
    int64_t created_at;
};
