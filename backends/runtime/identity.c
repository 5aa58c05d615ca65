/* User namespaces, id maps and capabilities. */
#include "backends/runtime/identity.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The start of a range that neither login.defs nor systemd hands out. Adding the process id gives
 * each run a user of its own, so runs share no per-user kernel quota and cannot signal each other.
 */
#define FIRST_SANDBOX_ID 0x70000000U
#define OVERFLOW_ID 65534U
#define ID_COUNT 4294967295U

static bool has_sys_admin(void)
{
    cap_flag_value_t held = CAP_CLEAR;
    cap_t current = cap_get_proc();
    if (current)
        cap_get_flag(current, CAP_SYS_ADMIN, CAP_EFFECTIVE, &held);
    cap_free(current);
    return held == CAP_SET;
}

bool identity_choose(struct identity *identity, const struct policy *policy, struct error *error)
{
    *identity = (struct identity){
        .host_uid = geteuid(), .host_gid = getegid(), .uid = policy->uid, .gid = policy->gid};
    /* The kernel's own files belong to the host's root, through any number of user namespaces.
     * That tells root from the "root" of a rootless container, who is an ordinary user. */
    struct stat kernel_file;
    if (stat("/proc/version", &kernel_file) < 0) {
        error_set_errno(error, "cannot read /proc");
        return fail_advising(error, "mount it with: mount -t proc proc /proc");
    }
    if (kernel_file.st_uid != identity->host_uid || identity->host_uid == OVERFLOW_ID)
        return true;
    if (identity->host_uid != 0) {
        error_set(error, "this user namespace disguises the host's root as user %u", geteuid());
        return fail_advising(error, "run bx outside it, or as a user who is not root on the host");
    }
    identity->role = has_sys_admin() ? BUILD_AS_ROOT : BUILD_AS_CONFINED_ROOT;
    identity->host_uid = identity->host_gid = FIRST_SANDBOX_ID + (uid_t)getpid();
    return true;
}

