/* Loads the filter, and answers the calls that it sends up. */
#pragma once

#include "backends/api/result.h"
#include "backends/runtime/seccomp/filter.h"

struct notifier {
    int fd;
    const struct policy *policy;
    bool for_engine;     /* the calls are an engine's, and `policy` holds in its guest instead */
    bool serves_openat2; /* see openat2.h */
    bool writes_host;
    const cpu_set_t *cores; /* those that the command is held to, or NULL */
};

/* Confines the calling process, and returns the descriptor on which its refused calls arrive. */
int notifier_install(const struct filter *filter);
/* Answers one waiting call, and adds it to the denials if it is to be reported. */
void notifier_answer(const struct notifier *notifier, struct result *result, struct arena *arena);
