/* The table of backends, and the choice among them. */
#include "backends/api/backend.h"
#include "backends/base/fd.h"

#include <fcntl.h>

/* A row for each folder. NAME/ defines `const struct backend NAME_backend`. */
#define EACH_BACKEND(ROW)                                                                          \
    ROW(container)                                                                                 \
    ROW(gvisor)                                                                                    \
    ROW(microvm)                                                                                   \
    ROW(wasm)

#define DECLARATION(name) extern const struct backend name##_backend;
#define ENTRY(name) &name##_backend,

EACH_BACKEND(DECLARATION)

const struct backend *const backends[] = {EACH_BACKEND(ENTRY) NULL};

const struct backend *backend_named(const char *name)
{
    for (const struct backend *const *each = backends; *each; each++)
        if (text_equal((*each)->name, name))
            return *each;
    return NULL;
}

const struct backend *backend_for_module(const char *path)
{
    struct stat info;
    char start[sizeof((struct module_format *)0)->magic + 1] = {1};
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        !file_read_start(AT_FDCWD, path, start, sizeof start))
        return NULL;
    for (const struct backend *const *each = backends; *each; each++)
        if ((*each)->modules && memcmp(start, (*each)->modules->magic, sizeof start - 1) == 0)
            return *each;
    return NULL;
}

const struct backend *backend_for_suffix(const char *name)
{
    for (const struct backend *const *each = backends; *each; each++)
        if ((*each)->modules && text_ends_with(name, (*each)->modules->suffix))
            return *each;
    return NULL;
}

/* Nothing falls back: a backend whose engine is missing is still chosen, and says what to install.
 */
const struct backend *backend_for_policy(struct arena *arena, const struct policy *policy)
{
    const struct backend *chosen = backend_named(policy->backend);
    int highest = 0;
    if (chosen)
        return chosen;
    for (const struct backend *const *each = backends; *each; each++) {
        bool eligible = (*each)->rank && ((*each)->contains_untrusted || !policy->untrusted);
        int rank = eligible ? (*each)->rank(arena, policy) : 0;
        if (rank > highest) {
            highest = rank;
            chosen = *each;
        }
    }
    return chosen;
}

const struct backend *backend_for_pool(const char *name)
{
    const struct backend *named = backend_named(name);
    for (const struct backend *const *each = backends; *each; each++)
        if ((*each)->pool && (!named || named == *each))
            return *each;
    return NULL;
}

const struct backend *backend_choose(struct arena *arena, const struct policy *policy,
                                     const char *program, const char *file, struct error *error)
{
    const struct backend *named = backend_named(policy->backend);
    const struct backend *by_format = file      ? backend_for_module(file)
                                      : program ? backend_for_suffix(program)
                                                : NULL;
    if (!named)
        return by_format ? by_format : backend_for_policy(arena, policy);
    if (!file || !by_format || by_format == named)
        return named;
    /* exec would hand the module's bytes to the shell. */
    error_set(error, "%s is %s, which %s cannot run", program, by_format->modules->description,
              named->name);
    error_advise(error, "pass --backend %s, or leave it at auto", by_format->name);
    return NULL;
}

const struct hidden_subcommand *backend_find_subcommand(const char *name)
{
    for (const struct backend *const *each = backends; *each; each++)
        for (const struct hidden_subcommand *own = (*each)->subcommands; own && own->name; own++)
            if (text_equal(own->name, name))
                return own;
    return NULL;
}
