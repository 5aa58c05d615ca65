/* Finds the kept run and the paths that a command line names. */
#include "cli/commands/review.h"

#include "backends/base/path.h"
#include "cli/config/options.h"
#include "cli/report/message.h"

#include <stdlib.h>

enum { EXIT_CONFLICT = 1 };

const char *review_session(struct arena *arena, const char *named)
{
    struct settings settings;
    struct error unused;
    /* A broken profile must not keep the user from their changes. */
    if (!named)
        named = options_load(&(struct options){.arena = arena}, &settings, &unused)
                    ? settings.of[KEY_SESSION].items[0].text
                    : getenv("BX_SESSION");
    return named && *named && !text_equal(named, "none") ? named : NULL;
}

int review_conflict(const struct error *error)
{
    message_error(error);
    return EXIT_CONFLICT;
}

static bool has_change_below(const struct kept *kept, const char *path)
{
    for_each (change, &kept->changes)
        if (path_below(change->path, path))
            return true;
    return false;
}

/* If the current directory is outside the project, a relative path starts at the project's top. */
static bool add_path(struct review *review, const char *named, struct error *error)
{
    struct arena *arena = review->kept.arena;
    const char *workspace = review->kept.workspace;
    const char *cwd = path_real(arena, ".");
    const char *start = cwd && path_below(cwd, workspace) ? cwd : workspace;
    const char *git_path = review->kept.git_path;
    const char *path = path_clean(arena, path_join(arena, start, named));
    const char *inside = *named ? path_below(path, workspace) : NULL;
    const char *in_git = *named && git_path && !inside
                             ? path_below(path, kept_host_path(&review->kept, arena, git_path))
                             : NULL;
    /* In a linked worktree or a submodule, ".git" stands for the git directory. */
    if (inside && git_path && !has_change_below(&review->kept, inside))
        in_git = path_below(inside, ".git");
    if (in_git)
        inside = path_join(arena, git_path, in_git);
    if (!inside)
        return fail(error, "'%.300s' is not in the project %s", named, workspace);
    vector_push(arena, &review->paths, inside);
    return true;
}

bool review_open(struct review *review, const struct invocation *invocation,
                 const struct action_option *options, struct error *error)
{
    struct strings named = {0};
    struct action_syntax syntax = {options, 0, 1, .rest = &named};
    bool found;
    if (!actions_parse(invocation, &syntax, error))
        return false;
    review->session = review_session(invocation->arena, review->session);
    const char *id = syntax.words.count ? syntax.words.items[0] : LATEST;
    review->by_id = !text_equal(id, LATEST);
    if (!kept_find(&review->kept, invocation->arena, id, review->session, &found, error) || !found)
        return syntax.words.count && path_exists(id) &&
               fail_advising(error, "a path goes after --");
    for_each (path, &named)
        if (!add_path(review, *path, error))
            return false;
    return true;
}
