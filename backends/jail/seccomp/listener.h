/* Loads the filter, and answers the calls that it sends up. */
#pragma once

#include "backends/jail/seccomp/filter.h"
#include "backends/result.h"

struct listener {
    int fd;
    const struct policy *policy;
    bool for_engine;     /* the calls are an engine's, and `policy` holds in its guest instead */
    bool serves_openat2; /* see openat2.h */
    bool writes_host;
    const cpu_set_t *cores; /* those that the command is held to, or NULL */
};

/* Confines the calling process, and returns the descriptor on which its refused calls arrive. */
int listener_install(const struct filter *filter);
/* Answers one waiting call, and adds it to the denials if it is to be reported. */
void listener_answer(const struct listener *listener, struct result *result, struct arena *arena);
