/* Runs the compiled filters, in a BPF interpreter, on every system call number. */
#include "backends/runtime/seccomp/filter.h"
#include "backends/runtime/seccomp/ranges.h"
#include "backends/runtime/seccomp/syscalls.h"
#include "test/unit/check.h"

#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>

enum { FELL_OFF = 1, BAD_INSTRUCTION = 2 };

static uint32_t interpret(const struct filter *filter, struct seccomp_data call)
{
    uint32_t value = 0;
    size_t at = 0;
    for (; at < filter->length; at++) {
        struct sock_filter step = filter->code[at];
        switch (step.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&value, (char *)&call + step.k, sizeof value);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= step.k;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += value == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += value >= step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += value > step.k ? step.jt : step.jf;
            break;
        case BPF_RET | BPF_K:
            return step.k;
        default:
            return BAD_INSTRUCTION;
        }
    }
    return at == filter->length ? FELL_OFF : BAD_INSTRUCTION;
}

static bool allows(const struct filter *filter, int number, uint32_t arch)
{
    return interpret(filter, (struct seccomp_data){.nr = number, .arch = arch}) ==
           SECCOMP_RET_ALLOW;
}

static void filters_are_their_lists(struct test *test)
{
    uint32_t native = seccomp_arch_native();
    for (int number = -2; number < 2 * RANGES_CALLS; number++) {
        char *known = number < 0 ? NULL : seccomp_syscall_resolve_num_arch(native, number);
        const char *name = text_format(test->arena, "%s", known ? known : "unknown");
        free(known);
        bool basic = syscalls_include(&syscalls_basic, name);
        bool roomy = syscalls_include(&syscalls_unless_strict, name);
        if (!syscalls_include(&syscalls_checked, name)) {
            check_that(test, allows(&filter_default, number, native) == (basic || roomy), name,
                       __FILE__, __LINE__);
            check_that(test, allows(&filter_strict, number, native) == basic, name, __FILE__,
                       __LINE__);
        }
        CHECK(!(basic || roomy) || !(syscalls_include(&syscalls_dangerous, name) ||
                                     syscalls_include(&syscalls_checked, name)));
        CHECK(!allows(&filter_default, number, SCMP_ARCH_X86) &&
              !allows(&filter_default, number, SCMP_ARCH_ARM));
        CHECK(!allows(&filter_default, number | 0x40000000, native));
    }
}

static void guests_get_verdicts(struct test *test)
{
    struct policy policy = {.seccomp_deny = text_split(test->arena, "fchmod getpid", " ")};
    struct filter filter;
    struct error error;
    CHECK(filter_for_guest(&filter, test->arena, &policy, &error));
    const struct {
        int number;
        uint64_t first, third;
        uint32_t expected;
    } calls[] = {
        {SCMP_SYS(read), 0, 0, SECCOMP_RET_ALLOW},
        {SCMP_SYS(getpid), 0, 0, SECCOMP_RET_ERRNO | EPERM},
        {SCMP_SYS(mount), 0, 0, SECCOMP_RET_ERRNO | EPERM},
        {SCMP_SYS(clone), CLONE_NEWUSER, 0, SECCOMP_RET_ERRNO | EPERM},
        {SCMP_SYS(fchmod), 0, 0, SECCOMP_RET_ERRNO | EPERM},
        {SCMP_SYS(fchmodat), 0, S_ISUID, SECCOMP_RET_ALLOW},
        {SCMP_SYS(socket), 40, 0, SECCOMP_RET_ERRNO | EAFNOSUPPORT},
        {SCMP_SYS(io_uring_setup), 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
        {900, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
    };
    for_each_in (call, calls)
        CHECK(interpret(&filter, (struct seccomp_data){call->number,
                                                       seccomp_arch_native(),
                                                       0,
                                                       {call->first, 0, call->third}}) ==
              call->expected);
    CHECK(interpret(&filter,
                    (struct seccomp_data){.nr = SCMP_SYS(fchmodat), .arch = SCMP_ARCH_X86}) ==
          (SECCOMP_RET_ERRNO | ENOSYS));
    CHECK(allows(&filter_engine, SCMP_SYS(mount), seccomp_arch_native()));
    CHECK(!allows(&filter_engine, SCMP_SYS(fsetxattr), seccomp_arch_native()));
    CHECK(!allows(&filter_engine, SCMP_SYS(bpf), seccomp_arch_native()));
}

static void ranges_are_exact(struct test *test)
{
    /* With a period of 2 the search is long enough to need far jumps. */
    for (int period = 1; period < 40; period += 1 + period / 4) {
        bool allowed[RANGES_CALLS];
        for (int number = 0; number < RANGES_CALLS; number++)
            allowed[number] = number % period == 0;
        struct program program = ranges_compile(test->arena, 7, allowed);
        struct filter filter = {program.items, program.count};
        for (int number = -1; number <= RANGES_CALLS + 1; number++) {
            bool expected = number >= 0 && number < RANGES_CALLS && allowed[number];
            CHECK(interpret(&filter, (struct seccomp_data){.nr = number, .arch = 7}) ==
                  (expected ? SECCOMP_RET_ALLOW : FELL_OFF));
            CHECK(interpret(&filter, (struct seccomp_data){.nr = number, .arch = 8}) == FELL_OFF);
        }
    }
}

const struct test_case seccomp_tests[] = {
    {"the built-in filters allow their lists and nothing else", filters_are_their_lists},
    {"the search over ranges is exact for any set of calls", ranges_are_exact},
    {"a guest's filter has the verdicts compiled in", guests_get_verdicts},
    {NULL, NULL},
};
