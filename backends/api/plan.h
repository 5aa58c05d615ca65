/* The view: a plan of every file and variable that a command will see.
 *
 * Planning reads the host and changes nothing but a cache's own directory. It runs before the jail
 * exists; mount/rootfs.h then carries the plan out. */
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

/* Files and directories that a tool on the host runs without being asked to, once they are in a
 * project. bx-changes(1) lists them. */
#define RUN_BY_TOOLS                                                                               \
    ".envrc .direnv .husky .githooks .gitmodules .gitconfig .pre-commit-config.yaml lefthook.yml " \
    "lefthook.yaml lefthook-local.yml .lefthook.yml .lefthook.yaml .lefthook-local.yml .hg "       \
    ".vscode "                                                                                     \
    ".idea .devcontainer .claude .cursor .mcp.json mise.toml mise.local.toml .mise.toml "          \
    ".mise.local.toml .exrc .nvim.lua .lvimrc .vimrc .dir-locals.el .gdbinit .lldbinit .yarnrc "   \
    ".yarnrc.yml .pnpmfile.cjs .profile .bashrc .bash_profile .bash_login .bash_logout .zshrc "    \
    ".zshenv .zprofile .zlogin .zlogout"

enum mount_kind {
    MOUNT_SYSTEM,        /* a read-only bind of something that only the administrator writes */
    MOUNT_ENGINE_SYSTEM, /* the same under an image, where only an engine with a guest sees it */
    MOUNT_RO,            /* read-only and inert */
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
    bool as_owner; /* started by root, the command acts as the source's owner here */
    bool workspace;
    bool git_dir; /* the workspace's git directory, where that lies outside it */
    bool toolchain;
};

/* In the order in which they are applied, so that the one that shows least lies on top. */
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
};

/* A file that bx writes into the sandbox's root, or a link if `link` is set. */
struct plan_file {
    const char *path, *content, *link;
    size_t size;      /* of content that is not text */
    bool engine_only; /* like a MOUNT_ENGINE_SYSTEM */
};

/* A host path that bx itself is to copy from or to, as the gate has judged it. */
struct plan_pin {
    const char *named, *real;
    struct stat info; /* all zero if nothing was there */
};

/* A link to git's configuration that bx does not follow, and the repository that has it. */
struct unread_config {
    const char *link, *root;
};

/* What a plan is made for. */
struct job {
    struct arena *arena;
    const struct policy *policy;
    const char *id;
    const char *const *argv;
    bool stream;                 /* the command's output is passed on as it comes */
    bool capture;                /* its output is kept in the result */
    const char *result_file;     /* a host path that the command must not be able to change */
    struct run_hooks *hooks;     /* see sandbox_fs.h; or NULL */
    const struct layers *layers; /* see sandbox_fs.h; or NULL */
    const struct plan
        *assessed; /* what the gate has judged, which the run may not exceed; or NULL */
};

struct plan {
    struct arena *arena;
    const struct policy *policy;
    const struct backend *backend;
    const char *host_cwd, *host_home, *real_home; /* each may be NULL */
    struct strings own_directories, secret_files;
    const struct hide_patterns *hide; /* the policy's */

    const char *workspace;       /* its host path; NULL if /work starts empty */
    bool aliased;                /* it appears at that path as well */
    const char *git_dir;         /* the host path of the mount that has `git_dir`, or NULL */
    const struct layers *layers; /* the job's */
    const char *home, *cwd;
    struct {
        VECTOR_OF(struct plan_mount);
    } mounts; /* parents before what is mounted in them */
    struct {
        VECTOR_OF(struct plan_mask);
    } masks, imposed; /* the latter, in an assessed view, by those that it is held to */
    struct {
        VECTOR_OF(struct plan_pin);
    } pins;                   /* in an assessed view */
    const char *module;       /* in an assessed view, the one file that may be run as a module */
    const char *held_module;  /* then, the path of a descriptor of that file */
    struct strings protected; /* the directories whose repositories have their masks */
    struct strings copied;    /* the sources of copies that have theirs */
    struct {
        VECTOR_OF(struct unread_config);
    } unread_configs;
    struct timespec planned_at;
    const struct plan *assessed; /* or NULL */
    bool restricts_programs;
    struct strings
        runnable; /* then: the listed programs among the workspace's files, by their paths inside */
    struct {
        VECTOR_OF(struct plan_file);
    } files;
    const char *git_config; /* the text of ~/.gitconfig, or NULL */
    const char *search_path;
    struct strings environment;
    bool writes_host;
    bool guards_host; /* its writes can reach the host, now or by being applied */
    int level;
};

/* Chooses the backend, and plans all that the job's command will see. Returns NULL on failure. */
const struct plan *plan_create(const struct job *job, struct result *result);
/* The same for a job of bx's own, which passes no gate. `program` is its module, or NULL. */
const struct plan *plan_for_policy(struct arena *arena, const struct policy *policy,
                                   const struct backend *backend, const char *program,
                                   struct error *error);
/* Only the grants and the level; if `thorough`, also what is hidden or frozen in them. */
bool plan_assess(struct plan *plan, const struct job *job, bool thorough, struct error *error);
/* Fails if a mount is not of the file that the gate has judged, and adds the imposed masks. */
bool plan_hold_to_assessment(struct plan *plan, struct error *error);
/* Only where the workspace is on the host, or NULL, and where inside the command starts. */
void plan_preview(const struct job *job, const char **workspace, const char **cwd);
/* The real path of a file that bx itself is to write, reached by no link in the project. The policy
 * of `job` may be NULL. */
const char *plan_resolve_output(const struct job *job, const char *named, struct error *error);
static inline bool mount_is_system(const struct plan_mount *mount)
{
    return mount->kind == MOUNT_SYSTEM || mount->kind == MOUNT_ENGINE_SYSTEM;
}

void plan_add_mask(struct plan *plan, enum mask_kind kind, const char *path, const char *content);
void plan_add_file(struct plan *plan, const char *path, const char *content);
/* Where a host path appears inside, or NULL if no mount holds it. */
const char *plan_locate(const struct plan *plan, const char *host_path);
/* The mount that shows the path `inside`, or NULL. `*host_path` is NULL if it has no source. */
const struct plan_mount *plan_mount_at(const struct plan *plan, struct arena *arena,
                                       const char *inside, const char **host_path);
/* The targets of the mounts that can be written, without those that lie in another. */
struct strings plan_writable_places(const struct plan *plan);
/* Under tool rules, what lies in those and can be run all the same. None of it can be written. */
struct strings plan_runnable_places(const struct plan *plan);

/* For files that bx itself carries in or out: real paths, reached by no link in the project. */
const char *plan_resolve_input(const struct plan *plan, const char *named, struct error *error);
const char *plan_resolve_destination(const struct plan *plan, const char *named,
                                     struct error *error);
/* Records where `named` leads now. A run that is held to this view fails if that changes. */
void plan_pin(struct plan *plan, const char *named, const char *real);
/* The real path of a file that bx itself is to read, such as a module. A link in the project is
 * followed only to what the project or a grant holds. The policy of `job` may be NULL. */
const char *plan_resolve_named(const struct job *job, const char *path, struct error *error);
/* Opens such a file of any type, or one of the caller's descriptors, before there is a policy. */
int plan_open_named(struct arena *arena, const char *path, struct error *error);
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
