/* Removes or restores a file of the host's that an apply has moved aside. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { LONGEST_STEM = 200 };

/* The kernel grants a read lease only on a file that nobody has open for writing. A network file
 * system refuses one for reasons of its own. */
bool file_is_being_written(int parent, const char *name)
{
    struct statfs system;
    auto_fd file = project_open_file(parent, name);
    /* If someone breaks the lease before the file is closed, the kernel sends SIGURG, which is
     * ignored. */
    return file >= 0 && fcntl(file, F_SETSIG, SIGURG) == 0 &&
           fcntl(file, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN && fstatfs(file, &system) == 0 &&
           system.f_type != NFS_SUPER_MAGIC && system.f_type != SMB2_SUPER_MAGIC &&
           system.f_type != CIFS_SUPER_MAGIC;
}

bool rename_to_free_name(int parent, const char *from, const char *to)
{
    if (renameat2(parent, from, parent, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    /* NFS and some FUSE file systems take no flags. Looking first leaves a short race. */
    if (entry_exists(parent, to)) {
        errno = EEXIST;
        return false;
    }
    return renameat(parent, from, parent, to) == 0;
}

/* Nobody can open the file by its old name any more. So if nobody has it open for writing now, it
 * will not change. */
bool displaced_is_expected(const struct attempt *attempt, const struct change *change, int parent)
{
    auto_arena arena = {0};
    const char *displaced = attempt_name(attempt, &arena, change, false);
    return !file_is_being_written(parent, displaced) &&
           change_matches_old(attempt->project->kept, change, parent, displaced);
}

const char *conflict_name(struct arena *arena, const char *name, const char *id)
{
    /* A long name is cut between two characters, since some file systems take only UTF-8. */
    int length = (int)strnlen(name, LONGEST_STEM);
    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    return text_format(arena, "%.*s.bx-conflict-%s", length, name, id);
}

/* The host has saved two versions, and only one can have the name. The displaced one gets
 * another. */
static bool save_as_conflict(const struct attempt *attempt, const struct change *change, int parent,
                             const char *displaced)
{
    struct arena *arena = attempt->project->kept->arena;
    const char *name = conflict_name(arena, path_name(change->path), displaced + strlen(".bx-"));
    if (!rename_to_free_name(parent, displaced, name))
        return false;
    vector_push(arena, &attempt->apply->notes,
                text_format(arena, "a version of %s that the host saved meanwhile is now %s",
                            change->path, name));
    return true;
}

static bool is_new_version(const struct attempt *attempt, const struct change *change, int parent,
                           const char *name)
{
    return change->new.mode && !file_is_being_written(parent, name) &&
           change_matches_new(attempt->project->kept, change, parent, name);
}

static bool put_back(const struct attempt *attempt, const struct change *change, int parent,
                     const char *displaced)
{
    const char *name = path_name(change->path);
    if (rename_to_free_name(parent, displaced, name))
        return true;
    if (errno != EEXIST)
        return false;
    /* The exchange may again displace a file of the host's, if the host has just saved over the new
     * one. */
    if (is_new_version(attempt, change, parent, name) &&
        renameat2(parent, displaced, parent, name, RENAME_EXCHANGE) == 0 &&
        is_new_version(attempt, change, parent, displaced))
        return unlinkat(parent, displaced, 0) == 0;
    return save_as_conflict(attempt, change, parent, displaced);
}

bool displaced_resolve(const struct attempt *attempt, const struct change *change, int parent,
                       bool *restored)
{
    auto_arena arena = {0};
    const char *name = path_name(change->path);
    const char *displaced = attempt_name(attempt, &arena, change, false);
    if (!entry_exists(parent, displaced))
        return errno == ENOENT;
    if (displaced_is_expected(attempt, change, parent)) {
        /* An apply may have been killed between moving the old file away and the new one in. */
        bool replaced =
            !change->new.mode || entry_exists(parent, name) ||
            rename_to_free_name(parent, attempt_name(attempt, &arena, change, true), name);
        if (replaced)
            return unlinkat(parent, displaced, 0) == 0;
    } else if (is_new_version(attempt, change, parent, displaced)) {
        return unlinkat(parent, displaced, 0) == 0;
    }
    *restored = true;
    return put_back(attempt, change, parent, displaced);
}
