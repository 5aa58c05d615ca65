/* What the checks of `bx doctor` work with. A check tries one mechanism in a real sandbox, and
 * records a finding. Every trial is small enough to be harmless if the mechanism fails. */
#pragma once

#include "backends/api/result.h"

enum health {
    HEALTH_OK,
    HEALTH_WARN, /* bx works, with a weaker or slower mechanism or one limitation */
    HEALTH_FAIL,
};

struct finding {
    const char *name;
    enum health health;
    const char *detail;
    const char *fix; /* or NULL */
};

struct findings {
    VECTOR_OF(struct finding);
};

struct doctor {
    struct arena *arena;
    /* Runs a command under the built-in defaults. `settings` holds KEY=VALUE assignments, with
     * spaces between them. */
    void (*run)(struct doctor *doctor, const char *workspace, const char *settings,
                const char *const *argv);
    struct result result; /* of the last command */
    const char *scratch;  /* for a backend with modules: a temporary directory */
    struct findings findings;
};

/* Runs shell text as `run` does. */
void doctor_try(struct doctor *doctor, const char *workspace, const char *settings,
                const char *script);
/* Whether the last command exited with 0. */
bool doctor_succeeded(const struct doctor *doctor);
/* Records a finding. Returns false for HEALTH_FAIL. */
bool doctor_note(struct doctor *doctor, const char *name, enum health health, const char *detail,
                 const char *fix);
/* Records the last command's error if it could not start, and otherwise whether it `worked`. */
bool doctor_judge(struct doctor *doctor, const char *name, bool worked, const char *detail);

/* runtime/advice.c: what the doctor asks about the host. */
/* Fails on a kernel that is too old to build the jail as promised. */
bool host_check_kernel(struct error *error);
/* Says how to get limits that the kernel enforces. */
const char *host_cgroup_advice(struct arena *arena);
