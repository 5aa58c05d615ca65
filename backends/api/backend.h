/* The whole interface between the command line and the sandboxes. */
#pragma once

#include "backends/api/policy.h"
#include "backends/api/result.h"

/* One command to run under one policy. */
struct job {
    struct arena *arena;
    const struct policy *policy;
    const char *id;
    const char *const *argv;
    bool stream;                 /* pass output on as it comes */
    bool capture;                /* keep output in the result */
    bool no_input;               /* a job of bx's own, which leaves the caller's input alone */
    const char *progress;        /* shown on a terminal if the job takes long, or NULL */
    bool count_changes;          /* somebody will read `discarded_changes` */
    const char *result_file;     /* a host path that the command must not be able to change */
    struct run_hooks *hooks;     /* see stage.h; or NULL */
    const struct layers *layers; /* see stage.h; or NULL */
    const struct plan
        *assessed; /* what the gate has judged, which the run may not exceed; or NULL */
    const struct egress *egress; /* set by backend_run, if the policy needs one */
    /* bx's own command line, which init wipes from its copy so that /proc does not show it. */
    char **launcher_argv;
};

/* Sixteen hexadecimal digits that no other run has. */
const char *job_new_id(struct arena *arena);

struct backend {
    const char *name;
    /* Runs the job to its end. On false, `result->error` says why nothing ran. */
    bool (*run)(const struct job *job, struct result *result);
};

extern const struct backend container_backend, gvisor_backend, microvm_backend, wasm_backend;

/* bx runs itself inside sandboxes, under these hidden subcommands. */
#define GUEST_SUBCOMMAND "__guest"
#define TRIALS_SUBCOMMAND "__trials"
#define WASM_SUBCOMMAND "__wasm"
#define BRIDGE_SUBCOMMAND "__bridge"
#define MACHINE_SUBCOMMAND "__machine"
int gvisor_guest_main(struct arena *arena);
int gvisor_trials_main(struct arena *arena);
int bridge_main(struct arena *arena, char **arguments);
int machine_main(struct arena *arena);
int wasm_main(struct arena *arena, char **arguments);

/* False inside a sandbox. */
bool backend_may_start(struct error *error);
/* Picks the backend by the policy's trust, runs the job on it and fills in the result. */
void backend_run(const struct job *job, struct result *result);
