/* Creates, reads and removes cgroups. A group is named bx-PID-ID and locked while its run lives. */
#include "backends/runtime/limits/cgroup.h"

#include "backends/api/policy.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { CPU_PERIOD_US = 100000 };

struct setup {
    struct cgroup *cgroup;
    struct arena *arena;
    const struct host_mounts *mounts;
    struct strings memberships; /* the lines of /proc/self/cgroup */
    struct limit *limits;
    bool kill_all;
};

/* The directory of the caller's group for a version 1 controller, or for "" its version 2 group. */
static const char *own_group(const struct setup *setup, const char *controller)
{
    const char *own = NULL;
    for_each (line, &setup->memberships) {
        const char *first = strchr(*line, ':');
        const char *second = first ? strchr(first + 1, ':') : NULL;
        if (!second)
            continue;
        const char *names = text_copy(setup->arena, first + 1, (size_t)(second - first - 1));
        if (*controller ? text_in_list(controller, names, ',') : !*names)
            own = second + 1;
    }
    /* "/.." is a group outside the caller's cgroup namespace. */
    if (!own || path_below(own, "/.."))
        return NULL;
    for_each (mount, setup->mounts) {
        bool right = *controller ? text_equal(mount->type, "cgroup") &&
                                       text_in_list(controller, mount->options, ',')
                                 : text_equal(mount->type, "cgroup2");
        const char *inside = right ? path_below(own, mount->root) : NULL;
        if (inside)
            return path_join(setup->arena, mount->point, inside);
    }
    return NULL;
}

static void close_node(const struct cgroup *cgroup, struct cgroup_node *node)
{
    fd_close(&node->tasks);
    /* If this fails, a process of the group is still exiting, and a later run removes the group. */
    if (node->directory >= 0)
        unlinkat(node->parent, cgroup->name, AT_REMOVEDIR);
    fd_close(&node->directory);
}

