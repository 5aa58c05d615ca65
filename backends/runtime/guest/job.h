/* What a guest's init needs to start the command. The same build of bx writes it and reads it. */
#pragma once

#include "backends/runtime/seccomp/filter.h"

#include <signal.h>

struct guest_settings {
    uid_t uid;
    gid_t gid;
    mode_t umask;
    uint64_t pids, memory_bytes;
    sigset_t blocked, ignored;
    bool has_terminal; /* init's own standard input is the command's terminal */
    bool own_pipes;    /* output goes through pipes of the guest's, which raise SIGPIPE */
    bool one_output;   /* both output streams are one pipe */
    bool has_allowlist, restricts_programs;
    /* A link to the terminal: in the place of a /dev/tty that does not work, or just as a name. */
    enum { LINK_NOTHING, LINK_DEV_TTY, LINK_DEV_CONSOLE } terminal_link;
};

struct guest_job {
    struct guest_settings settings;
    struct filter filter;
    const char *cwd;
    struct strings argv, environment;
    struct strings endpoints; /* see door.h */
    struct strings published; /* the same, the other way round */
    /* For a virtual machine: the topmost places that can be written; those in or among them that
     * the host can write too; and the workspace's second name, if it has one. */
    struct strings writable, shared, aliases;
    struct strings runnable; /* see plan_runnable_places */

    const char *bytes; /* what it was parsed from */
    size_t size;
};

struct jail;

/* The job of a jail whose view and streams are settled. An engine may add to it. */
bool guest_job_plan(struct guest_job *job, const struct jail *jail, struct error *error);
/* Returns an anonymous file that holds the job, or -1. */
int guest_job_write(const struct guest_job *job, struct arena *arena, struct error *error);
/* `bytes` are aligned, are followed by a NUL, and must outlive the job. */
bool guest_job_parse(struct guest_job *job, const char *bytes, size_t size, struct arena *arena,
                     struct error *error);
