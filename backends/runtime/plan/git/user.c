/* The sandbox's ~/.gitconfig: the caller's identity, and the settings that keep `git status`
 * correct inside. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/git/config.h"
#include "backends/runtime/plan/git/git.h"

#include <fnmatch.h>
#include <stdlib.h>

#define IGNORE_FILE "/etc/git/ignore"
#define ATTRIBUTES_FILE "/etc/git/attributes"

/* This is an allowlist, because the rest of the caller's configuration may name tokens and helpers.
 */
static const char *const passed_keys[] = {
    "user.name",       "user.email",         "author.name",   "author.email", "committer.name",
    "committer.email", "init.defaultbranch", "core.autocrlf", "core.eol",     "pull.rebase",
    "pull.ff",
};

struct user_config {
    struct arena *arena;
    const struct plan *plan;
    const char *git_dir;
    struct git_entries entries;
    const char *ignore_file;
};

static void add_entry(struct user_config *user, const char *section, const char *name,
                      const char *value)
{
    vector_push(user->arena, &user->entries, {.section = section, .name = name, .value = value});
}

/* Of git's conditions only "gitdir" is evaluated, because people use it to keep a second identity.
 */
static bool condition_holds(const struct user_config *user, const char *condition)
{
    const char *exact = text_after(condition, "gitdir:");
    const char *pattern = exact ? exact : text_after(condition, "gitdir/i:");
    if (!pattern || !user->git_dir)
        return false;
    const char *expanded = path_expand_home(user->arena, pattern);
    return expanded && fnmatch(text_format(user->arena, "%s%s%s", *expanded == '/' ? "" : "*/",
                                           expanded, text_ends_with(expanded, "/") ? "*" : ""),
                               user->git_dir, exact ? 0 : FNM_CASEFOLD) == 0;
}

static void read_config(struct user_config *user, const char *path, int depth)
{
    const char *text = path && depth <= GIT_INCLUDE_DEPTH
                           ? plan_read_file(user->plan, NULL, path, GIT_CONFIG_LIMIT)
                           : NULL;
    struct git_entries entries = git_config_parse(user->arena, text ? text : "");
    for_each (entry, &entries) {
        const char *included = git_include_path(user->arena, entry, path);
        if (included && (!entry->subsection || condition_holds(user, entry->subsection)))
            read_config(user, included, depth + 1);
        if (git_entry_is(entry, "core.excludesfile") && entry->value)
            user->ignore_file = path_expand_home(user->arena, entry->value);
        bool pass = text_equal(entry->section, "filter") && entry->subsection &&
                    text_equal(entry->subsection, "lfs");
        for_each_in (key, passed_keys)
            pass |= !entry->subsection && git_entry_is(entry, *key);
        if (pass)
            vector_push(user->arena, &user->entries, *entry);
    }
}

static void read_identity(struct user_config *user)
{
    static const char *const variables[][3] = {
        {"GIT_AUTHOR_NAME", "author", "name"},
        {"GIT_AUTHOR_EMAIL", "author", "email"},
        {"GIT_COMMITTER_NAME", "committer", "name"},
        {"GIT_COMMITTER_EMAIL", "committer", "email"},
    };
    read_config(user, "/etc/gitconfig", 0);
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    if (!global)
        read_config(user, path_in_user_directory(user->arena, USER_CONFIG, "git/config"), 0);
    read_config(user, global ? global : path_expand_home(user->arena, "~/.gitconfig"), 0);
    for_each_in (variable, variables) {
        const char *value = getenv((*variable)[0]);
        if (value)
            add_entry(user, (*variable)[1], (*variable)[2], value);
    }
}

/* Returns a pattern for this path. "?" replaces each character that would end or escape a pattern.
 */
static const char *pattern_for(struct arena *arena, const char *relative)
{
    char *pattern = text_format(arena, "/%s", relative);
    for (char *at = pattern; (at = strpbrk(at, " \t\r\n\\*[\""));)
        *at++ = '?';
    return pattern;
}