static struct cgroup_node *open_node(struct cgroup *cgroup, const char *parent_path, int version)
{
    for (size_t i = 0; i < cgroup->count; i++)
        if (text_equal(cgroup->nodes[i].parent_path, parent_path))
            return &cgroup->nodes[i];
    struct cgroup_node node = {parent_path, version, -1, -1, -1};
    auto_fd parent = open(parent_path, O_PATH | O_CLOEXEC);
    if (parent < 0 || mkdirat(parent, cgroup->name, 0755) < 0)
        return NULL;
    node.parent = parent;
    node.directory = openat(parent, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (node.directory < 0 || flock(node.directory, LOCK_SH) < 0 ||
        (version == 1 &&
         (node.tasks = openat(node.directory, "tasks", O_WRONLY | O_CLOEXEC)) < 0)) {
        close_node(cgroup, &node);
        return NULL;
    }
    node.parent = fd_take(&parent);
    cgroup->nodes[cgroup->count] = node;
    return &cgroup->nodes[cgroup->count++];
}

/* Writes a setting that exists only if the kernel accounts for swap. */
static bool write_optional(int directory, const char *file, const char *text)
{
    return file_write(directory, file, text) || errno == ENOENT;
}

static bool write_limit(const struct setup *setup, const struct cgroup_node *node,
                        enum limit_kind limit, uint64_t value)
{
    int group = node->directory;
    const char *text =
        units_count(setup->arena, limit == LIMIT_CPU ? value * (CPU_PERIOD_US / 1000) : value);
    if (limit == LIMIT_PIDS)
        return file_write(group, "pids.max", text);
    if (limit == LIMIT_CPU)
        return file_write(group, node->version == 1 ? "cpu.cfs_quota_us" : "cpu.max", text);
    if (node->version == 2)
        return file_write(group, "memory.max", text) &&
               write_optional(group, "memory.swap.max", "0") &&
               (!setup->kill_all || file_write(group, "memory.oom.group", "1"));
    return file_write(group, "memory.limit_in_bytes", text) &&
           (file_write(group, "memory.memsw.limit_in_bytes", text) ||
            file_write(group, "memory.swappiness", "0"));
}

static void note_holder(struct cgroup *cgroup, enum limit_kind limit, struct cgroup_node *node,
                        struct limit *limits)
{
    cgroup->holder[limit] = node;
    limits[limit].enforced_by = node->version == 1 ? "cgroup1" : "cgroup2";
    limits[limit].hard = true;
}

void cgroup_borrow(struct cgroup *cgroup, enum limit_kind limit, int directory, int version,
                   struct limit *limits)
{
    cgroup->nodes[limit] = (struct cgroup_node){.version = version, .directory = directory};
    note_holder(cgroup, limit, &cgroup->nodes[limit], limits);
}

static void hold_limit(struct setup *setup, enum limit_kind limit, const char *parent_path,
                       int version)
{
    struct cgroup_node *node = open_node(setup->cgroup, parent_path, version);
    if (node && write_limit(setup, node, limit, setup->limits[limit].value))
        note_holder(setup->cgroup, limit, node, setup->limits);
}

static bool lists_controller(int group, const char *file, const char *controller)
{
    char text[256];
    if (!file_read_start(group, file, text, sizeof text))
        return false;
    text[strcspn(text, "\n")] = '\0';
    return text_in_list(controller, text, ' ');
}

static void leave_leaf(struct cgroup *cgroup)
{
    auto_arena arena = {0};
    auto_fd own = open(path_parent(&arena, cgroup->own_leaf), O_PATH | O_CLOEXEC);
    char *undo = text_format(&arena, "%s", cgroup->switched_on);
    for (char *sign = undo; (sign = strchr(sign, '+'));)
        *sign = '-';
    /* If any of this fails, the leaf is removed along with the group that was delegated to bx. */
    file_write(own, "cgroup.subtree_control", undo);
    file_write(own, "cgroup.procs", "0");
    rmdir(cgroup->own_leaf);
    cgroup->own_leaf = NULL;
}

/* Version 2 gives controllers only to the children of a group without processes. If bx is alone in
 * its group, as under `systemd-run --scope`, it can empty the group by moving into a leaf. */
static void enable_controllers(struct setup *setup, int own, const char *own_path,
                               const char *controllers)
{
    struct cgroup *cgroup = setup->cgroup;
    char members[32];
    if (!file_read_start(own, "cgroup.procs", members, sizeof members) ||
        !text_equal(members, text_format(setup->arena, "%d\n", getpid())))
        return;
    const char *leaf = text_format(setup->arena, "%s/%s-supervisor", own_path, cgroup->name);
    if (mkdir(leaf, 0755) < 0)
        return;
    cgroup->own_leaf = leaf;
    cgroup->switched_on = controllers;
    if (!file_write(AT_FDCWD, path_join(setup->arena, leaf, "cgroup.procs"), "0") ||
        !file_write(own, "cgroup.subtree_control", controllers))
        leave_leaf(cgroup);
}

static void hold_with_version_2(struct setup *setup, const bool *wanted)
{
    const char *own_path = own_group(setup, "");
    /* A pool's slot processes share the leaf that it has moved into. */
    if (own_path && text_equal(path_name(own_path),
                               text_format(setup->arena, "bx-%d-pool-supervisor", getppid())))
        own_path = path_parent(setup->arena, own_path);
    auto_fd own = own_path ? open(own_path, O_PATH | O_CLOEXEC) : -1;
    if (own < 0 || faccessat(own, "cgroup.procs", W_OK, 0) < 0)
        return;
    struct builder missing = {.arena = setup->arena};
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        if (wanted[limit] && lists_controller(own, "cgroup.controllers", limit_name(limit)) &&
            !lists_controller(own, "cgroup.subtree_control", limit_name(limit)))
            builder_format(&missing, "+%s ", limit_name(limit));
    if (missing.length > 0)
        enable_controllers(setup, own, own_path, missing.data);
    for (int limit = 0; limit < CGROUP_LIMITS; limit++)
        if (wanted[limit] && lists_controller(own, "cgroup.subtree_control", limit_name(limit)))
            hold_limit(setup, limit, own_path, 2);
}

void cgroup_create(struct cgroup *cgroup, struct arena *arena, const struct host_mounts *mounts,
                   const char *id, struct limit *limits, bool kill_all)
{
    *cgroup = (struct cgroup){.name = text_format(arena, "bx-%d-%s", getpid(), id)};
    const char *memberships = file_read(arena, AT_FDCWD, "/proc/self/cgroup", MIB);
    if (!memberships)
        return;
    struct setup setup = {cgroup, arena,   mounts, text_split(arena, memberships, "\n"),
                          limits, kill_all};
    bool unified[CGROUP_LIMITS] = {false};
    bool any_unified = false;
    for (int limit = 0; limit < CGROUP_LIMITS; limit++) {
        if (limits[limit].value == NO_LIMIT)
            continue;
        const char *own = own_group(&setup, limit_name(limit));
        if (own)
            hold_limit(&setup, limit, own, 1);
        else
            unified[limit] = any_unified = true;
    }
    if (any_unified)
        hold_with_version_2(&setup, unified);
}

int cgroup_clone_target(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++)
        if (cgroup->nodes[i].version == 2)
            return cgroup->nodes[i].directory;
    return -1;
}

