/* Looks at the host again after the gate. While a person thinks, or bx waits for a lock, a path can
 * be swapped, and a file that needs a mask can appear. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

static bool same_mount(const struct plan_mount *a, const struct plan_mount *b)
{
    return a->source && a->kind == b->kind && text_equal(a->source, b->source) &&
           same_file(&a->info, &b->info) &&
           text_equal(a->named ? a->named : "", b->named ? b->named : "");
}

static bool check_mounts(const struct plan *plan, const struct plan_mounts *now,
                         const struct plan_mounts *before, struct error *error)
{
    for_each (mount, now) {
        bool judged = !mount->source || plan_is_own_path(plan, mount->source);
        for_each (known, before)
            judged = judged || same_mount(known, mount);
        if (!judged)
            return fail(error,
                        "a grant has come to lead to another file, %s, since the run was judged",
                        mount->source);
    }
    return true;
}

static bool check_judged_paths(const struct plan *plan, struct error *error)
{
    for_each (path, &plan->judged_paths) {
        if (!plan_resolve_destination(plan, path->named, error))
            return fail_within(error, "%s", path->named);
        if (!path->info.st_mode && path_exists(path->real)) {
            error_set(error, "%s has appeared since the run was judged", path->real);
            return fail_advising(error, "see what it is, and run the command again");
        }
    }
    return true;
}

/* If the name no longer leads to the module that the gate has opened, there is no module to run. */
static struct plan_program program_if_unchanged(struct plan *fresh, struct plan_program judged)
{
    struct stat before;
    struct stat now;
    if (!judged.opened || !plan_find_program(fresh, judged.name, &(struct error){0}) ||
        !text_equal(fresh->program.path, judged.path) || stat(judged.opened, &before) < 0 ||
        stat(judged.path, &now) < 0 || !same_file(&before, &now))
        return (struct plan_program){.name = judged.name};
    return judged;
}

bool protect_again(struct plan *plan, struct error *error)
{
    struct plan fresh;
    plan_begin(&fresh, plan->arena, plan->policy);
    fresh.imposed = plan->imposed;
    fresh.bounds = plan->bounds;
    fresh.judged_paths = plan->judged_paths;
    fresh.only_judged_paths = plan->only_judged_paths;
    fresh.result_file = plan->result_file;
    fresh.layers = plan->layers;
    if (!plan_resolve(&fresh, error) || !plan_protect(&fresh, error) ||
        !check_mounts(&fresh, &fresh.mounts, &plan->mounts, error) ||
        !check_mounts(&fresh, &fresh.package_caches, &plan->package_caches, error))
        return false;
    fresh.program = plan->program;
    *plan = fresh;
    return true;
}

bool plan_refresh(struct plan *plan, struct error *error)
{
    plan->only_judged_paths = true;
    if (!protect_again(plan, error) || !check_judged_paths(plan, error))
        return false;
    plan->program = program_if_unchanged(plan, plan->program);
    return true;
}

static bool is_shared_with(const struct plan *plan, const char *directory)
{
    for_each (mount, &plan->mounts)
        if (mount->source &&
            (path_below(mount->source, directory) || path_below(directory, mount->source)))
            return path_is_directory(directory);
    return false;
}

static bool has_mask(const struct plan_masks *masks, size_t first, const struct plan_mask *wanted)
{
    for (size_t i = first; i < masks->count; i++)
        if (masks->items[i].kind >= wanted->kind && text_equal(masks->items[i].path, wanted->path))
            return true;
    return false;
}

/* Adds what a ceiling or a token would impose on a new run, where the sandbox can reach it. */
static bool impose_again(struct plan *fresh, const struct plan_bound *bound, struct error *error)
{
    const struct plan *earlier = fresh->earlier;
    struct plan renewed = plan_duplicate(bound->plan);
    renewed.arena = fresh->arena;
    renewed.observer = fresh->observer;
    renewed.mounts = (struct plan_mounts){0};
    for_each (mount, &bound->plan->mounts)
        if (mount->source && is_shared_with(fresh, mount->source))
            vector_push(fresh->arena, &renewed.mounts, *mount);
    if (!plan_renew_masks(&renewed, error))
        return false;
    for_each (mask, &renewed.masks)
        if ((!bound->unhides || mask->kind < MASK_STUB) && !has_mask(&fresh->masks, 0, mask) &&
            !has_mask(&earlier->masks, earlier->found_masks, mask))
            vector_push(fresh->arena, &fresh->masks, *mask);
    fresh->found_masks = fresh->masks.count;
    return true;
}

bool plan_renew_masks(struct plan *plan, struct error *error)
{
    struct plan fresh = plan_duplicate(plan);
    fresh.earlier = plan;
    fresh.hide = NULL;
    fresh.git_dir = NULL;
    fresh.mounts = (struct plan_mounts){0};
    fresh.masks = (struct plan_masks){0};
    fresh.protected = (struct strings){0};
    fresh.unread_configs.count = fresh.files.count = fresh.files.capacity = 0;
    /* The file of a secret stays hidden, also if its name has come to lead to another. */
    for_each (file, &plan->secret_files)
        plan_add_mask(&fresh, MASK_HIDE, *file, NULL);
    hide_secret_files(&fresh);
    for_each (mount, &plan->mounts)
        if (mount->searched)
            vector_push(plan->arena, &fresh.mounts, *mount);
    if (!plan_protect(&fresh, error))
        return false;
    renew_own_masks(&fresh);
    fresh.found_masks = fresh.masks.count;
    for_each (bound, &plan->bounds)
        if (!impose_again(&fresh, bound, error))
            return false;
    for (size_t i = plan->found_masks; i < plan->masks.count; i++)
        vector_push(plan->arena, &fresh.masks, plan->masks.items[i]);
    plan->guards_host = fresh.guards_host;
    plan->masks = fresh.masks;
    plan->found_masks = fresh.found_masks;
    plan->own_directories = fresh.own_directories;
    plan->protected = fresh.protected;
    plan->secret_files = fresh.secret_files;
    plan->unread_configs = fresh.unread_configs;
    return true;
}