bool identity_give(const struct identity *identity, int directory, const char *name)
{
    return !identity_is_root(identity) ||
           fchownat(directory, name, identity->host_uid, identity->host_gid,
                    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

bool identity_map_confined_root(pid_t init, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", init);
    auto_fd process = open(path, O_PATH | O_CLOEXEC);
    if (process < 0 || !file_write(process, "uid_map", "0 0 4294967295") ||
        !file_write(process, "gid_map", "0 0 4294967295")) {
        error_set_errno(error, "cannot map users for root without CAP_SYS_ADMIN");
        return fail_advising(error, "run bx as an ordinary user (docker run --user), or grant "
                                    "CAP_SETUID, CAP_SETGID and CAP_SETFCAP");
    }
    return true;
}

bool identity_map_self(const struct identity *identity, struct error *error)
{
    char users[48];
    char groups[48];
    snprintf(users, sizeof users, "%u %u 1", identity->uid, identity->host_uid);
    snprintf(groups, sizeof groups, "%u %u 1", identity->gid, identity->host_gid);
    auto_fd self = open("/proc/self", O_PATH | O_CLOEXEC);
    /* gVisor has no "setgroups". */
    if (self < 0 || (!file_write(self, "setgroups", "deny") && errno != ENOENT && errno != EPERM) ||
        !file_write(self, "uid_map", users) || !file_write(self, "gid_map", groups))
        return fail_errno(error, "cannot map the sandbox's user");
    return true;
}

static bool add_to_set(cap_t sets, cap_flag_t which, uint64_t capabilities)
{
    for (cap_value_t each = 0; each < cap_max_bits(); each++)
        if ((capabilities & CAPABILITY(each)) && cap_set_flag(sets, which, 1, &each, CAP_SET) < 0)
            return false;
    return true;
}

/* Leaves the process with exactly these, permitted and effective. */
static bool set_only(uint64_t kept, bool inheritable)
{
    cap_t wanted = cap_init();
    bool done = wanted && add_to_set(wanted, CAP_PERMITTED, kept) &&
                add_to_set(wanted, CAP_EFFECTIVE, kept) &&
                add_to_set(wanted, CAP_INHERITABLE, inheritable ? kept : 0) &&
                cap_set_proc(wanted) == 0;
    cap_free(wanted);
    return done;
}

bool identity_leave_root(const struct identity *identity, struct error *error)
{
    uid_t uid = identity->host_uid;
    gid_t gid = identity->host_gid;
    /* CAP_SYS_ADMIN is kept because some hosts let nobody else create a user namespace. */
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 ||
        prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setresuid(uid, uid, uid) < 0 ||
        !set_only(CAPABILITY(CAP_SYS_ADMIN), false)) {
        error_set_errno(error, "cannot change from root to user %u", uid);
        return fail_advising(error, "run bx as an ordinary user");
    }
    return true;
}

bool identity_limit_bounding_set(uint64_t kept, struct error *error)
{
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        if (!(kept & CAPABILITY(capability)) && cap_drop_bound(capability) < 0)
            return fail_errno(error, "cannot empty the capability bounding set");
    return true;
}

/* The ambient set is a subset of the permitted and inheritable ones, and shrinks with them. It is
 * how a user who is not root takes a capability through exec. */
static bool drop(uint64_t kept, bool ambient, struct error *error)
{
    bool dropped = set_only(kept, ambient);
    for (cap_value_t each = 0; dropped && ambient && each < cap_max_bits(); each++)
        dropped = !(kept & CAPABILITY(each)) || cap_set_ambient(each, CAP_SET) == 0;
    if (!dropped)
        return fail_errno(error, "cannot drop capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set no-new-privileges");
    return true;
}

bool identity_drop_privileges(uint64_t kept, struct error *error)
{
    return drop(kept, false, error);
}

bool identity_drop_for_exec(uint64_t kept, bool as_root, struct error *error)
{
    return identity_limit_bounding_set(kept, error) && drop(kept, !as_root, error);
}

bool identity_use_only(uint64_t wanted, struct error *error)
{
    cap_t sets = cap_get_proc();
    bool done = sets && cap_clear_flag(sets, CAP_EFFECTIVE) == 0;
    for (cap_value_t each = 0; done && each < cap_max_bits(); each++) {
        cap_flag_value_t permitted = CAP_CLEAR;
        cap_get_flag(sets, each, CAP_PERMITTED, &permitted);
        done = !(wanted & CAPABILITY(each)) ||
               cap_set_flag(sets, CAP_EFFECTIVE, 1, &each, permitted) == 0;
    }
    done = done && cap_set_proc(sets) == 0;
    cap_free(sets);
    return done || fail_errno(error, "cannot change capabilities");
}

/* The owner becomes the command's user. Everyone else stays who they are, because overlayfs cannot
 * copy up a file whose group has no mapping. */
static bool write_idmap(int process, const char *file, unsigned owner, unsigned sandbox)
{
    unsigned low = owner < sandbox ? owner : sandbox;
    unsigned high = owner < sandbox ? sandbox : owner;
    const unsigned others[][2] = {{0, low}, {low + 1, high}, {high + 1, ID_COUNT}};
    char map[160];
    int length = snprintf(map, sizeof map, "%u %u 1\n", owner, sandbox);
    for_each_in (range, others)
        if ((*range)[0] < (*range)[1])
            length += snprintf(map + length, sizeof map - (size_t)length, "%u %u %u\n", (*range)[0],
                               (*range)[0], (*range)[1] - (*range)[0]);
    return file_write(process, file, map);
}

/* Shares the caller's memory and descriptors. It opens its own /proc entry, since the caller knows
 * it by a process id of another namespace. */
__attribute__((no_sanitize("address"))) static int open_own_entry(void *process)
{
    *(int *)process = open("/proc/self", O_PATH | O_CLOEXEC);
    return 0;
}

int identity_open_idmap(const struct identity *identity, uid_t owner, gid_t group)
{
    /* Only a process can make a user namespace, but it need not stay: until it is reaped, its maps
     * can still be written and the namespace opened. */
    _Alignas(16) char stack[16384];
    auto_fd process = -1;
    pid_t helper = clone(open_own_entry, stack + sizeof stack,
                         CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, &process);
    if (helper < 0)
        return -1;
    int idmap = -1;
    if (process >= 0 && write_idmap(process, "uid_map", owner, identity->host_uid) &&
        write_idmap(process, "gid_map", group, identity->host_gid))
        idmap = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    int saved = errno;
    waitpid(helper, NULL, __WALL);
    errno = saved;
    return idmap;
}
