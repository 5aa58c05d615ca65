/* Emulates the one use of openat2 that runsc needs. */
#pragma once

#include <linux/seccomp.h>

/* If the waiting call only looks up a directory, this carries it out, answers it and returns 0.
 * Otherwise it returns the errno that the caller must answer with, which is ENOSYS for any other
 * use of openat2. */
int openat2_serve(int notifier, const struct seccomp_notif *request);
