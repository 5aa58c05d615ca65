/* See landlock(7). A rule belongs to a file, whichever mount it is reached through. */
#include "backends/runtime/jail/landlock.h"

#include "backends/base/fd.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first version cannot allow a move between directories. The third adds truncation. */
enum { OLDEST_VERSION = 2, TRUNCATING_VERSION = 3 };

#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_ALL (2 * ACCESS_TRUNCATE - 1)
#define ACCESS_READ                                                                                \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_OF_FILES (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | ACCESS_WRITE)

struct ruleset {
    int rules;
    uint64_t handled;
};

int landlock_version(const struct policy *policy, bool engine_mounts)
{
    bool mounts = engine_mounts;
    for_each (call, &policy->seccomp_allow)
        mounts |= text_in_list(*call, "mount umount2 pivot_root move_mount", ' ');
    long version =
        mounts ? 0 : syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < OLDEST_VERSION ? 0 : (int)version;
}

static bool allow(const struct ruleset *ruleset, int file, uint64_t access)
{
    struct stat info;
    if (fstat(file, &info) < 0)
        return false;
    struct landlock_path_beneath_attr rule = {
        access & ruleset->handled & (S_ISDIR(info.st_mode) ? ACCESS_ALL : ACCESS_OF_FILES), file};
    return syscall(SYS_landlock_add_rule, ruleset->rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) ==
           0;
}

/* The command's filter may be loaded already, and it refuses openat2. That call is needed only for
 * a guest's root, and then the filter is loaded later. */
static bool allow_path(const struct ruleset *ruleset, int guest_root, const char *path,
                       uint64_t access)
{
    auto_fd file = guest_root < 0 ? open(path, O_PATH | O_CLOEXEC)
                                  : fd_open(guest_root, path, O_PATH, RESOLVE_IN_ROOT);
    return file >= 0 && allow(ruleset, file, access);
}

/* So that /dev/stdin and its like can be opened. Pipes are outside Landlock's concern. */
static bool allow_streams(const struct ruleset *ruleset)
{
    for (int stream = 0; stream < 3; stream++) {
        struct stat info;
        if (fstat(stream, &info) == 0 && (S_ISCHR(info.st_mode) || S_ISREG(info.st_mode)) &&
            !allow(ruleset, stream, S_ISCHR(info.st_mode) ? ACCESS_OF_FILES : ACCESS_READ))
            return false;
    }
    return true;
}

bool landlock_restrict(const struct rootfs_spec *root, int version, struct error *error)
{
    if (version == 0)
        return true;
    struct landlock_ruleset_attr wanted = {.handled_access_fs = version < TRUNCATING_VERSION
                                                                    ? ACCESS_ALL & ~ACCESS_TRUNCATE
                                                                    : ACCESS_ALL};
    auto_fd rules = (int)syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
    struct ruleset ruleset = {rules, wanted.handled_access_fs};
    const char *top = rootfs_command_root(root);
    auto_fd guest_root = text_equal(top, "/") ? -1 : open(top, O_PATH | O_CLOEXEC);
    bool built = rules >= 0 && allow_path(&ruleset, -1, "/", ACCESS_READ) &&
                 allow_path(&ruleset, -1, "/dev", ACCESS_WRITE) &&
                 allow_path(&ruleset, -1, "/proc", ACCESS_WRITE) && allow_streams(&ruleset);
    struct strings places = plan_writable_places(root->plan);
    for_each (place, &places)
        built = built && allow_path(&ruleset, guest_root, *place, ACCESS_ALL);
    return (built && syscall(SYS_landlock_restrict_self, rules, 0) == 0) ||
           fail_errno(error, "cannot apply the Landlock rules");
}
