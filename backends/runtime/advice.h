/* The narrow fix for each way in which a host can refuse a jail. `bx run` and `bx doctor` both give
 * it. The functions that take an error add the remedy to it and return false. */
#pragma once

#include "backends/api/doctor.h"

/* The host's settings that affect namespaces. */
struct host_traits {
    bool in_container;       /* Docker, Podman or the like */
    bool apparmor_restricts; /* Ubuntu's restriction on user namespaces */
    bool clone_disabled;     /* Debian's old switch */
    bool none_allowed;       /* user.max_user_namespaces is 0 */
    const char *executable;
};

/* The pure part of advice_namespaces. */
void advice_for_traits(const struct host_traits *traits, struct error *error);

bool advice_namespaces(struct error *error);
bool advice_proc(struct error *error);
bool advice_kernel(struct error *error);
bool advice_nested(struct error *error);
