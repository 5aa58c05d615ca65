/* What the files of the gVisor backend share. Private to this directory. */
#pragma once

#include "backends/api/doctor.h"
#include "backends/gvisor/faults.h"
#include "backends/gvisor/runsc.h"
#include "backends/runtime/guest/host.h"

#define GUEST_SUBCOMMAND "__guest"
#define TRIALS_SUBCOMMAND "__trials"

/* Under an image, the guest's init is started with these. */
#define GUEST_LIBRARIES ENGINE_DIRECTORY "/lib"
#define GUEST_LOADER GUEST_LIBRARIES "/loader"

/* How to run one runsc. */
struct gvisor {
    struct runsc runsc;
    struct faults faults;
    bool jail_network;   /* the guest uses the jail's network in place of one of its own */
    bool needs_terminal; /* runsc cannot be given one once it has booted */
};

extern const struct backend gvisor_backend;

/* engine.c */
/* Opens the jail with runsc's needs, and makes the guest's configuration. */
bool gvisor_open(const struct gvisor *gvisor, struct jail *jail, struct guest_config *config,
                 struct result *result);
/* Adds runsc's files to the jail, and boots it. */
bool gvisor_boot(const struct gvisor *gvisor, struct jail *jail, struct guest_config *config,
                 struct result *result);

/* bundle.c: writes the OCI configuration. It starts bx as the guest's init in GUEST_ROOT, and holds
 * nothing of a command's. */
bool bundle_config(const struct jail *jail, const struct guest_config *guest, const char **config,
                   struct error *error);

/* workarounds.c: adds what a runsc with faults needs to be fully usable. */
void workarounds_apply(const struct gvisor *gvisor, struct jail *jail,
                       struct guest_settings *settings);

/* doctor.c */
void gvisor_check(struct doctor *doctor);

/* entry.c and trials.c: the hidden subcommands. */
int gvisor_guest_main(struct arena *arena, char **arguments);
int gvisor_trials_main(struct arena *arena, char **arguments);

/* preload.c, compiled and embedded when bx is built. */
extern const unsigned char gvisor_preload[];
extern const size_t gvisor_preload_size;
