/* The command's environment: nothing of the caller's but what the policy names. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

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

static void assign(struct plan *plan, const char *assignment)
{
    environment_assign(plan->arena, &plan->environment, assignment);
}

static void set(struct plan *plan, const char *name, const char *value)
{
    assign(plan, text_format(plan->arena, "%s=%s", name, value));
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

static void pass_toolchain_variables(struct plan *plan)
{
    for_each_in (name, toolchain_variables) {
        const char *value = getenv(*name);
        if (value && *value == '/') {
            const char *path = path_clean(plan->arena, value);
            bool same_name =
                is_granted(plan, path) || (plan->aliased && path_below(path, plan->workspace));
            value = same_name ? value : plan_locate(plan, path);
        }
        if (value)
            set(plan, *name, value);
    }
}

void plan_environment(struct plan *plan, const char *backend)
{
    set(plan, "PATH", PLAIN_PATH);
    for_each (assignment, &plan->policy->image_environment)
        assign(plan, *assignment);
    set(plan, "HOME", plan->home);
    set(plan, "USER", SANDBOX_USER);
    if (plan->policy->toolchains)
        pass_toolchain_variables(plan);
    for (char **variable = environ; *variable; variable++) {
        if (!passes(plan->policy, *variable))
            continue;
        /* The host's PATH means nothing in an image, and its locales may not be there. */
        if (plan->policy->image &&
            (text_after(*variable, "PATH=") || text_after(*variable, "LANG=") ||
             text_after(*variable, "LANGUAGE=") || text_after(*variable, "LC_")))
            continue;
        if (text_after(*variable, "PATH="))
            set(plan, "PATH", plan->search_path);
        else
            assign(plan, *variable);
    }
    for_each (assignment, &plan->policy->env_set)
        assign(plan, *assignment);
    set(plan, "BX_SANDBOX", backend);
    for_each (assignment, &plan->environment)
        if (text_after(*assignment, "PATH="))
            plan->search_path = *assignment + strlen("PATH=");
}
