/* Under tool rules nothing in the workspace can be run, but for the files that the rules name. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <fcntl.h>
#include <fnmatch.h>

/* As glob(3) would, but it lists no directory outside the workspace. */
static void expand(const struct view *view, const char *path, const char *const *names,
                   struct strings *found)
{
    struct stat info;
    const char *real = resolve_within_view(view, NULL, path);
    if (!real || !path_below(real, view->workspace) || view_stand_in(view, "/", real))
        return;
    if (!*names) {
        if (stat(real, &info) == 0 && S_ISREG(info.st_mode))
            vector_push(view->arena, found, real);
    } else if (!strpbrk(*names, "*?[\\")) {
        expand(view, path_join(view->arena, real, *names), names + 1, found);
    } else {
        auto_dir dir = dir_open(AT_FDCWD, real);
        for (const struct dirent *entry; dir && (entry = dir_next(dir));)
            if (fnmatch(*names, entry->d_name, FNM_PERIOD) == 0)
                expand(view, path_join(view->arena, real, entry->d_name), names + 1, found);
    }
}

/* `pattern` is a path inside. */
static void add_matches(const struct view *view, const char *pattern, struct strings *found)
{
    const char *relative = path_below(pattern, WORK_DIRECTORY);
    if (!relative && view->aliased)
        relative = path_below(pattern, view->workspace);
    struct strings names = text_split(view->arena, relative ? relative : "", "/");
    if (names.count > 0)
        expand(view, view->workspace, names.items, found);
}

static struct strings files_of(const struct view *view, const struct strings *programs)
{
    struct arena *arena = view->arena;
    struct strings directories = text_split(arena, view->search_path, ":");
    struct strings found = {0};
    for_each (program, programs) {
        if (strchr(*program, '/'))
            add_matches(view, path_clean(arena, path_join(arena, view->cwd, *program)), &found);
        for_each (directory, &directories)
            if (!strchr(*program, '/') && **directory == '/')
                add_matches(view, path_join(arena, *directory, *program), &found);
    }
    return found;
}

void plan_runnable(struct view *view)
{
    const struct policy *policy = view->policy;
    struct strings files =
        view->workspace ? files_of(view, policy->program_lists.items) : (struct strings){0};
    for (size_t i = 1; i < policy->program_lists.count && files.count > 0; i++) {
        struct strings others = files_of(view, &policy->program_lists.items[i]);
        for_each (file, &files)
            *file = *file && strings_contain(&others, *file) ? *file : NULL;
    }
    for_each (file, &files) {
        if (!*file || strings_contain(&view->runnable, view_default_target(view, *file)))
            continue;
        vector_push(view->arena, &view->runnable, view_default_target(view, *file));
        if (view->aliased)
            vector_push(view->arena, &view->runnable, *file);
    }
}

struct strings view_runnable_places(const struct view *view)
{
    struct strings writable = view_writable_places(view);
    struct strings places = {0};
    for_each (mount, &view->mounts) {
        bool within = false;
        for_each (place, &writable)
            within |= path_below(mount->target, *place) != NULL;
        for_each (other, &view->mounts)
            within &= other <= mount || other->kind == MOUNT_RO ||
                      !path_below(other->target, mount->target);
        if (view->restricts_programs && within && mount->kind == MOUNT_RO && !mount->workspace)
            vector_push(view->arena, &places, mount->target);
    }
    for_each (file, &view->runnable)
        vector_push(view->arena, &places, *file);
    return places;
}