/* A hidden file reads as blank lines of the same size. git must neither report nor commit those
 * lines. So an untracked hidden file is ignored, and for a tracked one a filter gives the content
 * in the index. For any other the filter fails, and git stages nothing. */
static const char *rules_for(struct arena *arena, const struct strings *hidden, bool attributes)
{
    struct builder rules = {.arena = arena};
    for_each (path, hidden) {
        const char *pattern = pattern_for(arena, *path);
        builder_format(&rules,
                       attributes ? "%1$s filter=bx-hidden\n%1$s/** filter=bx-hidden\n" : "%1$s\n",
                       pattern);
    }
    return builder_text(&rules);
}

void git_replace_info(struct plan *plan, const struct repository *repository,
                      const struct strings *hidden)
{
    static const char *const names[] = {"attributes", "exclude", "sparse-checkout", "grafts"};
    struct arena *arena = plan->arena;
    const char *info = path_join(arena, repository->common_dir, "info");
    struct plan_file *files = arena_alloc(arena, (COUNT_OF(names) + 1) * sizeof *files);
    struct plan_file *next = files;
    for_each_in (name, names) {
        auto_fd file = fd_open_regular(path_join(arena, info, *name));
        const char *own = file < 0 ? NULL : fd_read_all(arena, file, GIT_CONFIG_LIMIT, NULL);
        if (name - names < 2)
            own = text_format(arena, "%s\n%s", own ? own : "",
                              rules_for(arena, hidden, name == names));
        if (own)
            *next++ = (struct plan_file){.path = *name, .content = own};
    }
    vector_push(arena, &plan->masks, {.kind = MASK_REPLACE, .path = info, .files = files});
}

void git_configure_user(struct plan *plan, const struct repository *repository,
                        const struct strings *hidden)
{
    struct user_config user = {.arena = plan->arena, .plan = plan, .git_dir = repository->git_dir};
    user.ignore_file = path_in_user_directory(plan->arena, USER_CONFIG, "git/ignore");
    read_identity(&user);
    /* Owners and inode numbers differ inside, and git would read every file again for that. */
    add_entry(&user, "core", "checkstat", "minimal");
    add_entry(&user, "core", "trustctime", "false");
    /* A worktree that git cannot see is not gone; see worktrees.c. */
    add_entry(&user, "gc", "worktreepruneexpire", "never");

    struct builder ignored = {.arena = plan->arena};
    const char *own = user.ignore_file && *user.ignore_file == '/'
                          ? plan_read_file(plan, NULL, user.ignore_file, GIT_CONFIG_LIMIT)
                          : NULL;
    if (own)
        builder_format(&ignored, "%s\n", own);
    if (repository->git_dir && hidden->count > 0) {
        builder_format(&ignored, "%s", rules_for(plan->arena, hidden, false));
        plan_add_file(plan, ATTRIBUTES_FILE, rules_for(plan->arena, hidden, true));
        add_entry(&user, "core", "attributesfile", ATTRIBUTES_FILE);
    }
    const struct git_entry filter[] = {{"filter", "clean", "bx-hidden", "git cat-file blob :%f"},
                                       {"filter", "smudge", "bx-hidden", "cat"},
                                       {"filter", "required", "bx-hidden", "true"}};
    for_each_in (entry, filter)
        vector_push(plan->arena, &user.entries, *entry);
    if (ignored.length > 0) {
        plan_add_file(plan, IGNORE_FILE, builder_text(&ignored));
        add_entry(&user, "core", "excludesfile", IGNORE_FILE);
    }
    /* git's check of the owner protects the user from a stranger's hooks. Here those run in the
     * sandbox, so the check is turned off. */
    add_entry(&user, "safe", "directory", "*");
    plan->git_config = git_config_format(plan->arena, &user.entries);
}
