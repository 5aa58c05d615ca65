/* Loads the filter, and answers the calls for which it returns SECCOMP_RET_USER_NOTIF. */
#pragma once

#include "backends/api/result.h"
#include "backends/runtime/seccomp/filter.h"

struct notifier {
    int fd;
    const struct policy *policy;
    bool for_engine;     /* the calls are an engine's; `policy` applies only in its guest */
    bool serves_openat2; /* see openat2.h */
    bool writes_host;
    const cpu_set_t *cores; /* the cores that the command may use, or NULL */
};

/* Confines the calling process, and returns the descriptor on which its refused calls arrive. */
int notifier_install(const struct filter *filter);
/* Answers one waiting call, and adds it to the denials if it is to be reported. */
void notifier_answer(const struct notifier *notifier, struct result *result, struct arena *arena);
