/* Finds the kept run and the paths that a command line names. */
#include "cli/commands/review.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/config/options.h"
#include "cli/report/changes.h"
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

int review_failure(const struct review *review, const struct error *error)
{
    return message_refusal(
        &(struct result){.status = review->denied ? STATUS_DENIED : STATUS_ERROR, .error = *error});
}

static bool find_running(struct review *review, const struct live_entry *entry, const char *request,
                         struct error *error)
{
    struct strings left_out = {0};
    if (!request) {
        error_set(error, "the sandbox %s is running", entry->name);
        return fail_advising(error, "`bx stop --discard %s` ends it, and forgets its changes",
                             entry->name);
    }
    struct result refusal;
    if (!gate_pass_use(entry, &review->use, &refusal)) {
        review->denied = refusal.status == STATUS_DENIED;
        *error = refusal.error;
        return false;
    }
    if (!live_open_changes(entry, request, &review->kept, &left_out, error))
        return false;
    message_left_out(&left_out, "`bx stop --json`");
    return kept_load_changes(&review->kept, error);
}

/* Without a kept run, the user may be looking for the changes of a sandbox that is running. */
static void advise_running(struct arena *arena, struct error *error)
{
    const char *cwd = path_real(arena, ".");
    struct strings names = live_names(arena);
    for_each (name, &names) {
        auto_live_entry entry = LIVE_ENTRY_CLOSED;
        if (cwd && live_find(&entry, arena, *name, &(struct error){0}) &&
            entry.state == LIVE_RUNNING && json_is_true(json_object_get(entry.record, "keeps")) &&
            path_below(cwd, json_text_at(entry.record, "workspace")))
            error_advise(error, "for the changes of a running sandbox, name it: bx diff %s", *name);
    }
}

static bool find_saved(const struct live_entry *dead, struct kept *kept, struct error *error)
{
    return live_saved_run(dead, kept) ||
           fail(error, "the sandbox %s is dead, and has left no changes", dead->name);
}

bool review_resolve_from(struct arena *arena, const char **from, struct error *error)
{
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    struct kept kept;
    bool found;
    if (!*from || !live_name_is_valid(*from))
        return true;
    if (!live_find(&entry, arena, *from, &(struct error){0})) {
        kept_open(&kept, arena, *from, NULL, &found, &(struct error){0});
        fd_close(&kept.directory);
        const char *id = found ? NULL : kept_id_of_sandbox(arena, *from);
        *from = id ? id : *from;
        return true;
    }
    if (entry.state != LIVE_DEAD) {
        error_set(error, "--from: the sandbox %s is still running", *from);
        return fail_advising(error, "`bx snapshot %s` prints an ID for its changes so far", *from);
    }
    if (!find_saved(&entry, &kept, error))
        return fail_within(error, "--from");
    *from = kept.id;
    return true;
}

bool review_find(struct review *review, struct arena *arena, const char *word, const char *request,
                 struct error *error)
{
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    struct kept *kept = &review->kept;
    bool found;
    const bool listed = live_name_is_valid(word) && live_find(&entry, arena, word, error);
    review->sandbox = listed ? word : NULL;
    if (listed && entry.state != LIVE_DEAD)
        return find_running(review, &entry, request, error);
    if (listed && !find_saved(&entry, kept, error))
        return false;
    if (!kept_find(kept, arena, listed ? kept->id : word, review->session, &found, error))
        return false;
    const char *id = found || !live_name_is_valid(word) ? NULL : kept_id_of_sandbox(arena, word);
    if (id) {
        review->sandbox = word;
        return kept_find(kept, arena, id, review->session, &found, error) && found;
    }
    if (!found && text_equal(word, LATEST))
        advise_running(arena, error);
    review->by_id = !listed && !text_equal(word, LATEST);
    return found;
}

bool review_open(struct review *review, const struct invocation *invocation,
                 const struct action_option *options, const char *request, struct error *error)
{
    struct strings named = {0};
    struct action_syntax syntax = {options, 0, 1, .rest = &named};
    if (!actions_parse(invocation, &syntax, error))
        return false;
    review->session = review_session(invocation->arena, review->session);
    const char *word = syntax.words.count ? syntax.words.items[0] : LATEST;
    if (!review_find(review, invocation->arena, word, request, error))
        return syntax.words.count && !review->sandbox && path_exists(word) &&
               fail_advising(error, "a path goes after --");
    for_each (path, &named)
        if (!add_path(review, *path, error))
            return false;
    return true;
}
