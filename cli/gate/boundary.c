/* Resolves a policy's paths as a run would. */
#include "cli/gate/boundary.h"

#include "backends/base/path.h"
#include "backends/jail/view/classify.h"

#include <errno.h>

static void add_reach(struct boundary *boundary, const char *path, enum access access,
                      enum key_id key)
{
    vector_push(boundary->settings.arena, &boundary->reaches, {path, access, key});
}

/* What is not on this machine can still be compared by its name. Returns whether it is here. */
static bool look_for(struct boundary *boundary, const char *named, enum access access,
                     enum key_id key)
{
    struct arena *arena = boundary->settings.arena;
    const struct view *view = &boundary->view;
    struct error error;
    if (view_resolve_input(view, named, &error))
        return true;
    const char *expanded = path_expand_home(arena, named);
    if (error.number == ENOENT && expanded && view->host_cwd)
        add_reach(boundary, path_clean(arena, path_join(arena, view->host_cwd, expanded)), access,
                  key);
    return false;
}

/* What a copy would leave out is no part of what the policy gives, so those masks are added. */
static bool add_input(struct boundary *boundary, const char *named, struct error *error)
{
    if (!look_for(boundary, named, ACCESS_READ, KEY_COPY_IN))
        return true;
    const char *real = view_resolve_input(&boundary->view, named, error);
    if (!real)
        return false;
    add_reach(boundary, real, ACCESS_READ, KEY_COPY_IN);
    view_pin(&boundary->view, named, real);
    return view_protect_input(&boundary->view, real, false, error);
}

static bool add_output(struct boundary *boundary, const char *named, struct error *error)
{
    const char *real = view_resolve_destination(&boundary->view, named, &(struct error){0});
    if (!real)
        return true;
    add_reach(boundary, real, ACCESS_WRITE, KEY_COPY_OUT);
    view_pin(&boundary->view, named, real);
    return view_protect_output(&boundary->view, real, false, error);
}

/* The policy without what would make planning fail. A cache is compared by its name. */
static struct policy resolvable_part(struct boundary *boundary, struct job *job)
{
    struct policy part = boundary->policy;
    struct policy bare = part;
    struct error unused;
    bare.grants.count = 0;
    bare.mode = MODE_COW;
    job->policy = &bare;
    bool planned = view_assess(&boundary->view, job, false, &unused);
    if (!planned && part.workspace == WORKSPACE_NAMED)
        look_for(boundary, part.workspace_path, part.mode == MODE_RW ? ACCESS_WRITE : ACCESS_READ,
                 KEY_WORKSPACE);
    if (!planned || !boundary->view.workspace)
        part.workspace = WORKSPACE_NONE;
    part.grants = (__typeof__(part.grants)){0};
    for_each (grant, &boundary->policy.grants) {
        enum access access = grant->kind == GRANT_RO   ? ACCESS_READ
                             : grant->kind == GRANT_RW ? ACCESS_WRITE
                                                       : ACCESS_CONNECT;
        if (grant->kind != GRANT_TMPFS && grant->kind != GRANT_CACHE &&
            look_for(boundary, grant->source, access,
                     access == ACCESS_READ    ? KEY_RO
                     : access == ACCESS_WRITE ? KEY_RW
                                              : KEY_SOCKET))
            vector_push(job->arena, &part.grants, *grant);
    }
    job->policy = NULL;
    return part;
}

bool boundary_resolve(struct boundary *boundary, struct error *error)
{
    struct arena *arena = boundary->settings.arena;
    struct view *view = &boundary->view;
    struct job job = {.arena = arena};
    boundary->reaches.count = 0;
    if (!settings_resolve(&boundary->settings, &boundary->policy, error))
        return false;
    struct policy *part = arena_alloc(arena, sizeof *part);
    *part = resolvable_part(boundary, &job);
    job.policy = part;
    if (!view_assess(view, &job, true, error))
        return false;
    for_each (mount, &view->mounts) {
        enum access access = mount->kind == MOUNT_RW       ? ACCESS_WRITE
                             : mount->kind == MOUNT_SOCKET ? ACCESS_CONNECT
                                                           : ACCESS_READ;
        enum key_id key = access == ACCESS_CONNECT ? KEY_SOCKET
                          : mount->workspace ? (access == ACCESS_WRITE ? KEY_MODE : KEY_WORKSPACE)
                                             : (access == ACCESS_WRITE ? KEY_RW : KEY_RO);
        /* The package caches have a key of their own. */
        if (mount->source && (mount->kind != MOUNT_COW || mount->workspace))
            add_reach(boundary, mount->source, access, key);
        /* A read-only grant within a writable one is an exception to it. */
        if (mount->kind == MOUNT_RO)
            vector_push(arena, &view->masks, {.kind = MASK_FREEZE, .path = mount->source});
    }
    for_each (source, &boundary->policy.copy_in)
        if (!text_equal(*source, "-") && !add_input(boundary, *source, error))
            return false;
    for_each (copy, &boundary->policy.copy_out)
        if (!add_output(boundary, copy->destination, error))
            return false;
    return true;
}

bool boundary_still_holds(const struct boundary *boundary, struct error *error)
{
    const struct policy *policy = &boundary->policy;
    struct job job = {
        .arena = boundary->settings.arena, .policy = policy, .assessed = &boundary->view};
    struct view view;
    if (!view_assess(&view, &job, true, error) || !view_hold_to_assessment(&view, error))
        return false;
    for_each (pin, &boundary->view.pins) {
        if (!view_resolve_destination(&view, pin->named, error))
            return fail_within(error, "%s", pin->named);
        if (!pin->info.st_mode && path_exists(pin->real)) {
            error_set(error, "%s has appeared since the run was judged", pin->real);
            return fail_advising(error, "see what it is, and run the command again");
        }
    }
    return true;
}
