/* The seccomp filter. It allows what is on the lists and sends every other call to init, where
 * verdict.h decides how it fails and whether it is reported. */
#pragma once

#include "backends/api/policy.h"

#include <linux/filter.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)
#define SETID_BITS (S_ISUID | S_ISGID)

/* ioctl requests that put input into a terminal, or load a line discipline. */
#define REFUSED_IOCTLS(X) X(TIOCSTI) X(TIOCLINUX) X(TIOCSETD)

struct filter {
    const struct sock_filter *code;
    size_t length;
};

/* Compiles the policy's filter with libseccomp. That takes longer than all the rest of starting a
 * sandbox. */
bool filter_compile(struct filter *filter, struct arena *arena, const struct policy *policy,
                    struct error *error);

/* Compiles the filter under which runsc runs. The command's own filter is loaded in the guest. */
bool filter_compile_engine(struct filter *filter, struct arena *arena, struct error *error);

/* Prepends a rule that makes `call` fail with the errno `number`, without a report. */
void filter_refuse_first(struct filter *filter, struct arena *arena, int call, int number);

/* The built-in filters, which export.c compiles when bx is built. */
extern const struct filter filter_default, filter_strict, filter_engine;

/* choice.c: returns a built-in filter, or compiles one if the policy allows or denies calls of its
 * own. */
bool filter_for(struct filter *filter, struct arena *arena, const struct policy *policy,
                struct error *error);
/* The same for a guest. There is no notifier there, so the verdicts are compiled into the
 * filter. */
bool filter_for_guest(struct filter *filter, struct arena *arena, const struct policy *policy,
                      struct error *error);
