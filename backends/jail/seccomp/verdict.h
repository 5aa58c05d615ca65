/* What becomes of a system call that the filter did not allow. Only registers are looked at, which
 * the command cannot change once the call has begun. */
#pragma once

#include "backends/policy.h"

#include <linux/seccomp.h>

struct verdict {
    enum { VERDICT_REFUSE, VERDICT_PERMIT, VERDICT_SET_AFFINITY } action;
    int error;     /* the errno of a refusal */
    char what[64]; /* empty unless it is to be reported */
    char hint[96];
    bool routine;
};

struct verdict verdict_for(const struct seccomp_data *call, const struct policy *policy,
                           bool writes_host);
/* Refuses a policy whose extra calls would defeat the guard on the host's directories. */
bool verdict_check_policy(const struct policy *policy, bool writes_host, struct error *error);
