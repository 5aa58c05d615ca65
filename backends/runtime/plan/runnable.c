/* Under tool rules nothing in the workspace can be run, but for the files that the rules name. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <fcntl.h>
#include <fnmatch.h>

/* As glob(3) would, but it lists no directory outside the workspace. */
static void expand(const struct plan *plan, const char *path, const char *const *names,
                   struct strings *found)
{
    struct stat info;
    const char *real = plan_follow_links(plan, NULL, path);
    if (!real || !path_below(real, plan->workspace) || plan_stand_in(plan, "/", real))
        return;
    if (!*names) {
        if (stat(real, &info) == 0 && S_ISREG(info.st_mode))
            vector_push(plan->arena, found, real);
    } else if (!strpbrk(*names, "*?[\\")) {
        expand(plan, path_join(plan->arena, real, *names), names + 1, found);
    } else {
        auto_dir dir = dir_open(AT_FDCWD, real);
        for (const struct dirent *entry; dir && (entry = dir_next(dir));)
            if (fnmatch(*names, entry->d_name, FNM_PERIOD) == 0)
                expand(plan, path_join(plan->arena, real, entry->d_name), names + 1, found);
    }
}

/* `pattern` is a path inside. */
static void add_matches(const struct plan *plan, const char *pattern, struct strings *found)
{
    const char *relative = path_below(pattern, WORK_DIRECTORY);
    if (!relative && plan->aliased)
        relative = path_below(pattern, plan->workspace);
    struct strings names = text_split(plan->arena, relative ? relative : "", "/");
    if (names.count > 0)
        expand(plan, plan->workspace, names.items, found);
}

static struct strings files_of(const struct plan *plan, const struct strings *programs)
{
    struct arena *arena = plan->arena;
    struct strings directories = text_split(arena, plan->search_path, ":");
    struct strings found = {0};
    for_each (program, programs) {
        if (strchr(*program, '/'))
            add_matches(plan, path_clean(arena, path_join(arena, plan->cwd, *program)), &found);
        for_each (directory, &directories)
            if (!strchr(*program, '/') && **directory == '/')
                add_matches(plan, path_join(arena, *directory, *program), &found);
    }
    return found;
}

void plan_runnable(struct plan *plan)
{
    const struct policy *policy = plan->policy;
    struct strings files =
        plan->workspace ? files_of(plan, policy->program_lists.items) : (struct strings){0};
    for (size_t i = 1; i < policy->program_lists.count && files.count > 0; i++) {
        struct strings others = files_of(plan, &policy->program_lists.items[i]);
        for_each (file, &files)
            *file = *file && strings_contain(&others, *file) ? *file : NULL;
    }
    for_each (file, &files) {
        if (!*file || strings_contain(&plan->runnable, plan_default_target(plan, *file)))
            continue;
        vector_push(plan->arena, &plan->runnable, plan_default_target(plan, *file));
        if (plan->aliased)
            vector_push(plan->arena, &plan->runnable, *file);
    }
}
