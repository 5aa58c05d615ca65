/* Warns of each path that a server is given and will not see. The answers come from the plan that
 * `bx run` would make for it. */
#include "backends/api/classify.h"
#include "backends/api/planner.h"
#include "backends/base/json.h"
#include "backends/base/path.h"
#include "cli/mcp/wrap/internal.h"

#include <limits.h>
#include <stdlib.h>

#define GRANT_IT "add it to filesystem.ro or filesystem.rw in a profile"

struct check {
    const struct server_entry *entry;
    struct arena *arena;
    struct plan plan;
    const char *start; /* the directory in which the client starts the server, or NULL */
    json_t *reported;  /* its keys are the paths that have their warning */
};

static void warn(struct check *check, const char *path, const char *problem)
{
    if (!json_object_get(check->reported, path))
        wrap_note(check->entry, "warning: %s %s", path, problem);
    json_object_set_new_nocheck(check->reported, path, json_null());
}

/* Resolves the links in as much of an absolute path as exists. */
static const char *resolved(struct arena *arena, const char *path)
{
    char head[PATH_MAX];
    size_t length = strnlen(path, sizeof head - 1);
    const char *real = NULL;
    memcpy(head, path, length);
    for (; length > 0; length--) {
        head[length] = '\0';
        if ((!path[length] || path[length] == '/') && (real = path_real(arena, head)))
            return path_clean(arena, text_format(arena, "%s%s", real, path + length));
    }
    return path;
}

/* Whether the path `inside` leads to the host's `real`, or to a file that bx writes for it. */
static bool leads_to(const struct check *check, const char *inside, const char *real)
{
    const char *source = NULL;
    for_each (file, &check->plan.files)
        if (path_below(inside, file->path))
            return true;
    const struct plan_mount *mount = plan_mount_at(&check->plan, check->arena, inside, &source);
    if (!source || !text_equal(resolved(check->arena, source), real))
        return false;
    /* A link that leaves its mount works only if its target is shown too. */
    return path_below(real, mount->source) ||
           (!text_equal(inside, real) && leads_to(check, real, real));
}

static bool is_hidden(const struct check *check, const char *inside, const char *real)
{
    const char *source;
    const struct plan_mount *mount = plan_mount_at(&check->plan, check->arena, inside, &source);
    /* To grant a hidden file by name is to show it. */
    const struct plan_mask *mask = mount && mount->source && !text_equal(mount->source, real)
                                       ? plan_stand_in(&check->plan, mount->source, real)
                                       : NULL;
    return mask && mask->kind != MASK_REPLACE;
}

/* An absolute path may be meant as the sandbox's own, such as /work/file or the DST of a grant.
 * Returns the host's path for it then, and otherwise `path`. */
static const char *meant_host_path(const struct check *check, const char *path)
{
    const char *source;
    const struct plan_mount *mount = plan_mount_at(&check->plan, check->arena, path, &source);
    bool moved =
        mount && source && !text_equal(mount->source, resolved(check->arena, mount->target));
    return moved && (path_exists(source) || !path_exists(path)) ? source : path;
}

static void check_path(struct check *check, const char *path)
{
    struct arena *arena = check->arena;
    const struct plan *plan = &check->plan;
    const char *inside = path_clean(arena, path_join(arena, plan->cwd, path));
    const char *host = *path == '/' ? meant_host_path(check, inside)
                                    : path_clean(arena, path_join(arena, check->start, path));
    const char *real = resolved(arena, host);
    const char *elsewhere = plan_locate(plan, real);
    if (text_in_list(host, "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/urandom", ' ') ||
        (plan->policy->image && is_system_path(host)) ||
        (path_below(host, WORK_DIRECTORY) && *path == '/' && !path_exists(host)))
        return;
    if (leads_to(check, inside, real)) {
        if (is_hidden(check, inside, real))
            warn(check, host, "is hidden; to show it, name it in filesystem.ro in a profile");
    } else if (*path != '/') {
        warn(check, host,
             text_format(arena,
                         "is given as %s, but the server starts in %s; set "
                         "filesystem.workspace = %s in a profile",
                         path, plan->cwd, check->start));
    } else if (elsewhere && leads_to(check, elsewhere, real)) {
        warn(check, host, text_format(arena, "is %s in the sandbox; give it that path", elsewhere));
    } else if (!text_equal(host, real)) {
        warn(check, host, text_format(arena, "leads to %s, which is not granted; " GRANT_IT, real));
    } else {
        warn(check, host, "is not granted; " GRANT_IT);
    }
}

/* An absolute path need not exist yet, but its top directory must. Otherwise it is more likely a
 * part of a URL, or a key, which must not be printed. */
static bool seems_path(const struct check *check, const char *text, bool is_argument)
{
    struct arena *arena = check->arena;
    if (*text == '/')
        return (text[1] ? text[1] != '/' : is_argument) &&
               path_exists(text_copy(arena, text, 1 + strcspn(text + 1, "/")));
    if (text_in_list(text, ". ..", ' ') || text_after(text, "./") || text_after(text, "../"))
        return true;
    return *text && (is_argument || strpbrk(text, "./")) &&
           path_exists(check->start ? path_join(arena, check->start, text) : text);
}

