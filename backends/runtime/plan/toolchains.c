/* Finds the toolchains on the caller's PATH, so that `python3` inside is the one outside. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <stdlib.h>

/* A PATH entry at or below `directory` shows `shown` (relative to it), and the `companions`.
 * A "$VARIABLE" is where the user has moved the tool to. */
static const struct manager {
    const char *directory, *shown, *companions;
} managers[] = {
    {"~/.pyenv", "", ""},
    {"$PYENV_ROOT", "", ""},
    {"~/.nvm", "", ""},
    {"$NVM_DIR", "", ""},
    {"~/.cargo", "bin", "$RUSTUP_HOME ~/.rustup"},
    {"$CARGO_HOME", "bin", "$RUSTUP_HOME ~/.rustup"},
    {"~/.rustup", "", ""},
    {"~/.local/share/mise", "", "~/.local/bin ~/.tool-versions"},
    {"$MISE_DATA_DIR", "", "~/.local/bin ~/.tool-versions"},
    {"~/.asdf", "", "~/.tool-versions"},
    {"$ASDF_DATA_DIR", "", "~/.tool-versions"},
    {"~/go/bin", "", ""},
    {"$GOBIN", "", ""},
    {"$GOPATH", "bin", ""},
    {"~/.local/bin", "",
     "~/.local/lib ~/.local/share/uv/python ~/.local/share/uv/tools ~/.local/share/pipx/venvs "
     "~/.local/pipx/venvs"},
    {"~/.local/share/uv/python", "", ""},
    {"~/.local/share/fnm", "", ""},
    {"~/.local/share/pnpm", "", ""},
    {"~/.npm-global", "", ""},
    {"~/.volta", "", ""},
    {"~/.bun", "bin", ""},
    {"~/.deno", "bin", ""},
    {"~/.rbenv", "", ""},
    {"~/.nodenv", "", ""},
    {"~/.goenv", "", ""},
    {"~/.sdkman", "candidates", ""},
    {"~/.ghcup", "", ""},
    {"/home/linuxbrew/.linuxbrew", "", ""},
    {"/nix", "store", "/nix/var/nix/profiles"},
};

/* What marks the parent of a bin directory as an installation, wherever it was unpacked. */
static const char *const installation_marks[] = {
    "pyvenv.cfg",  "conda-meta",  "pkg/tool",    "include/node",
    "lib/jvm.cfg", "lib/rustlib", "bin/m2.conf", "lib/pkgconfig/python3.pc",
};

static const char *const credential_patterns[] = {
    ".env",
    ".netrc",
    ".npmrc",
    ".condarc",
    "condarc",
    "condarc.d",
    ".mambarc",
    ".pypirc",
    "pip.conf",
    "credentials",
    "credentials.toml",
    "etc/npmrc",
    "conf/settings.xml",
    "conda-meta/state",
    "envs/*/.condarc",
    "envs/*/conda-meta/state",
    "versions/node/*/etc/npmrc",
    "installs/node*/*/etc/npmrc",
    "maven/*/conf/settings.xml",
};

static const char *expand(struct plan *plan, const char *spelling)
{
    const char *path =
        *spelling == '$' ? getenv(spelling + 1) : path_expand_home(plan->arena, spelling);
    return path && *path == '/' ? path_clean(plan->arena, path) : NULL;
}

/* Whether `path` is visible inside under that same name. */
static bool already_shown(const struct plan *plan, const char *path)
{
    return is_system_path(path) || (plan->aliased && path_below(path, plan->workspace)) ||
           is_granted(plan, path);
}

/* Plans a mount of `path` under its own name. Returns its source if that is a new directory. */
static const char *add_tool_mount(struct plan *plan, const char *path)
{
    struct plan_mount mount = {.kind = MOUNT_RO, .target = path, .toolchain = true};
    if (!path || already_shown(plan, path) || path_below(path, WORK_DIRECTORY) ||
        stat(path, &mount.info) < 0 || !(mount.source = path_real(plan->arena, path)))
        return NULL;
    if (!S_ISDIR(mount.info.st_mode) && !S_ISREG(mount.info.st_mode))
        return NULL;
    /* A variable that names the home directory, say, does not make all of it a toolchain. */
    if (!is_system_path(mount.source) && !is_project(plan, mount.source))
        return NULL;
    /* Outside the home directory, root's private files stay private. */
    mount.as_owner = plan->host_home && path_below(path, plan->host_home);
    vector_push(plan->arena, &plan->mounts, mount);
    return S_ISDIR(mount.info.st_mode) ? mount.source : NULL;
}

/* The real path of a toolchain that a grant shows already, or NULL. */
static const char *granted_source(const struct plan *plan, const char *path)
{
    for_each (mount, &plan->mounts)
        if (path && mount->named && !mount->workspace && is_granted(plan, path) &&
            path_below(path, mount->target))
            return path_is_directory(path) ? path_real(plan->arena, path) : NULL;
    return NULL;
}

static bool hide_credentials(struct plan *plan, const char *source, struct error *error)
{
    struct strings patterns = {.items = (const char **)credential_patterns,
                               .count = COUNT_OF(credential_patterns)};
    struct strings found = {0};
    if (!find_hidden(plan, source, patterns_compile(plan->arena, &patterns), &found, error))
        return false;
    for_each (file, &found) {
        /* Maven refuses to start on a blank settings file. */
        bool maven = text_ends_with(*file, "/settings.xml");
        plan_add_mask(plan, maven ? MASK_REPLACE : MASK_HIDE, *file,
                      maven ? "<settings/>\n" : NULL);
    }
    return true;
}

