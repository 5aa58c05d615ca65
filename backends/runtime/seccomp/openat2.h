/* The one use of openat2 that runsc gets. */
#pragma once

#include <linux/seccomp.h>

/* Carries out a waiting call that only looks up a directory, and answers it. Returns 0 then, or
 * else the errno that it is still to be answered with: ENOSYS for any other use. */
int openat2_serve(int notifier, const struct seccomp_notif *request);