/* The same for a word with a variable that cannot be expanded here. */
static bool seems_path_with_variable(const struct check *check, const char *word)
{
    const char *brace = strchr(word, '}');
    if (strpbrk(word, " ,;") || strstr(word, ":/") || strstr(word, ":$"))
        return false;
    if (text_after(word, "${") || text_after(word, "{env:"))
        return text_after(word, "${workspace") || (brace && brace[1] == '/');
    if (*word == '$')
        return word[1 + strspn(word + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] == '/';
    return text_after(word, "~/") || (*word == '/' && seems_path(check, word, false));
}

/* The path in file:///PATH or sqlite:////PATH, or else `text` itself. */
static const char *without_scheme(struct arena *arena, const char *text)
{
    size_t length;
    const char *rest = text_after(text, "file://");
    if (rest && *rest == '/')
        return text_unescape_percent(arena, rest, strlen(rest), &length);
    return (rest = text_after(text, "sqlite:///")) ? rest : text;
}

/* Returns whether `word` is a path as a whole, so that its pieces need no check. */
static bool check_word(struct check *check, const char *word, bool is_argument)
{
    struct arena *arena = check->arena;
    const char *text =
        strnlen(word, PATH_MAX) < PATH_MAX ? expand_variables(check->entry, word) : NULL;
    if (!text) {
        bool path = seems_path_with_variable(check, word);
        if (path)
            warn(check, word,
                 "has a variable that only the client knows; the server sees that "
                 "path only if its profile grants it");
        return path;
    }
    text = path_expand_home(arena, without_scheme(arena, text));
    if (!text || !seems_path(check, text, is_argument))
        return false;
    const char *host = check->start ? path_join(arena, check->start, text) : text;
    if (strpbrk(text, " ,;:") && !path_exists(host))
        return false;
    if (*text == '/' || check->start)
        check_path(check, text);
    else if (!check->plan.workspace)
        warn(check, text,
             "is relative, and the server starts in an empty " WORK_DIRECTORY "; name "
             "its directory as filesystem.workspace in a profile");
    return true;
}

/* Tries all of `text`, then what follows an = or an option's letter, and then its pieces, as in a
 * shell's command or a list of directories. */
static void check_text(struct check *check, const char *text, bool is_argument)
{
    const char *sign = strchr(text, '=');
    if (check_word(check, text, is_argument) || (sign && check_word(check, sign + 1, false)) ||
        (*text == '-' && text[1] && text[2] == '/' && check_word(check, text + 2, false)))
        return;
    struct strings pieces = text_split(check->arena, text, " \t\n\"';,<>|&=");
    for_each (piece, &pieces) {
        if (check_word(check, *piece, false) || strstr(*piece, "://"))
            continue;
        const char *expanded = expand_variables(check->entry, *piece);
        struct strings parts = text_split(check->arena, expanded ? expanded : *piece, ":");
        for_each (part, &parts)
            check_word(check, *part, false);
    }
}

static void check_program(struct check *check, const char *program)
{
    const char *search_path = getenv("PATH");
    for_each (assignment, &check->plan.policy->env_set)
        if (text_after(*assignment, "PATH="))
            search_path = *assignment + strlen("PATH=");
    /* bx itself reads a module, from the host. */
    if (check->plan.module && check->plan.backend->modules)
        return;
    if (strpbrk(program, "/$")) {
        check_text(check, program, true);
    } else if (!check->plan.policy->image && search_path) {
        const char *found = path_search(check->arena, program, search_path);
        if (!found)
            warn(check, program, "is not a program on PATH");
        else if (*found == '/' && !plan_locate(&check->plan, resolved(check->arena, found)))
            check_path(check, found);
    }
}

static void check_start(struct check *check, const char *named)
{
    if (!check->start ? !check->plan.workspace
                      : !leads_to(check, check->plan.cwd, resolved(check->arena, check->start)))
        wrap_note(check->entry,
                  "warning: it starts in %s, not in its `cwd`, %s; name that as "
                  "filesystem.workspace in a profile",
                  check->plan.cwd, check->start ? check->start : named);
}

static bool make_plan(struct check *check, struct result *result)
{
    const struct server_entry *entry = check->entry;
    struct plan *plan = &check->plan;
    plan_begin(plan, check->arena, &entry->resolved.policy);
    if (check->start)
        plan->host_cwd = resolved(check->arena, check->start);
    if (!plan_resolve(plan, &result->error))
        return false;
    /* The program may be a module, which decides the backend. check_program says if it is missing.
     */
    plan_find_program(plan, entry->command.count ? entry->command.items[0] : "/bin/sh",
                      &result->error);
    return plan_complete(plan, false, result);
}

void note_unseen_paths(const struct server_entry *entry)
{
    struct result result = {0};
    const char *cwd = node_text_at(entry->server, "cwd");
    auto_json reported = json_object();
    struct check check = {.entry = entry,
                          .arena = entry->arena,
                          .start = *cwd ? expand_path(entry, cwd) : entry->project,
                          .reported = reported};
    if (!make_plan(&check, &result)) {
        wrap_note(entry, "warning: its paths are not checked, and it may not start: %s",
                  result.error.message);
        return;
    }
    if (*cwd)
        check_start(&check, cwd);
    for_each (word, &entry->command) {
        if (word == entry->command.items)
            check_program(&check, *word);
        else
            check_text(&check, *word, true);
    }
    for_each (variable, &entry->variables)
        if (variable->member && !variable->member->removed && !is_secret(entry, variable))
            check_text(&check, variable->member->text, false);
    /* Most of PATH is of no use to one server, so only its program is looked for there. */
    for_each (assignment, &entry->resolved.policy.env_set)
        if (!text_after(*assignment, "PATH="))
            check_text(&check, *assignment, false);
}
