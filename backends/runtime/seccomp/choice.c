/* Picks the filter for a policy, and adapts it for a guest. */
#include "backends/runtime/seccomp/filter.h"
#include "backends/runtime/seccomp/ranges.h"
#include "backends/runtime/seccomp/syscalls.h"
#include "backends/runtime/seccomp/verdict.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/socket.h>

bool filter_for(struct filter *filter, struct arena *arena, const struct policy *policy,
                struct error *error)
{
    if (policy->seccomp_allow.count > 0 || policy->seccomp_deny.count > 0)
        return filter_compile(filter, arena, policy, error);
    *filter = policy->seccomp_strict ? filter_strict : filter_default;
    return true;
}

/* Appends a rule with the verdict for each named call. The jail's own filter protects the host's
 * files, so a guest need not refuse a setuid mode. */
static void append_verdicts(struct arena *arena, struct program *program,
                            const struct policy *policy, const struct strings *names)
{
    for_each (name, names) {
        struct seccomp_data call = {.nr = seccomp_syscall_resolve_name(*name),
                                    .arch = seccomp_arch_native(),
                                    .args = {AF_PACKET}};
        struct verdict verdict = verdict_for(&call, policy, false);
        if (call.nr < 0 || verdict.error == ENOSYS)
            continue;
        vector_push(arena, program, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call.nr, 0, 1));
        vector_push(arena, program,
                    BPF_STMT(BPF_RET | BPF_K, verdict.action == VERDICT_REFUSE
                                                  ? SECCOMP_RET_ERRNO | (uint32_t)verdict.error
                                                  : SECCOMP_RET_ALLOW));
    }
}

bool filter_for_guest(struct filter *filter, struct arena *arena, const struct policy *policy,
                      struct error *error)
{
    if (!filter_for(filter, arena, policy, error))
        return false;
    struct program program = {0};
    for (size_t i = 0; i < filter->length; i++) {
        struct sock_filter step = filter->code[i];
        if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_USER_NOTIF)
            step =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(filter->length - i - 1));
        vector_push(arena, &program, step);
    }
    const struct sock_filter unknown = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
    const struct sock_filter head[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0),
        unknown,
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    for_each_in (step, head)
        vector_push(arena, &program, *step);
    append_verdicts(arena, &program, policy, &policy->seccomp_deny);
    const struct syscall_lists *const refusable[] = {&syscalls_checked, &syscalls_dangerous,
                                                     &syscalls_unless_strict};
    for_each_in (lists, refusable) {
        for (size_t i = 0; i < (*lists)->count; i++) {
            struct strings names = text_split(arena, (*lists)->lists[i], " ");
            append_verdicts(arena, &program, policy, &names);
        }
    }
    vector_push(arena, &program, unknown);
    *filter = (struct filter){program.items, program.count};
    return true;
}

void filter_refuse_first(struct filter *filter, struct arena *arena, int call, int number)
{
    const struct sock_filter head[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)number),
    };
    struct program program = {0};
    for_each_in (step, head)
        vector_push(arena, &program, *step);
    for (size_t i = 0; i < filter->length; i++)
        vector_push(arena, &program, filter->code[i]);
    *filter = (struct filter){program.items, program.count};
}
