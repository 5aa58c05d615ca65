/* Matches hide patterns against a directory tree, listing only directories that a pattern enters.
 *
 * A pattern is relative to the root, "**" stands for any number of directories, a leading "!"
 * excepts what it matches, and the last pattern that matches decides. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

enum { MOST_HIDDEN = 4096, DEEPEST = 128 };

/* A pattern, of which the components before `rest` have matched. */
struct position {
    const char *const *rest;
    bool excepts;
};

struct positions {
    VECTOR_OF(struct position);
};

struct walk {
    struct view *view;
    const char *root;
    struct strings *found;
    struct error *error;
};

static bool component_matches(const char *pattern, const char *name)
{
    /* The common shapes are settled without fnmatch, for directories with very many entries. */
    if (pattern[0] == '*' && pattern[1] == '.' && !strpbrk(pattern + 1, "*?[\\"))
        return text_ends_with(name, pattern + 1);
    if (pattern[0] != name[0] && !strchr("*?[\\", pattern[0]))
        return false;
    return fnmatch(pattern, name, 0) == 0;
}

/* "*.pem" is meant for keys, and hiding a certificate would only break TLS. */
static bool is_public_pem(int directory, const char *name)
{
    auto_arena arena = {0};
    const char *text = file_read(&arena, directory, name, 1U << 20);
    return text && (strstr(text, "BEGIN CERTIFICATE") || strstr(text, "BEGIN PUBLIC KEY")) &&
           !strstr(text, "PRIVATE KEY");
}

/* The pattern is meant for a secret that this is not. ".env" is also a name for a virtualenv. */
static bool is_spared(const char *pattern, int directory, const char *name)
{
    auto_arena arena = {0};
    if (text_equal(pattern, "*.pem"))
        return is_public_pem(directory, name);
    return text_in_list(pattern, ".env .env.*", ' ') &&
           faccessat(directory, path_join(&arena, name, "pyvenv.cfg"), F_OK, 0) == 0;
}

static void add_position(struct arena *arena, struct positions *set, struct position position)
{
    for_each (known, set)
        if (known->rest == position.rest)
            return;
    vector_push(arena, set, position);
}

/* Whether `name` is hidden; `deeper` gets what could still match below it. */
static bool step(struct arena *arena, const struct positions *active, int directory,
                 const char *name, struct positions *deeper)
{
    bool hidden = false;
    for_each (position, active) {
        const char *const *rest = position->rest;
        if (rest[0][0] == '*' && text_equal(rest[0], "**") && rest[1]) {
            if (!text_equal(name, ".git"))
                add_position(arena, deeper, *position);
            rest++;
        }
        if (!component_matches(rest[0], name))
            continue;
        if (rest[1])
            add_position(arena, deeper, (struct position){rest + 1, position->excepts});
        else if (!is_spared(rest[0], directory, name))
            hidden = !position->excepts;
    }
    return hidden;
}

/* A link is hidden by hiding what it leads to, if that is in the same tree. */
static bool record(struct walk *walk, const char *path)
{
    const char *real = path_real(walk->view->arena, path);
    const char *inside = real ? path_below(real, walk->root) : NULL;
    if (!inside || !*inside)
        return true;
    if (walk->found->count == MOST_HIDDEN) {
        error_set(walk->error, "more than %d files in %s are to be hidden", MOST_HIDDEN,
                  walk->root);
        return fail_advising(walk->error, "hide the directories that hold them");
    }
    vector_push(walk->view->arena, walk->found, real);
    return true;
}

static bool search(struct walk *walk, int parent, const char *name, const char *path,
                   const struct positions *active, int depth)
{
    if (depth > DEEPEST)
        return fail(walk->error, "cannot look for files to hide: %s is more than %d levels deep",
                    path, DEEPEST);
    auto_dir dir = dir_open(parent, name);
    if (!dir) {
        /* What cannot be entered is out of the command's reach as well. */
        if (errno == ENOENT || (errno == EACCES && faccessat(parent, name, X_OK, 0) < 0))
            return true;
        return fail_errno(walk->error, "cannot look for files to hide in %s", path);
    }
    auto_arena arena = {0};
    struct positions deeper = {0};
    for (const struct dirent *entry; (entry = dir_next(dir)); deeper.count = 0) {
        const char *child = entry->d_name;
        if (step(&arena, active, dirfd(dir), child, &deeper)) {
            if (!record(walk, path_join(&arena, path, child)))
                return false;
        } else if (deeper.count > 0 && dir_entry_is_directory(dir, entry) &&
                   !search(walk, dirfd(dir), child, path_join(&arena, path, child), &deeper,
                           depth + 1)) {
            return false;
        }
    }
    return true;
}

static struct positions starting_positions(struct arena *arena, const struct strings *patterns)
{
    struct positions active = {0};
    for_each (pattern, patterns) {
        bool excepts = **pattern == '!';
        struct strings pieces = text_split(arena, *pattern + excepts, "/");
        struct strings components = {0};
        bool after_any = false;
        for_each (piece, &pieces) {
            bool any = text_equal(*piece, "**");
            if (text_equal(*piece, ".") || (any && after_any))
                continue;
            vector_push(arena, &components, *piece);
            after_any = any;
        }
        if (components.count > 0)
            vector_push(arena, &active, {components.items, excepts});
    }
    return active;
}

bool find_hidden(struct view *view, const char *root, const struct strings *patterns,
                 struct strings *found, struct error *error)
{
    struct positions active = starting_positions(view->arena, patterns);
    struct walk walk = {.view = view, .root = root, .found = found, .error = error};
    return active.count == 0 || search(&walk, AT_FDCWD, root, root, &active, 0);
}

bool view_would_hide(const struct view *view, int top, const char *relative)
{
    auto_arena arena = {0};
    struct positions active = starting_positions(&arena, &view->policy->hide);
    struct strings names = text_split(&arena, relative, "/");
    auto_fd directory = fd_open_beneath(top, "", O_PATH);
    for (size_t i = 0; i < names.count && active.count > 0; i++) {
        struct positions deeper = {0};
        if (step(&arena, &active, directory, names.items[i], &deeper))
            return true;
        int inside = fd_open_beneath(directory, names.items[i], O_PATH);
        fd_close(&directory);
        directory = inside;
        active = deeper;
    }
    return false;
}
