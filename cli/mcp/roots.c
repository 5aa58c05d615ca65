/* The client's roots take away from what the server's options grant, and never add to it. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/mcp/mcp.h"

#include <fcntl.h>

struct narrowing {
    struct arena *arena;
    const struct plan *plan;
    struct strings roots; /* real paths */
    struct strings *argv;
    struct narrowed *outcome;
};

const char *roots_path_of(struct arena *arena, const char *uri)
{
    const char *path = text_after(uri, "file://localhost/") ? uri + strlen("file://localhost")
                                                            : text_after(uri, "file://");
    size_t length;
    if (!path || *path != '/')
        return NULL;
    path = text_unescape_percent(arena, path, strlen(path), &length);
    return strlen(path) == length ? path : NULL;
}

static bool is_within(const struct strings *roots, const char *path)
{
    for_each (root, roots)
        if (path_below(path, *root))
            return true;
    return false;
}

static void add(const struct narrowing *narrowing, const char *option, const char *value)
{
    vector_push(narrowing->arena, narrowing->argv,
                text_format(narrowing->arena, "%s=%s", option, value));
}

/* Patterns count from the top of a grant, so a grant further down would show what they hide. */
static bool touches_mask(const struct plan *plan, const char *root, bool or_holds_one)
{
    for_each (mask, &plan->masks)
        if (mask->kind >= MASK_STUB &&
            (path_below(root, mask->path) || (or_holds_one && path_below(mask->path, root))))
            return true;
    return false;
}

static const char *as_pattern(struct arena *arena, const char *name)
{
    struct builder pattern = {.arena = arena};
    for (const char *at = name; *at; at++)
        builder_format(&pattern,
                       strchr("*?[#;{}", *at) ? "[%c]"
                       : strchr("!~\\", *at)  ? "\\%c"
                                              : "%c",
                       *at);
    return builder_text(&pattern);
}

static bool holds_root(const struct narrowing *narrowing, const char *directory)
{
    for_each (root, &narrowing->roots)
        if (path_below(*root, directory))
            return true;
    return false;
}

/* The workspace stays where it is, with all its guards, and what no root holds is covered. */
static bool cover_others(struct narrowing *narrowing, const char *directory, struct error *error)
{
    struct arena *arena = narrowing->arena;
    auto_dir dir = dir_open(AT_FDCWD, directory);
    struct strings names = dir ? dir_sorted_names(arena, dir) : (struct strings){0};
    if (!dir)
        return fail_errno(error, "cannot narrow %s to the client's roots", directory);
    for_each (name, &names) {
        struct stat info;
        const char *path = path_join(arena, directory, *name);
        const char *relative = path_below(path, narrowing->plan->workspace);
        if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode) || is_within(&narrowing->roots, path) ||
            touches_mask(narrowing->plan, path, false))
            continue;
        if (holds_root(narrowing, path) && !cover_others(narrowing, path, error))
            return false;
        if (holds_root(narrowing, path))
            continue;
        vector_push(arena, &narrowing->outcome->covered, relative);
        /* A colon would be taken for the start of a size. */
        if (S_ISDIR(info.st_mode) && !strchr(relative, ':'))
            add(narrowing, "--tmpfs", path_join(arena, WORK_DIRECTORY, relative));
        else
            add(narrowing, "--hide", as_pattern(arena, relative));
    }
    return true;
}

static void narrow_grant(const struct narrowing *narrowing, const struct plan_mount *mount)
{
    struct arena *arena = narrowing->arena;
    const char *option = mount->kind == MOUNT_RW ? "--rw" : "--ro";
    if (is_within(&narrowing->roots, mount->source)) {
        add(narrowing, option, text_format(arena, "%s:%s", mount->source, mount->target));
        return;
    }
    for_each (root, &narrowing->roots) {
        const char *relative = path_below(*root, mount->source);
        bool frozen = false;
        for_each (mask, &narrowing->plan->masks)
            frozen |= path_below(*root, mask->path) != NULL;
        const char *target = relative ? path_join(arena, mount->target, relative) : NULL;
        for_each (other, &narrowing->plan->mounts)
            if (target && other != mount && path_below(target, other->target) &&
                path_below(other->target, mount->target))
                target = NULL;
        /* A grant of a rewritten file itself would show it as it is on the host. */
        if (target && !touches_mask(narrowing->plan, *root, true) &&
            !plan_stand_in(narrowing->plan, mount->source, *root))
            add(narrowing, frozen ? "--ro" : option, text_format(arena, "%s:%s", *root, target));
    }
}

