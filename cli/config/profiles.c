/* Finds and applies profiles. A name is never looked for in the current directory. */
#include "cli/config/profiles.h"

#include "backends/api/host_files.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/config/inifile.h"
#include "cli/config/quoting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#define SUFFIX ".ini"

enum { LONGEST_CHAIN = 16 };
enum place { PLACE_USER, PLACE_SYSTEM, PLACE_BUILT_IN, PLACE_PATH };

static const struct {
    const char *name, *text;
} built_in[] = {
    {"default", "# Trusted code; writes vanish; no network\n"},
    {"dev", "# Builds: the whole repository, all cores, roomy limits, package caches\n"
            "filesystem.workspace = git\n"
            "filesystem.size = 8Gi\n"
            "filesystem.package_caches = cow\n"
            "resource_limits.memory = 16Gi\n"
            "resource_limits.cpu = none\n"
            "resource_limits.pids = 4096\n"
            "resource_limits.timeout = none\n"},
    {"agent", "# Untrusted code in the workspace\n"
              "sandbox.trust = untrusted\n"},
    {"strict", "# Untrusted code that sees nothing of yours, with tight limits\n"
               "sandbox.trust = untrusted\n"
               "filesystem.workspace = none\n"
               "filesystem.toolchains = none\n"
               "env.pass =\n"
               "resource_limits.memory = 512Mi\n"
               "resource_limits.cpu = 0.5\n"
               "resource_limits.pids = 64\n"
               "resource_limits.timeout = 30s\n"},
    {"mcp", "# An untrusted long-lived server, with an empty workspace\n"
            "sandbox.trust = untrusted\n"
            "filesystem.workspace = none\n"
            "resource_limits.timeout = none\n"},
};

/* One profile in a chain of `extends`. `child` is the profile that extends it. */
struct profile {
    const struct profile *child;
    const char *name; /* NULL if it was given by path */
    enum place place;
    const char *label, *real;
    const char *text;
    size_t length;
    struct stat info;
};

static const char *directory_of(struct arena *arena, enum place place)
{
    return place == PLACE_USER ? path_in_user_directory(arena, USER_CONFIG, "bx/profiles")
                               : "/etc/bx/profiles";
}

/* Rewords `error`, whose message starts with the file's name, and keeps its remedy. */
static bool refuse_file(struct arena *arena, struct error *error)
{
    const char *remedy = text_format(arena, "%s", error->remedy);
    error_set(error, "%s", text_format(arena, "cannot read the profile %s", error->message));
    return fail_advising(error, "%s", remedy);
}

/* The file need not be a regular one, so that `-p <(generate)` works. */
static bool read_profile(struct arena *arena, const char *path, struct profile *profile,
                         struct error *error)
{
    auto_fd fd = plan_open_named(arena, path, error);
    if (fd < 0)
        return refuse_file(arena, error);
    profile->label = path;
    const char *real = path_link_target(arena, AT_FDCWD, fd_name(fd).path);
    profile->real = !real ? "/" : *real == '/' ? real : NULL;
    if (fstat(fd, &profile->info) == 0 &&
        (profile->text = fd_read_all(arena, fd, PROFILE_SIZE_LIMIT, &profile->length)))
        return true;
    if (errno == EFBIG)
        return fail(error, "the profile %s is larger than 1Mi", path);
    return fail_errno(error, "cannot read the profile %s", path);
}

static bool refuse_name(struct arena *arena, const char *name, struct error *error)
{
    struct profile_entries known = profile_list(arena);
    struct strings names = {0};
    for_each (entry, &known)
        vector_push(arena, &names, entry->name);
    error_set(error, "no profile is named '%.200s'; did you mean '%s'?", name,
              text_nearest(name, &names));
    if (path_exists(name) || path_exists(text_format(arena, "%s" SUFFIX, name)))
        return fail_advising(error,
                             "a file in this directory is loaded only by its path: -p ./%s%s", name,
                             path_exists(name) ? "" : SUFFIX);
    return fail_advising(error, "`bx profile list` shows them all");
}

/* Whether the search should go on to the next directory: the file is missing, or the caller cannot
 * enter the configuration directory, as happens with another user's home after `su`. A profile that
 * is merely unreadable is an error, because the next one of that name might grant more. */
static bool is_absent(struct arena *arena, const char *path)
{
    struct stat info;
    if (lstat(path, &info) == 0)
        return false;
    if (errno != EACCES)
        return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
    return !path_exists(path_parent(arena, path_parent(arena, path)));
}

static bool find_by_name(struct arena *arena, const char *name, struct profile *profile,
                         struct error *error)
{
    /* A profile that extends its own name extends the one that it shadows. */
    const struct profile *child = profile->child;
    bool own_name = child && child->name && text_equal(child->name, name);
    profile->name = name;
    for (profile->place = own_name ? child->place + 1 : PLACE_USER; profile->place < PLACE_BUILT_IN;
         profile->place++) {
        const char *directory = directory_of(arena, profile->place);
        const char *path = directory ? text_format(arena, "%s/%s" SUFFIX, directory, name) : NULL;
        if (path && !is_absent(arena, path))
            return read_profile(arena, path, profile, error);
    }
    for_each_in (known, built_in) {
        if (strcasecmp(known->name, name) == 0) {
            profile->label = text_format(arena, "built-in %s", known->name);
            profile->text = known->text;
            profile->length = strlen(known->text);
            return true;
        }
    }
    return own_name ? fail(error, "'%s' extends itself", name) : refuse_name(arena, name, error);
}

