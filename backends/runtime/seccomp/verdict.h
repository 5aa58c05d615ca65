/* Decides how to answer a system call that the filter did not allow. It looks only at registers,
 * which the command cannot change once the call has begun. */
#pragma once

#include "backends/api/policy.h"

#include <linux/seccomp.h>

struct verdict {
    enum { VERDICT_REFUSE, VERDICT_PERMIT, VERDICT_SET_AFFINITY } action;
    int error;     /* the errno of a refusal */
    char what[64]; /* empty unless it is to be reported */
    char hint[96];
    bool routine;
    bool setgid_only; /* a refused chmod that would be harmless on a directory */
};

struct verdict verdict_for(const struct seccomp_data *call, const struct policy *policy,
                           bool writes_host);
/* The same for an engine's call. Only a refused setuid or setgid mode is caused by the command, so
 * nothing else is reported. */
struct verdict verdict_for_engine(const struct seccomp_data *call, bool writes_host);
/* Refuses a policy whose extra calls would let the command leave a privileged file in a writable
 * host directory. */
bool verdict_check_policy(const struct policy *policy, bool writes_host, struct error *error);
