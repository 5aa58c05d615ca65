/* Builds the filter in three stages, each of which decides or falls through to the next: the calls
 * that are allowed outright, the refused ioctl requests, and the checks on arguments. */
#include "backends/runtime/seccomp/filter.h"

#include "backends/base/fd.h"
#include "backends/runtime/seccomp/ranges.h"
#include "backends/runtime/seccomp/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <unistd.h>

#define EQUALS(argument, value)                                                                    \
    {                                                                                              \
        argument, SCMP_CMP_EQ, value, 0                                                            \
    }
#define LACKS(argument, bits)                                                                      \
    {                                                                                              \
        argument, SCMP_CMP_MASKED_EQ, bits, 0                                                      \
    }
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

/* A checked call is allowed if any one of its rows matches. sched_setaffinity has no row: init
 * carries it out, so that the command cannot leave its cores. */
static const struct condition {
    const char *name;
    unsigned count;
    struct scmp_arg_cmp tests[2];
} conditions[] = {
    {"clone", 1, {LACKS(0, NAMESPACE_FLAGS)}},
    {"ioctl", 0, {{0}}}, /* but see compile_ioctl_denylist */
    {"socket", 1, {EQUALS(0, AF_UNIX)}},
    {"socket", 1, {EQUALS(0, AF_INET)}},
    {"socket", 1, {EQUALS(0, AF_INET6)}},
    {"socket", 2, {EQUALS(0, AF_NETLINK), EQUALS(2, NETLINK_ROUTE)}},
    {"socketpair", 1, {EQUALS(0, AF_UNIX)}},
    {"personality", 1, {LACKS(0, 0xffffffffU & ~(unsigned)(ADDR_NO_RANDOMIZE | PER_LINUX32))}},
    {"personality", 1, {{0, SCMP_CMP_MASKED_EQ, 0xffffffffU, 0xffffffffU}}},
    {"open", 1, {LACKS(1, CREATING)}},
    {"open", 1, {LACKS(2, SETID_BITS)}},
    {"openat", 1, {LACKS(2, CREATING)}},
    {"openat", 1, {LACKS(3, SETID_BITS)}},
    {"creat", 1, {LACKS(1, SETID_BITS)}},
    {"mknod", 1, {LACKS(1, SETID_BITS)}},
    {"mknodat", 1, {LACKS(2, SETID_BITS)}},
    {"chmod", 1, {LACKS(1, SETID_BITS)}},
    {"fchmod", 1, {LACKS(1, SETID_BITS)}},
    {"fchmodat", 1, {LACKS(2, SETID_BITS)}},
    {"fchmodat2", 1, {LACKS(2, SETID_BITS)}},
};

struct compiler {
    struct arena *arena;
    const struct policy *policy;
    scmp_filter_ctx context;
    bool plainly_allowed[RANGES_CALLS];
    int status; /* the first failure, as a negative errno */
};

static void keep_status(struct compiler *compiler, int status)
{
    compiler->status = compiler->status ? compiler->status : status;
}

static void begin(struct compiler *compiler, uint32_t otherwise)
{
    compiler->context = seccomp_init(otherwise);
    keep_status(compiler, compiler->context ? 0 : -ENOMEM);
    keep_status(compiler,
                seccomp_attr_set(compiler->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY));
    /* Asks for a binary search tree. That speeds up loading too, since the kernel then runs the
     * filter once for every call number. */
    keep_status(compiler, seccomp_attr_set(compiler->context, SCMP_FLTATR_CTL_OPTIMIZE, 2));
}

static void add_rule(struct compiler *compiler, uint32_t action, const struct condition *rule)
{
    int number = seccomp_syscall_resolve_name(rule->name);
    if (number >= 0 && !strings_contain(&compiler->policy->seccomp_deny, rule->name))
        keep_status(compiler, seccomp_rule_add_array(compiler->context, action, number, rule->count,
                                                     rule->tests));
}

static void allow_names(struct compiler *compiler, const struct strings *names)
{
    for_each (name, names) {
        int number = seccomp_syscall_resolve_name(*name);
        if (number >= RANGES_CALLS)
            add_rule(compiler, SCMP_ACT_ALLOW, &(struct condition){.name = *name});
        else if (number >= 0 && !strings_contain(&compiler->policy->seccomp_deny, *name))
            compiler->plainly_allowed[number] = true;
    }
}

static void allow_lists(struct compiler *compiler, const struct syscall_lists *lists)
{
    for (size_t i = 0; i < lists->count; i++) {
        struct strings names = text_split(compiler->arena, lists->lists[i], " ");
        allow_names(compiler, &names);
    }
}

/* Appends the finished BPF to `file`, and returns the number of instructions now in it. */
static size_t finish(struct compiler *compiler, int file)
{
    keep_status(compiler, seccomp_export_bpf(compiler->context, file));
    seccomp_release(compiler->context);
    off_t size = lseek(file, 0, SEEK_CUR);
    return size < 0 ? 0 : (size_t)size / sizeof(struct sock_filter);
}

/* libseccomp cannot express "all but these values" within an allowlist, so this denylist runs
 * before it. The kernel reads only the low 32 bits of an ioctl request, so the comparison must
 * ignore the rest. */