bool cgroup_allow_joining(struct cgroup *cgroup, struct error *error)
{
    /* The kernel checks the rights of whoever has opened the file. */
    for (struct cgroup_node *node = cgroup->nodes; node < cgroup->nodes + cgroup->count; node++)
        if (node->version == 2 &&
            (node->tasks = openat(node->directory, "cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0)
            return fail_errno(error, "cannot open the cgroup in %s", node->parent_path);
    return true;
}

bool cgroup_join(const struct cgroup *cgroup, bool cloned, struct error *error)
{
    /* Writing to "tasks" avoids the global lock that cgroup.procs takes. */
    for (size_t i = 0; i < cgroup->count; i++)
        if ((cgroup->nodes[i].version == 1 || !cloned) &&
            !fd_write_all(cgroup->nodes[i].tasks, "0", 1))
            return fail_errno(error, "cannot join the cgroup in %s", cgroup->nodes[i].parent_path);
    return true;
}

/* Returns the number after `label` in a file of the limit's group. */
static uint64_t read_counter(const struct cgroup *cgroup, enum limit_kind limit,
                             const char *const files[2], const char *label)
{
    char text[512];
    const struct cgroup_node *node = cgroup->holder[limit];
    if (!node || !file_read_start(node->directory, files[node->version - 1], text, sizeof text))
        return 0;
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

uint64_t cgroup_limit_hits(const struct cgroup *cgroup, enum limit_kind limit)
{
    static const char *const memory[] = {"memory.oom_control", "memory.events"};
    static const char *const pids[] = {"pids.events", "pids.events"};
    return limit == LIMIT_MEMORY ? read_counter(cgroup, limit, memory, "\noom_kill ")
                                 : read_counter(cgroup, limit, pids, "max ");
}

uint64_t cgroup_peak_memory(const struct cgroup *cgroup)
{
    static const char *const files[] = {"memory.max_usage_in_bytes", "memory.peak"};
    return read_counter(cgroup, LIMIT_MEMORY, files, "");
}

/* Removes a group whose run has ended. The process id is a quick first test. The lock decides for a
 * bx in another pid namespace, and the kernel removes no group that has processes. */
static void sweep_group(int parent, const char *name)
{
    char *end = NULL;
    long owner = text_after(name, "bx-") ? strtol(name + 3, &end, 10) : 0;
    if (owner <= 0 || *end != '-' || kill((pid_t)owner, 0) == 0 || errno != ESRCH)
        return;
    auto_fd group = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group >= 0 && flock(group, LOCK_EX | LOCK_NB) == 0)
        unlinkat(parent, name, AT_REMOVEDIR);
}

void cgroup_sweep(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        /* A directory has two links, and one more for each group in it. */
        struct stat parent;
        if (fstat(cgroup->nodes[i].parent, &parent) == 0 && parent.st_nlink == 3)
            continue;
        auto_dir dir = dir_open(cgroup->nodes[i].parent, ".");
        for (const struct dirent *entry; dir && (entry = dir_next(dir));)
            if (entry->d_type == DT_DIR)
                sweep_group(dirfd(dir), entry->d_name);
    }
}

void cgroup_remove_groups(struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        close_node(cgroup, &cgroup->nodes[i]);
        fd_close(&cgroup->nodes[i].parent);
    }
    cgroup->count = 0;
}

void cgroup_destroy(struct cgroup *cgroup)
{
    cgroup_remove_groups(cgroup);
    if (cgroup->own_leaf)
        leave_leaf(cgroup);
    *cgroup = (struct cgroup){0};
}