bool roots_narrow(const json_t *uris, const struct resolved_policy *request, struct arena *arena,
                  struct strings *argv, struct narrowed *outcome, struct error *error)
{
    struct narrowing narrowing = {
        .arena = arena, .plan = &request->plan, .argv = argv, .outcome = outcome};
    const char *workspace = request->plan.workspace;
    *outcome = (struct narrowed){.workspace = workspace};
    if (json_array_size(uris) == 0)
        return true;
    for (size_t i = 0; i < json_array_size(uris); i++) {
        const char *path = roots_path_of(arena, json_string_value(json_array_get(uris, i)));
        if (path && (path = path_real(arena, path)))
            vector_push(arena, &narrowing.roots, path);
    }
    outcome->has_roots = true;
    outcome->roots = narrowing.roots;
    bool all_within = true;
    for_each (host_access, &request->accesses)
        all_within &=
            host_access->access == ACCESS_CONNECT || is_within(&narrowing.roots, host_access->path);
    if (all_within)
        return true;
    const char *const lists[] = {
        "filesystem.ro=", "filesystem.rw=", "filesystem.copy_in=", "filesystem.copy_out="};
    for_each_in (list, lists)
        add(&narrowing, "--set", *list);
    if (workspace && !is_within(&narrowing.roots, workspace) &&
        !holds_root(&narrowing, workspace)) {
        add(&narrowing, "--workspace", "none");
        outcome->workspace = NULL;
    } else if (workspace && !is_within(&narrowing.roots, workspace) &&
               !cover_others(&narrowing, workspace, error)) {
        return false;
    }
    for_each (mount, &request->plan.mounts)
        if ((mount->kind == MOUNT_RO || mount->kind == MOUNT_RW) && !mount->workspace)
            narrow_grant(&narrowing, mount);
    return true;
}

/* Planning stops at such a grant, and would miss the later ones. */
static void drop_unresolvable_grants(const struct plan *plan, struct policy *policy)
{
    const struct policy whole = *policy;
    policy->grants = (__typeof__(policy->grants)){0};
    for_each (grant, &whole.grants)
        if ((grant->kind == GRANT_RO || grant->kind == GRANT_RW) &&
            plan_resolve_input(plan, grant->source, &(struct error){0}))
            vector_push(plan->arena, &policy->grants, *grant);
}

bool roots_check_module(const json_t *arguments, const struct resolved_policy *request,
                        const struct narrowed *narrowed, struct arena *arena, struct error *error)
{
    const char *name = json_string_value(json_array_get(json_object_get(arguments, "argv"), 0));
    const char *cwd = json_text_at(arguments, "cwd");
    /* Any other name is looked for only on the user's PATH. */
    if (!name || !(strchr(name, '/') || backend_for_suffix(name)))
        return true;
    /* The roots may take the workspace or the grants away, and the name then means another file. */
    for (int without = 0; without < 4; without++) {
        struct policy policy = request->policy;
        struct plan plan;
        struct error unused; /* the run reports it */
        policy.chdir = *cwd ? cwd : policy.chdir;
        policy.workspace = without & 1 ? WORKSPACE_NONE : policy.workspace;
        policy.grants.count = without & 2 ? 0 : policy.grants.count;
        plan_begin(&plan, arena, &policy);
        drop_unresolvable_grants(&plan, &policy);
        plan_resolve(&plan, &unused);
        if (!plan_find_program(&plan, name, &unused) || plan.program.on_path)
            continue;
        const char *real = plan.program.path;
        if ((!resolved_policy_gives(request, &(struct host_access){real, ACCESS_READ, KEY_RO}) ||
             (narrowed->has_roots && !is_within(&narrowed->roots, real))) &&
            backend_for_module(real))
            return fail(error, "%.300s is not among the files that a run may read", name);
    }
    return true;
}