static size_t compile_ioctl_denylist(struct compiler *compiler, int file)
{
#define AS_RULE(request) {"ioctl", 1, {{1, SCMP_CMP_MASKED_EQ, 0xffffffffU, request}}},
    static const struct condition refused[] = {REFUSED_IOCTLS(AS_RULE)};
    begin(compiler, SCMP_ACT_ALLOW);
    for_each_in (rule, refused)
        add_rule(compiler, SCMP_ACT_NOTIFY, rule);
    return finish(compiler, file);
}

static void compile_allowlist(struct compiler *compiler, int file)
{
    const struct policy *policy = compiler->policy;
    begin(compiler, SCMP_ACT_NOTIFY);
    allow_lists(compiler, &syscalls_basic);
    if (!policy->seccomp_strict)
        allow_lists(compiler, &syscalls_unless_strict);
    allow_names(compiler, &policy->seccomp_allow);
    for_each_in (condition, conditions)
        add_rule(compiler, SCMP_ACT_ALLOW, condition);
    /* libc tries clone3 for every thread, so the filter answers it without waking init. */
    if (!strings_contain(&policy->seccomp_allow, "clone3"))
        add_rule(compiler, SCMP_ACT_ERRNO(ENOSYS), &(struct condition){.name = "clone3"});
    finish(compiler, file);
}

bool filter_compile(struct filter *filter, struct arena *arena, const struct policy *policy,
                    struct error *error)
{
    struct compiler compiler = {.arena = arena, .policy = policy};
    auto_fd file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0)
        return fail_errno(error, "cannot compile the seccomp filter");
    /* Setting the API level stops libseccomp from probing the kernel, which may be that of a build
     * machine. */
    keep_status(&compiler, seccomp_api_set(6));
    size_t denylist_length = compile_ioctl_denylist(&compiler, file);
    compile_allowlist(&compiler, file);
    size_t size = 0;
    void *bytes = lseek(file, 0, SEEK_SET) < 0 ? NULL : fd_read_all(arena, file, 1U << 20, &size);
    if (compiler.status || !bytes) {
        errno = compiler.status ? -compiler.status : errno;
        return fail_errno(error, "cannot compile the seccomp filter");
    }
    /* Joins the two programs, since one loads faster than two: wherever the denylist would allow a
     * call, it jumps to the allowlist instead. */
    struct sock_filter *code = bytes;
    for (size_t i = 0; i < denylist_length; i++)
        if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SCMP_ACT_ALLOW)
            code[i] =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(denylist_length - i - 1));
    struct program program = ranges_compile(arena, seccomp_arch_native(), compiler.plainly_allowed);
    for (size_t i = 0; i < size / sizeof *code; i++)
        vector_push(arena, &program, code[i]);
    *filter = (struct filter){program.items, program.count};
    return true;
}

/* Linux allows a process only one filter with SECCOMP_FILTER_FLAG_NEW_LISTENER, and the jail's
 * notifier has taken it. runsc first tests whether the flag is supported, and would then die of
 * EBUSY. If it gets EINVAL, as from an old kernel, it does without. */
static void deny_new_listener(struct arena *arena, struct program *program)
{
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SCMP_SYS(seccomp), 0, 3),
        /* The low half of the flags: gVisor runs on little-endian processors only. */
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
    };
    for_each_in (step, steps)
        vector_push(arena, program, *step);
}

bool filter_compile_engine(struct filter *filter, struct arena *arena, struct error *error)
{
    /* An engine has capabilities in its own user namespace, so with setxattr it could set a file
     * capability on a host file. */
    const struct policy policy = {.seccomp_allow = text_split(arena, syscalls_engine.lists[0], " "),
                                  .seccomp_deny =
                                      text_split(arena, "setxattr lsetxattr fsetxattr", " ")};
    struct program program = {0};
    if (!filter_compile(filter, arena, &policy, error))
        return false;
    deny_new_listener(arena, &program);
    for (size_t i = 0; i < filter->length; i++)
        vector_push(arena, &program, filter->code[i]);
    *filter = (struct filter){program.items, program.count};
    return true;
}

static bool refuse_unknown(const char *name, struct error *error)
{
    auto_arena arena = {0};
    struct strings known = {0};
    for (int number = 0; number < 1024; number++) {
        char *spelling = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
        if (spelling)
            vector_push(&arena, &known, text_format(&arena, "%s", spelling));
        free(spelling);
    }
    return fail(error, "unknown system call '%s'; did you mean '%s'?", name,
                text_nearest(name, &known));
}

bool policy_check_syscall(const char *name, bool allowing, struct error *error)
{
    if (seccomp_syscall_resolve_name(name) == __NR_SCMP_ERROR)
        return refuse_unknown(name, error);
    if (allowing && syscalls_include(&syscalls_checked, name))
        return fail(
            error, "%s is allowed already, and the checks on its arguments cannot be lifted", name);
    if (!allowing && text_in_list(name, "execve exit exit_group sendmsg", ' '))
        return fail(error, "%s cannot be denied: starting and ending a command takes it", name);
    return true;
}
