/* The installed runsc: where it is, how old it is, and which flags it has. */
#pragma once

#include "backends/base/text.h"

/* Current releases keep their kernel and other helpers in this directory beside runsc. */
#define RUNSC_HELPERS "gvisor-bin"
/* In bx's cache directory. */
#define RUNSC_CACHE "runsc/v2"

struct runsc {
    const char *path;
    const char *version;
    long date;           /* of its release, as YYYYMMDD; 0 if the version does not say */
    const char *offered; /* what `runsc flags` printed */
};

/* Fails with what to install. The answers of a runsc are cached until its file changes. */
bool runsc_find(struct runsc *runsc, struct arena *arena, struct error *error);
bool runsc_offers(const struct runsc *runsc, const char *flag);
/* How it intercepts system calls, such as "systrap". bx leaves that at runsc's default. */
const char *runsc_platform(const struct runsc *runsc, struct arena *arena);
/* The date in a version such as "release-20240916.0" or "0.0~20221219.0", or 0. */
long runsc_date_of(const char *version);
/* The flags that go before "run", or false if this runsc lacks one that bx cannot do without. */
bool runsc_flags(const struct runsc *runsc, bool host_network, struct arena *arena,
                 struct strings *flags, struct error *error);