static bool show(struct plan *plan, const char *path, struct error *error)
{
    const char *source = add_tool_mount(plan, path);
    source = source ? source : granted_source(plan, path);
    return !source || text_in_list(path_name(source), "bin store", ' ') ||
           hide_credentials(plan, source, error);
}

/* Where only a part of a manager's directory is shown, a grant or a copy may reach the rest. */
static bool protect_unshown_part(struct plan *plan, const char *directory, struct error *error)
{
    const struct policy *policy = plan->policy;
    if (policy->grants.count + policy->copy_in.count + policy->copy_out.count == 0)
        return true;
    const char *real = path_real(plan->arena, directory);
    return !real || !path_is_directory(real) || !is_project(plan, real) ||
           hide_credentials(plan, real, error);
}

static bool show_manager(struct plan *plan, const struct manager *manager, const char *directory,
                         struct error *error)
{
    struct strings companions = text_split(plan->arena, manager->companions, " ");
    for_each (companion, &companions)
        if (!show(plan, expand(plan, *companion), error))
            return false;
    return (!*manager->shown || protect_unshown_part(plan, directory, error)) &&
           show(plan, path_join(plan->arena, directory, manager->shown), error);
}

static bool is_installation(struct plan *plan, const char *prefix)
{
    for_each_in (mark, installation_marks)
        if (path_exists(path_join(plan->arena, prefix, *mark)))
            return true;
    return false;
}

struct search {
    struct plan *plan;
    const char *homes[COUNT_OF(managers)];
    struct error *error;
};

/* Shows the toolchain that the directory `bin` belongs to, if any. A path that was reached through
 * a link may have been chosen by the project, so being in /opt is not enough for it. */
static bool show_toolchain_of(struct search *search, const char *bin, bool through_link)
{
    struct plan *plan = search->plan;
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(managers); i++) {
        if (!search->homes[i] || !path_below(bin, search->homes[i]))
            continue;
        known = true;
        if (!show_manager(plan, &managers[i], search->homes[i], search->error))
            return false;
        search->homes[i] = NULL;
    }
    if (known || (already_shown(plan, bin) && !granted_source(plan, bin)))
        return true;
    const char *in_opt = path_below(bin, "/opt");
    if (in_opt && *in_opt && !through_link)
        return show(plan, text_format(plan->arena, "/opt/%.*s", (int)strcspn(in_opt, "/"), in_opt),
                    search->error);
    const char *prefix = path_parent(plan->arena, bin);
    return !is_installation(plan, prefix) || show(plan, prefix, search->error);
}

/* Returns the entry as the command should see it: a link that is not shown gives way to its target.
 */
static const char *show_path_entry(struct search *search, const char *entry)
{
    struct plan *plan = search->plan;
    if (*entry != '/')
        return entry;
    const char *bin = path_clean(plan->arena, entry);
    if (!show_toolchain_of(search, bin, false))
        return NULL;
    const char *real = is_system_path(bin) ? NULL : path_real(plan->arena, bin);
    if (!real)
        return entry;
    if (!text_equal(real, bin) && !already_shown(plan, bin)) {
        if (!show_toolchain_of(search, real, true))
            return NULL;
        entry = already_shown(plan, real) ? real : entry;
    }
    /* A virtual environment is only links to an interpreter that lives elsewhere. */
    if (path_exists(text_format(plan->arena, "%s/../pyvenv.cfg", real))) {
        const char *python = path_real(plan->arena, path_join(plan->arena, real, "python"));
        if (python && !show_toolchain_of(search, path_parent(plan->arena, python), true))
            return NULL;
    }
    return already_shown(plan, entry) ? entry : plan_default_target(plan, entry);
}

/* mise's shims need the versions that the user chose, but its configuration may also hold secrets.
 */
static void pass_mise_versions(struct plan *plan)
{
    const char *path = path_in_user_directory(plan->arena, USER_CONFIG, "mise/config.toml");
    const char *config = path ? plan_read_file(plan, NULL, path, 1U << 20) : NULL;
    const char *tools = config ? strstr(config, "[tools]") : NULL;
    if (!tools)
        return;
    const char *end = strstr(tools, "\n[");
    plan_add_file(plan, "/etc/mise/config.toml",
                  text_copy(plan->arena, tools, end ? (size_t)(end - tools) + 1 : strlen(tools)));
}

bool plan_toolchains(struct plan *plan, struct error *error)
{
    const char *host_path = getenv("PATH");
    plan->search_path = host_path;
    if (!plan->policy->toolchains || !host_path)
        return true;
    struct search search = {.plan = plan, .error = error};
    for (size_t i = 0; i < COUNT_OF(managers); i++)
        search.homes[i] = expand(plan, managers[i].directory);

    struct builder inside = {.arena = plan->arena};
    for (const char *at = host_path, *end; at; at = *end ? end + 1 : NULL) {
        end = strchrnul(at, ':');
        const char *entry =
            show_path_entry(&search, text_copy(plan->arena, at, (size_t)(end - at)));
        if (!entry)
            return false;
        builder_format(&inside, "%s%s", entry, *end ? ":" : "");
    }
    plan->search_path = builder_text(&inside);
    if (strstr(host_path, "mise/shims"))
        pass_mise_versions(plan);
    /* A distribution's rustup is in /usr/bin, and still keeps its toolchains at home. */
    return !path_exists("/usr/bin/rustup") || (show(plan, expand(plan, "$RUSTUP_HOME"), error) &&
                                               show(plan, expand(plan, "~/.rustup"), error));
}
