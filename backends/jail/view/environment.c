/* The command's environment: nothing of the caller's but what the policy names. */
#include "backends/base/path.h"
#include "backends/egress/egress.h"
#include "backends/jail/view/parts.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#define PLAIN_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Variables without which a version manager would pick another version than it does outside.
 * One that names a directory is passed only if that directory is shown. */
static const char *const toolchain_variables[] = {
    "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN",
    "RUSTUP_HOME",   "ASDF_DATA_DIR", "MISE_DATA_DIR",  "JAVA_HOME",
    "GOROOT",        "VIRTUAL_ENV",   "CONDA_PREFIX",
};

/* `assignment` is NAME=VALUE, and replaces an earlier one for that name. */
static void assign(struct view *view, const char *assignment)
{
    size_t name_and_sign = strcspn(assignment, "=") + 1;
    for_each (known, &view->environment) {
        if (strncmp(*known, assignment, name_and_sign) == 0) {
            *known = assignment;
            return;
        }
    }
    vector_push(view->arena, &view->environment, assignment);
}

static void set(struct view *view, const char *name, const char *value)
{
    assign(view, text_format(view->arena, "%s=%s", name, value));
}

static bool passes(const struct policy *policy, const char *assignment)
{
    char name[256];
    size_t length = strcspn(assignment, "=");
    if (length >= sizeof name || !assignment[length])
        return false;
    *(char *)mempcpy(name, assignment, length) = '\0';
    for_each (source, &policy->secret_sources)
        if (text_after(*source, "env:") && text_equal(text_after(*source, "env:"), name))
            return false;
    for_each (pattern, &policy->env_pass)
        if ((**pattern == *name || strchr("*?[", **pattern)) && fnmatch(*pattern, name, 0) == 0)
            return true;
    return false;
}

static void pass_toolchain_variables(struct view *view)
{
    for_each_in (name, toolchain_variables) {
        const char *value = getenv(*name);
        if (value && *value == '/') {
            const char *path = path_clean(view->arena, value);
            bool same_name =
                is_granted(view, path) || (view->aliased && path_below(path, view->workspace));
            value = same_name ? value : view_locate(view, path);
        }
        if (value)
            set(view, *name, value);
    }
}

void plan_environment(struct view *view, const char *backend)
{
    set(view, "PATH", PLAIN_PATH);
    for_each (assignment, &view->policy->image_environment)
        assign(view, *assignment);
    set(view, "HOME", view->home);
    set(view, "USER", SANDBOX_USER);
    if (view->policy->toolchains)
        pass_toolchain_variables(view);
    for (char **variable = environ; *variable; variable++) {
        if (!passes(view->policy, *variable))
            continue;
        /* The host's PATH means nothing in an image, and its locales may not be there. */
        if (view->policy->image &&
            (text_after(*variable, "PATH=") || text_after(*variable, "LANG=") ||
             text_after(*variable, "LANGUAGE=") || text_after(*variable, "LC_")))
            continue;
        if (text_after(*variable, "PATH="))
            set(view, "PATH", view->search_path);
        else
            assign(view, *variable);
    }
    for_each (assignment, &view->policy->env_set)
        assign(view, *assignment);
    for (size_t i = 0; view->egress && i < view->egress->assignments.count; i++)
        assign(view, view->egress->assignments.items[i]);
    set(view, "BX_SANDBOX", backend);
    for_each (assignment, &view->environment)
        if (text_after(*assignment, "PATH="))
            view->search_path = *assignment + strlen("PATH=");
}
