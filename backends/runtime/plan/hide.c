/* Matches hide patterns against a directory tree, listing only directories that a pattern enters.
 *
 * A pattern is relative to the root, "**" stands for any number of directories, a leading "!"
 * excepts what it matches, and the last pattern that matches decides. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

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

struct hide_patterns {
    struct positions start;
};

struct walk {
    struct tree_reader tree;
    struct plan *plan;
    const char *root;
    struct strings *found;
    struct error *error;
};

static bool component_matches(const char *pattern, const char *name)
{
    /* The common shapes are matched without fnmatch, for directories with very many entries. */
    if (pattern[0] == '*' && pattern[1] == '.' && !strpbrk(pattern + 1, "*?[\\"))
        return text_ends_with(name, pattern + 1);
    if (pattern[0] != name[0] && !strchr("*?[\\", pattern[0]))
        return false;
    return fnmatch(pattern, name, 0) == 0;
}

/* "*.pem" is meant for keys, and hiding a certificate would only break TLS. */
static bool is_public_pem(const struct tree_reader *tree, const char *path)
{
    auto_arena arena = {0};
    size_t length = 0;
    auto_fd file = tree->open(tree, path);
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, 1U << 20, &length);
    return text && (strstr(text, "BEGIN CERTIFICATE") || strstr(text, "BEGIN PUBLIC KEY")) &&
           !memmem(text, length, "PRIVATE KEY", strlen("PRIVATE KEY"));
}

/* The pattern is meant for a secret that this is not. ".env" is also a name for a virtualenv. */
static bool is_spared(const char *pattern, const struct tree_reader *tree, const char *directory,
                      const char *name)
{
    auto_arena arena = {0};
    const char *path = path_join(&arena, directory, name);
    if (text_equal(pattern, "*.pem"))
        return is_public_pem(tree, path);
    if (!text_in_list(pattern, ".env .env.*", ' '))
        return false;
    auto_fd mark = tree->open(tree, path_join(&arena, path, "pyvenv.cfg"));
    return mark >= 0;
}

static void add_position(struct arena *arena, struct positions *set, struct position position)
{
    for_each (known, set)
        if (known->rest == position.rest)
            return;
    vector_push(arena, set, position);
}

/* Whether `name` is hidden; `deeper` gets what could still match below it. */
static bool step(struct arena *arena, const struct positions *active,
                 const struct tree_reader *tree, const char *directory, const char *name,
                 struct positions *deeper)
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
        else if (!is_spared(rest[0], tree, directory, name))
            hidden = !position->excepts;
    }
    return hidden;
}

/* A link is judged by what it leads to, but only if that is a file of the same tree. */
static int open_in_tree(const struct tree_reader *reader, const char *path)
{
    const struct walk *walk = (const struct walk *)reader;
    auto_arena arena = {0};
    int file = fd_open_regular(path);
    const char *real = file < 0 && errno == ELOOP ? path_real(&arena, path) : NULL;
    return real && path_below(real, walk->root) ? fd_open_regular(real) : file;
}

/* A link is hidden by hiding what it leads to, if that is in the same tree. */
static bool record(struct walk *walk, const char *path)
{
    const char *real = path_real(walk->plan->arena, path);
    const char *inside = real ? path_below(real, walk->root) : NULL;
    if (!inside || !*inside)
        return true;
    if (walk->found->count == MOST_HIDDEN) {
        error_set(walk->error, "more than %d files in %s are to be hidden", MOST_HIDDEN,
                  walk->root);
        return fail_advising(walk->error, "hide the directories that hold them");
    }
    vector_push(walk->plan->arena, walk->found, real);
    return true;
}

static bool search(struct walk *walk, int parent, const char *name, const char *path,
                   const struct positions *active, int depth)
{
    if (depth > DEEPEST)
        return fail(walk->error, "cannot look for files to hide: %s is more than %d levels deep",
                    path, DEEPEST);
    plan_will_read(walk->plan, path);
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
        if (step(&arena, active, &walk->tree, path, child, &deeper)) {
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

const struct hide_patterns *patterns_compile(struct arena *arena, const struct strings *patterns)
{
    struct hide_patterns *compiled = arena_alloc(arena, sizeof *compiled);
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
            vector_push(arena, &compiled->start, {components.items, excepts});
    }
    return compiled;
}

bool find_hidden(struct plan *plan, const char *root, const struct hide_patterns *patterns,
                 struct strings *found, struct error *error)
{
    struct walk walk = {{open_in_tree}, .plan = plan, .root = root, .found = found, .error = error};
    return patterns->start.count == 0 || search(&walk, AT_FDCWD, root, root, &patterns->start, 0);
}

bool patterns_hide(const struct hide_patterns *patterns, const struct tree_reader *tree,
                   const char *root, const char *relative)
{
    auto_arena arena = {0};
    struct positions active = patterns->start;
    struct strings names = text_split(&arena, relative, "/");
    for (size_t i = 0; i < names.count && active.count > 0; i++) {
        struct positions deeper = {0};
        if (step(&arena, &active, tree, root, names.items[i], &deeper))
            return true;
        root = path_join(&arena, root, names.items[i]);
        active = deeper;
    }
    return false;
}

bool patterns_hide_on_host(const struct hide_patterns *patterns, const char *root,
                           const char *relative)
{
    const struct walk walk = {{open_in_tree}, .root = root};
    return patterns_hide(patterns, &walk.tree, root, relative);
}
