/* A plan lists every file and variable that a command will see. planner.h makes one from a policy,
 * before the sandbox exists, and runtime/mount/ carries it out. */
#pragma once

#include "backends/api/backend.h"

#include <sys/stat.h>

#define SANDBOX_USER "sandbox"
#define SANDBOX_HOSTNAME "bx"
/* Holds the files of an engine. No grant may be mounted there. */
#define ENGINE_DIRECTORY "/.bx"
/* Exists in every sandbox, and tells a nested bx why it cannot build another. */
#define SANDBOX_MARKER "/etc/bx-sandbox"

#define SYSTEM_DIRECTORIES "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"

enum mount_kind {
    MOUNT_SYSTEM,        /* a read-only bind of something that only the administrator writes */
    MOUNT_ENGINE_SYSTEM, /* the same under an image, where only an engine with a guest sees it */
    MOUNT_RO,            /* read-only; its sockets and FIFOs do not reach the host */
    MOUNT_RW,            /* writes reach the host */
    MOUNT_COW,           /* writes go to the run's disk */
    MOUNT_COPY,          /* copied to the run's disk */
    MOUNT_SOCKET,        /* one Unix socket of the host */
    MOUNT_SCRATCH,       /* an empty directory on the run's disk */
    MOUNT_TMPFS,         /* an empty directory with a size of its own */
    MOUNT_GUEST_ROOT, /* all that is mounted so far, again, for an engine to serve to its guest */
    MOUNT_LATE,       /* LATE_DIRECTORY, whose mounts propagate to the engine */
    MOUNT_ALIAS,      /* /work again, at the workspace's host path */
};

struct plan_mount {
    enum mount_kind kind;
    const char *source; /* a host path without links, or NULL */
    const char *target;
    const char *named; /* the source as the policy spells it, or NULL */
    struct stat info;  /* of the source when it was checked */
    uint64_t size;
    bool in_home;  /* the policy has named its target as a path below "~" */
    bool as_owner; /* started by root, the command acts as the source's owner here */
    bool workspace;
    bool git_dir; /* the workspace's git directory, where that lies outside it */
    bool toolchain;
    bool searched; /* plan_protect has looked in it for what needs a mask */
};

/* In the order in which they are applied, so the one that shows the least is on top. */
enum mask_kind {
    MASK_FREEZE,  /* it cannot be changed on the host */
    MASK_REPLACE, /* other content stands in */
    MASK_STUB,    /* blanks of the same names and sizes stand in, since git may track them */
    MASK_HIDE,    /* an empty file or directory stands in */
    MASK_KINDS,
};

/* A mask names a host path, and applies in every mount that contains that path. */
struct plan_mask {
    enum mask_kind kind;
    const char *path;
    const char *content;
    const struct plan_file *files; /* for a directory that is replaced; ends with a NULL path */
    bool creates; /* a replacement for a missing file, which only a private tree gets */
};

/* A file that bx writes into the sandbox's root, or a link if `link` is set. */
struct plan_file {
    const char *path, *content, *link;
    size_t size;      /* of content that is not text */
    bool engine_only; /* like a MOUNT_ENGINE_SYSTEM */
};

/* Where a path that bx itself is to read or write led when the gate judged it. */
struct judged_path {
    const char *named, *real;
    struct stat info; /* all zero if nothing was there */
};

struct judged_paths {
    VECTOR_OF(struct judged_path);
};

/* The host's file for the command's first word. */
struct plan_program {
    const char *name;   /* that word; NULL if there is no command */
    const char *path;   /* NULL if no such file was found, or it may not be read */
    bool on_path;       /* the user's PATH or the system chose it, and not the project */
    const char *opened; /* the path of a descriptor that the gate keeps open on it, or NULL */
};

/* A link to git's configuration that bx does not follow, and the repository that has it. */
struct unread_config {
    const char *link, *root;
};

struct plan_mounts {
    VECTOR_OF(struct plan_mount);
};

struct plan_masks {
    VECTOR_OF(struct plan_mask);
};

/* Is told of each directory before plan_protect reads in it. */
struct plan_observer {
    void (*reads)(struct plan_observer *observer, const char *directory);
};

/* The plan of a ceiling or a token, from which a live sandbox renews the imposed masks. */
struct plan_bound {
    const struct plan *plan;
    bool unhides; /* what it hides has been approved, and is not imposed */
};

struct plan_bounds {
    VECTOR_OF(struct plan_bound);
};

/* The fields are grouped by the step of planner.h that fills them in. */
struct plan {
    /* plan_begin */
    struct arena *arena;
    const struct policy *policy;
    const char *host_cwd, *host_home, *real_home; /* each may be NULL */
    struct strings own_directories;               /* the real paths of bx's own */
    struct strings missing_own_directories;       /* the names of those that did not exist yet */
    struct strings secret_files;

