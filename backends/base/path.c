/* Path helpers. */
#include "backends/base/path.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_below(const char *path, const char *directory)
{
    const char *rest = text_after(path, text_equal(directory, "/") ? "" : directory);
    if (!rest || (*rest && *rest != '/'))
        return NULL;
    return *rest ? rest + 1 : rest;
}

const char *path_join(struct arena *arena, const char *directory, const char *name)
{
    if (*name == '/' || !*directory)
        return name;
    if (!*name)
        return directory;
    char *joined = arena_alloc(arena, strlen(directory) + strlen(name) + 2);
    stpcpy(stpcpy(stpcpy(joined, directory), text_equal(directory, "/") ? "" : "/"), name);
    return joined;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    return slash == path ? "/" : text_copy(arena, path, (size_t)(slash - path));
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_clean(struct arena *arena, const char *path)
{
    char *clean = arena_alloc(arena, strlen(path) + 2);
    char *end = clean;
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 2 && text_after(path, "..")) {
            while (end > clean && *--end != '/')
                continue;
        } else if (length > 1 || (length == 1 && *path != '.')) {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
        path += length + (path[length] == '/');
    }
    *end = '\0';
    return *clean ? clean : "/";
}

const char *path_real(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? text_copy(arena, real, strlen(real)) : NULL;
}

const char *path_link_target(struct arena *arena, int directory, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(directory, path, target, sizeof target);
    return length < 0 ? NULL : text_copy(arena, target, (size_t)length);
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool path_is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_make_private(struct arena *arena, const char *path)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    return errno == ENOENT && strchr(path, '/') &&
           path_make_private(arena, path_parent(arena, path)) &&
           (mkdir(path, 0700) == 0 || errno == EEXIST);
}

const char *path_home(struct arena *arena)
{
    const char *home = getenv("HOME");
    if (!home || *home != '/') {
        const struct passwd *account = getpwuid(geteuid());
        home = account ? account->pw_dir : NULL;
    }
    return home && *home == '/' ? path_clean(arena, home) : NULL;
}

const char *path_expand_home(struct arena *arena, const char *path)
{
    if (!text_equal(path, "~") && !text_after(path, "~/"))
        return path;
    const char *home = path_home(arena);
    return home ? path_join(arena, home, path + 1 + strspn(path + 1, "/")) : NULL;
}

static const struct {
    const char *variable, *fallback;
} bases[USER_DIRS] = {
    [USER_CONFIG] = {"XDG_CONFIG_HOME", "~/.config"},
    [USER_CACHE] = {"XDG_CACHE_HOME", "~/.cache"},
    [USER_STATE] = {"XDG_STATE_HOME", "~/.local/state"},
    [USER_DATA] = {"XDG_DATA_HOME", "~/.local/share"},
    [USER_RUNTIME] = {"XDG_RUNTIME_DIR", NULL},
};

const char *path_in_usual_directory(struct arena *arena, enum user_directory which,
                                    const char *name)
{
    const char *base =
        bases[which].fallback ? path_expand_home(arena, bases[which].fallback) : NULL;
    return base ? path_join(arena, base, name) : NULL;
}

const char *path_variable_of(enum user_directory which)
{
    return bases[which].variable;
}

const char *path_in_user_directory(struct arena *arena, enum user_directory which, const char *name)
{
    /* The XDG specification says to ignore a relative value. Using one would let the current
     * directory supply bx's files. */
    const char *base = getenv(bases[which].variable);
    if (!base || *base != '/')
        return path_in_usual_directory(arena, which, name);
    return path_clean(arena, path_join(arena, base, name));
}

const char *path_search(struct arena *arena, const char *program, const char *search_path)
{
    struct strings directories = text_split(arena, search_path ? search_path : "", ":");
    for_each (directory, &directories) {
        const char *candidate = path_join(arena, *directory, program);
        if (**directory == '/' && access(candidate, X_OK) == 0 && !path_is_directory(candidate))
            return candidate;
    }
    return NULL;
}
