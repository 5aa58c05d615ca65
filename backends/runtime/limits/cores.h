/* The cores that a command is held to. They make `nproc` agree with the CPU limit, and where there
 * is no cgroup they are the limit. */
#pragma once

#include "backends/base/text.h"

#include <sched.h>
#include <stdint.h>

enum { MOST_RESERVATIONS = 16 };

struct cores {
    cpu_set_t allowed; /* the caller's */
    cpu_set_t set;
    bool pinned; /* the command may not leave the set */
    int reservations[MOST_RESERVATIONS];
    size_t reservation_count;
};

/* Prefers cores that no other run has reserved. The reservations last until cores_release. */
void cores_choose(struct cores *cores, uint64_t millicores);
void cores_release(struct cores *cores);

/* Left to itself, the scheduler often runs init and the command in turn on one core while both are
 * starting. So bx forks init with `stay`, and init sends the command off to its own cores. Both are
 * hints, and do nothing unless the command has fewer cores than the caller. */
void cores_stay(const struct cores *cores);
void cores_roam(const struct cores *cores);
void cores_send_off(const struct cores *cores, pid_t command);

/* The set in the kernel's list format, with a newline. */
const char *cores_list(const struct cores *cores, struct arena *arena);
