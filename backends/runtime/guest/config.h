/* What a guest's init needs to know about its sandbox. The same build of bx writes it and reads it.
 * What belongs to one command comes later, as a struct process. */
#pragma once

#include "backends/base/pack.h"

#include <stdint.h>
#include <sys/types.h>

struct guest_config {
    struct guest_settings {
        uid_t uid;
        gid_t gid;
        uint64_t pids, memory_bytes;
        bool live;
        bool late_root;    /* it boots early, and ORDER_MOUNT_ROOT brings the rest of this */
        bool has_terminal; /* the engine's standard input is a terminal for the commands */
        bool own_pipes; /* streamed output goes through pipes of the guest's, which raise SIGPIPE */
        bool has_allowlist, restricts_programs;
        /* A link to the terminal, in the place of a /dev/tty that does not work or only as a name.
         */
        enum { LINK_NOTHING, LINK_DEV_TTY, LINK_DEV_CONSOLE } terminal_link;
    } settings;
    struct strings writable, runnable; /* see plan_writable_places and plan_runnable_places */
    struct strings shared;             /* the places whose changes on the host must show at once */
    struct strings aliases;            /* the workspace's second name, if it has one */
    /* For a guest with a network of its own: where it listens on behalf of the jail, as paths or
     * as ADDRESS:PORT, and where the jail listens on its behalf. */
    struct strings endpoints, published;
};

/* On failure `file` is -1, and errno is set. */
struct packed guest_config_write(struct guest_config *config, struct arena *arena);
/* `bytes` are as pack_parse wants them. */
bool guest_config_parse(struct guest_config *config, const char *bytes, size_t size,
                        struct arena *arena, struct error *error);