    /* plan_resolve and plan_find_program */
    const char *workspace;     /* its host path; NULL if /work starts empty */
    bool aliased;              /* it appears at that path as well */
    const char *home, *cwd;    /* inside */
    struct plan_mounts mounts; /* in a complete plan, parents come before what is mounted in them */
    struct plan_mounts package_caches; /* mounted only on a backend that runs the host's programs */
    int level;
    struct plan_program program;

    /* plan_protect */
    const struct hide_patterns *hide; /* the policy's; NULL before this step */
    struct plan_masks masks;
    size_t found_masks;       /* how many of the first are from this step */
    const char *git_dir;      /* the host path of the mount that has `git_dir`, or NULL */
    struct strings protected; /* the directories whose repositories have their masks */
    struct strings copied;    /* the sources of copies that have their masks */
    struct {
        VECTOR_OF(struct unread_config);
    } unread_configs;
    const char *git_config;   /* the text of ~/.gitconfig, or NULL */
    bool has_frozen_worktree; /* the record of a linked worktree is read-only */
    bool copies_out;          /* by its policy, or in a duplicate for `bx cp` */
    bool writes_host;
    bool guards_host; /* its writes can reach the host, now or by being applied */

    /* Set by the caller, at any time before plan_complete. */
    struct plan_masks imposed;        /* the masks of a ceiling or a token */
    struct plan_bounds bounds;        /* where those have come from */
    struct judged_paths judged_paths; /* see host_files.h */
    bool only_judged_paths;           /* bx copies from and to no others */
    const char *result_file;          /* a host path that the command must not change, or NULL */
    const struct layers *layers;      /* see sandbox_fs.h; or NULL */

    /* For plan_renew_masks; otherwise NULL. */
    struct plan_observer *observer;
    const struct plan *earlier; /* a file that this has rewritten stays rewritten */

    /* plan_complete */
    const struct backend *backend;
    const char *module; /* the path to read, for a backend that runs modules; or NULL */
    struct timespec planned_at;
    struct {
        VECTOR_OF(struct plan_file);
    } files;
    const char *search_path;
    struct strings environment;
    bool restricts_programs;
    struct strings
        runnable; /* if so: the allowed programs in the workspace, by their paths inside */
};

/* Makes a complete plan for a sandbox that bx starts for itself, which passes no gate. Returns NULL
 * on failure. */
const struct plan *plan_for_policy(struct arena *arena, const struct policy *policy,
                                   const struct backend *backend, struct error *error);

static inline bool mount_is_system(const struct plan_mount *mount)
{
    return mount->kind == MOUNT_SYSTEM || mount->kind == MOUNT_ENGINE_SYSTEM;
}

/* Whether it is the project or a grant, and shows the host's files as they are now. */
static inline bool mount_shows_host(const struct plan_mount *mount)
{
    return mount->kind == MOUNT_RW || ((mount->searched || mount->git_dir) &&
                                       (mount->kind == MOUNT_COW || mount->kind == MOUNT_RO));
}

/* Whether it does so through an overlay, which a live sandbox has to refresh. */
static inline bool mount_follows_host(const struct plan_mount *mount)
{
    return mount_shows_host(mount) && mount->kind != MOUNT_RW && S_ISDIR(mount->info.st_mode);
}

static inline void plan_will_read(const struct plan *plan, const char *directory)
{
    if (plan->observer)
        plan->observer->reads(plan->observer, directory);
}

/* Where a host path appears inside, or NULL if no mount holds it. */
const char *plan_locate(const struct plan *plan, const char *host_path);
/* The mount that shows the path `inside`, or NULL. `*host_path` is NULL if it has no source. */
const struct plan_mount *plan_mount_at(const struct plan *plan, struct arena *arena,
                                       const char *inside, const char **host_path);
/* The targets of the mounts that can be written, without those that lie in another. */
struct strings plan_writable_places(const struct plan *plan);
/* Under tool rules, the read-only paths below those targets from which programs may still run. */
struct strings plan_runnable_places(const struct plan *plan);

/* The root of the repository that holds the current directory, or NULL. */
const char *plan_repository_root(const struct plan *plan);
/* Whether a directory may be a workspace without being named as one. */
bool is_project(const struct plan *plan, const char *directory);
/* Whether a path is in one of SYSTEM_DIRECTORIES or in /etc. */
bool is_system_path(const char *path);
/* Whether a path is in /proc, /sys or /dev. */
bool is_kernel_path(const char *path);
/* Whether a host path lies where bx keeps its own files, or would if there were any. */
bool plan_is_own_path(const struct plan *plan, const char *host_path);