/* A relative path in `extends` is looked for beside the profile. It falls back to the current
 * directory only if the first profile of the chain was itself given by path. */
static bool find_by_path(struct arena *arena, const char *reference, struct profile *profile,
                         struct error *error)
{
    const char *path = path_expand_home(arena, reference);
    if (!path)
        return fail(error, "%s: there is no home directory", reference);
    profile->place = PLACE_PATH;
    const struct profile *first = profile->child;
    while (first && first->child)
        first = first->child;
    if (first) {
        const char *beside = path_join(arena, path_parent(arena, profile->child->label), path);
        if (first->name || path_exists(beside))
            path = beside;
    }
    return read_profile(arena, path, profile, error);
}

static bool check_chain(const struct profile *profile, struct error *error)
{
    int length = 1;
    for (const struct profile *link = profile->child; link; link = link->child, length++)
        if (profile->place != PLACE_BUILT_IN && same_file(&link->info, &profile->info))
            return fail(error, "%s extends itself, in a circle", profile->label);
    return length <= LONGEST_CHAIN ||
           fail(error, "more than %d profiles extend each other", LONGEST_CHAIN);
}

static bool apply(struct settings *settings, const char *reference, const struct profile *child,
                  struct error *error);

/* The extended profile is applied first, wherever in the file `extends` stands. */
static bool apply_parent(struct settings *settings, const struct profile *profile,
                         const struct ini_entries *entries, struct error *error)
{
    const char *seen = NULL;
    for_each (entry, entries) {
        if (strcasecmp(entry->name, keys[KEY_EXTENDS].name) != 0)
            continue;
        if (seen)
            return fail(error, "%s: a profile extends only one other, and %s names one already",
                        entry->origin, seen);
        seen = entry->origin;
        struct strings parent;
        if (!quoting_split(settings->arena, entry->raw, (struct value_syntax){.comments = true},
                           &parent, error) ||
            (*parent.items[0] && !apply(settings, parent.items[0], profile, error)))
            return fail_within(error, "%s", entry->origin);
    }
    return true;
}

static bool apply(struct settings *settings, const char *reference, const struct profile *child,
                  struct error *error)
{
    struct arena *arena = settings->arena;
    struct profile profile = {.child = child};
    struct ini_entries entries;
    if (!(profile_is_path(reference) ? find_by_path : find_by_name)(arena, reference, &profile,
                                                                    error))
        return false;
    if (profile.place != PLACE_BUILT_IN)
        vector_push(arena, &settings->read, {profile.label, profile.real});
    if (!check_chain(&profile, error) ||
        !inifile_parse(arena, profile.label, profile.text, profile.length, &entries, error) ||
        !apply_parent(settings, &profile, &entries, error))
        return false;
    if (profile.place == PLACE_PATH && S_ISREG(profile.info.st_mode))
        vector_push(arena, &settings->files, profile.label);
    for_each (entry, &entries) {
        const char *origin = profile.place == PLACE_BUILT_IN ? profile.label : entry->origin;
        if (strcasecmp(entry->name, keys[KEY_EXTENDS].name) != 0 &&
            !settings_assign(settings, entry->name, entry->raw, true, origin, error))
            return fail_within(error, "%s", entry->origin);
    }
    return true;
}

bool profile_is_path(const char *reference)
{
    return strchr(reference, '/') || text_ends_with(reference, SUFFIX);
}

bool profile_apply(struct settings *settings, const char *reference, struct error *error)
{
    settings->bad_profile = !apply(settings, reference, NULL, error);
    return !settings->bad_profile;
}

static void list_one(struct arena *arena, struct profile_entries *list, const char *name,
                     const char *place, const char *text)
{
    bool shadowed = false;
    for_each (earlier, list)
        shadowed |= text_equal(earlier->name, name);
    const char *summary = text && *text && strchr("#;", *text)
                              ? text_trim(arena, text + 1, strcspn(text + 1, "\r\n"))
                              : "";
    vector_push(arena, list, {name, place, summary, shadowed});
}

struct profile_entries profile_list(struct arena *arena)
{
    struct profile_entries list = {0};
    for (enum place place = PLACE_USER; place < PLACE_BUILT_IN; place++) {
        const char *directory = directory_of(arena, place);
        struct dirent **files = NULL;
        int count = directory ? scandir(directory, &files, NULL, alphasort) : 0;
        for (int i = 0; i < count; i++) {
            const char *file = files[i]->d_name;
            const char *path = path_join(arena, directory, file);
            if (*file != '.' && text_ends_with(file, SUFFIX))
                list_one(arena, &list, text_copy(arena, file, strlen(file) - strlen(SUFFIX)), path,
                         file_read(arena, AT_FDCWD, path, PROFILE_SIZE_LIMIT));
            free(files[i]);
        }
        free((void *)files);
    }
    for_each_in (known, built_in)
        list_one(arena, &list, known->name, "built-in", known->text);
    return list;
}
