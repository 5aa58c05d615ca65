/* Rewrites a client's list of servers so that each local one starts under bx. */
#include "backends/base/path.h"
#include "cli/mcp/mcp.h"

/* The client sets these for bx, which runs on the host and would act on them. */
#define STEERING "LD_* BX_* XDG_* GCONV_PATH GLIBC_TUNABLES OPENSSL_* SSL_CERT_* HOME PATH"

struct entry {
    struct wrapping *wrapping;
    struct arena *arena;
    const char *name;
    json_t *server;
    const char *self;
    struct strings options, command;
    struct resolved_policy resolved;
};

static void note(const struct entry *entry, const char *text)
{
    vector_push(entry->arena, &entry->wrapping->notes,
                text_format(entry->arena, "%s: %s", entry->name, text));
}

static bool read_command(struct entry *entry, bool *wrapped, struct error *error)
{
    const json_t *arguments = json_object_get(entry->server, "args");
    const char *program = json_text_at(entry->server, "command");
    struct strings words = {0};
    struct options options;
    for (size_t i = 0;
         i < json_array_size(arguments) && json_is_string(json_array_get(arguments, i)); i++)
        vector_push(
            entry->arena, &words,
            text_format(entry->arena, "%s", json_string_value(json_array_get(arguments, i))));
    if (!*program || words.count < json_array_size(arguments) ||
        (arguments && !json_is_array(arguments)))
        return fail(error, "`command` is not a string, or `args` is not a list of strings");
    *wrapped = words.count > 0 &&
               (text_equal(path_name(program), "bx") || text_equal(program, entry->self));
    if (!*wrapped) {
        entry->options = text_split(entry->arena, "-p mcp", " ");
        vector_push(entry->arena, &entry->command, text_format(entry->arena, "%s", program));
        for_each (word, &words)
            vector_push(entry->arena, &entry->command, *word);
    }
    if (!*wrapped || !text_equal(words.items[0], "run"))
        return true;
    entry->self = text_format(entry->arena, "%s", program);
    if (!options_parse(&options, entry->arena, (char **)words.items + 1, error))
        return false;
    entry->command = options.operands;
    for (size_t i = 1; i < words.count - options.operands.count; i++)
        if (!text_equal(words.items[i], "--"))
            vector_push(entry->arena, &entry->options, words.items[i]);
    return true;
}

/* Where the option has this value, or with NULL any; or NULL. */
static const char **find_option(const struct entry *entry, const char *option, const char *value)
{
    for (const char **word = entry->options.items; word && word[0] && word[1]; word++)
        if (text_equal(*word, option) && (!value || text_equal(word[1], value)))
            return word;
    return NULL;
}

static void add_option(struct entry *entry, const char *option, const char *value)
{
    if (find_option(entry, option, value))
        return;
    vector_push(entry->arena, &entry->options, option);
    vector_push(entry->arena, &entry->options, value);
}

/* What follows "SERVER=", or all of it if it names no server; NULL if it is for another. */
static const char *meant_for(const char *given, const char *name)
{
    const char *sign = strchr(given, '=');
    return !sign ? given : text_after(given, name) == sign ? sign + 1 : NULL;
}

static bool is_wished(const struct entry *entry, const char *secret)
{
    return strings_contain(&entry->wrapping->secrets, secret) ||
           strings_contain(&entry->wrapping->secrets,
                           text_format(entry->arena, "%s=%s", entry->name, secret));
}

static void follow_wishes(struct entry *entry)
{
    const json_t *variables = json_object_get(entry->server, "env");
    for (int named = 0; named < 2; named++) {
        for_each (given, &entry->wrapping->profiles) {
            const char *profile =
                (strchr(*given, '=') != NULL) == named ? meant_for(*given, entry->name) : NULL;
            /* The client starts the server somewhere else. */
            if (profile && (strchr(profile, '/') || text_ends_with(profile, ".ini")) &&
                path_exists(profile))
                profile = path_real(entry->arena, profile);
            if (profile && find_option(entry, "-p", NULL))
                find_option(entry, "-p", NULL)[1] = profile;
            else if (profile)
                add_option(entry, "-p", profile);
        }
    }
    for_each (given, &entry->wrapping->secrets) {
        const char *secret = meant_for(*given, entry->name);
        const char *key = secret ? text_copy(entry->arena, secret, strcspn(secret, "@")) : NULL;
        const char **passed = key ? find_option(entry, "-e", key) : NULL;
        /* A host that was named on an earlier occasion is being corrected. */
        for (const char **word = entry->options.items; word && word[0] && word[1]; word++)
            if (key && text_equal(*word, "--secret") &&
                text_after(word[1], text_format(entry->arena, "%s@", key)) &&
                !is_wished(entry, word[1]))
                word[1] = secret;
        if (key && secret != *given && !json_object_get(variables, key))
            note(entry,
                 text_format(
                     entry->arena,
                     "warning: %s is not in its `env`, so it must be in the client's environment",
                     key));
        if (passed)
            memcpy(passed, (const char *[]){"--secret", secret}, 2 * sizeof *passed);
        else if (key && (secret != *given || json_object_get(variables, key)))
            add_option(entry, "--secret", secret);
    }
}

static bool settle(struct entry *entry, struct error *error)
{
    struct options options;
    return options_parse(&options, entry->arena, (char **)entry->options.items, error) &&
           options_load(&options, &entry->resolved.settings, error) &&
           settings_resolve(&entry->resolved.settings, &entry->resolved.policy, error);
}

/* A profile that names only directories and hosts still gets what `mcp` has. */
static void fill_in_defaults(struct entry *entry)
{
    const struct settings *settings = &entry->resolved.settings;
    if (settings_is_default(settings, KEY_TRUST))
        vector_push(entry->arena, &entry->options, "--untrusted");
    if (settings_is_default(settings, KEY_WORKSPACE))
        add_option(entry, "-w", "none");
    if (settings_is_default(settings, KEY_TIMEOUT))
        add_option(entry, "-t", "none");
}

static void pass_variables(struct entry *entry, bool wrapped)
{
    json_t *variables = json_object_get(entry->server, "env");
    struct strings steering = text_split(entry->arena, STEERING, " ");
    struct strings names = {0};
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at))
        vector_push(entry->arena, &names,
                    text_format(entry->arena, "%s", json_object_iter_key(at)));
    for_each (name, &names) {
        if (strings_contain(&entry->resolved.policy.secret_sources,
                            text_format(entry->arena, "env:%s", *name)))
            continue;
        if (wrapped && !variable_is_covered(&entry->resolved.policy.env_pass, *name)) {
            note(entry, text_format(entry->arena,
                                    "%s is in its `env`, and is not passed in; add -e %s to its "
                                    "arguments, or make it a secret",
                                    *name, *name));
            continue;
        }
        if (variable_is_covered(&steering, *name) && !wrapped) {
            add_option(entry, "-e",
                       text_format(entry->arena, "%s=%s", *name, json_text_at(variables, *name)));
            json_object_del(variables, *name);
            note(entry, text_format(
                            entry->arena,
                            "%s has moved from `env` to the arguments, so that it acts only inside",
                            *name));
            continue;
        }
        if (!wrapped)
            add_option(entry, "-e", *name);
        note(entry,
             text_format(
                 entry->arena,
                 "warning: %s is passed in as it is; if it is a key, add --secret %s=%s@HOST",
                 *name, entry->name, *name));
    }
}

static void advise(const struct entry *entry)
{
    const struct policy *policy = &entry->resolved.policy;
    const char *program = path_name(entry->command.count ? entry->command.items[0] : "");
    bool npx = text_in_list(program, "npx bunx pnpx", ' ');
    if (npx || text_in_list(program, "uvx pipx", ' '))
        note(entry, text_format(entry->arena,
                                "%s downloads the server when it starts. Either install it, and "
                                "name its program; or in its profile put %s in "
                                "network.egress_allowlist, and set filesystem.cache = %s:%s",
                                program,
                                npx ? "the host that `npm config get registry` prints"
                                    : "your Python index's hosts",
                                program, npx ? "~/.npm" : "~/.cache"));
    if (text_in_list(program, "docker podman", ' '))
        note(entry, "it needs a container engine, which a sandbox has not; import its image and "
                    "run that, as in bx-image(1)");
    if (json_object_get(entry->server, "cwd") && policy->workspace == WORKSPACE_NONE)
        note(entry, "it starts in an empty /work, not in its `cwd`; name that as "
                    "filesystem.workspace in a profile");
    if (json_object_get(entry->server, "envFile"))
        note(entry, "the variables of its `envFile` are passed in only if its profile names them");
    for_each (word, &entry->command) {
        const char *named = path_expand_home(
            entry->arena, **word == '-' && strchr(*word, '=') ? strchr(*word, '=') + 1 : *word);
        const char *cwd = json_text_at(entry->server, "cwd");
        const char *real =
            named && *named && (*named == '/' || *cwd)
                ? path_real(entry->arena, path_join(entry->arena, *cwd ? cwd : "/", named))
                : NULL;
        bool granted =
            !real || path_below(real, "/usr") ||
            (policy->workspace == WORKSPACE_NAMED && path_below(real, policy->workspace_path));
        for_each (grant, &policy->grants) {
            const char *source =
                grant->source ? path_expand_home(entry->arena, grant->source) : NULL;
            granted |= real && source && (source = path_real(entry->arena, source)) &&
                       path_below(real, source);
        }
        if (!granted)
            note(entry, text_format(entry->arena,
                                    "%s is not granted; unless it is a toolchain's, add it to "
                                    "filesystem.ro or filesystem.rw in a profile",
                                    real));
    }
}

static bool wrap_server(struct entry *entry, struct error *error)
{
    bool wrapped;
    if (!json_object_get(entry->server, "command")) {
        note(entry, "it is not a local server, and is left as it is");
        return true;
    }
    if (!read_command(entry, &wrapped, error))
        return false;
    if (entry->options.count + entry->command.count == 0) {
        note(entry, "it is bx itself, and is left as it is");
        return true;
    }
    follow_wishes(entry);
    if (!settle(entry, error))
        return false;
    if (!wrapped || entry->wrapping->profiles.count > 0)
        fill_in_defaults(entry);
    pass_variables(entry, wrapped);
    if (!settle(entry, error))
        return false;
    struct strings words = {0};
    vector_push(entry->arena, &words, entry->self);
    vector_push(entry->arena, &words, "run");
    for_each (option, &entry->options)
        vector_push(entry->arena, &words, *option);
    vector_push(entry->arena, &words, "--");
    for_each (word, &entry->command)
        vector_push(entry->arena, &words, *word);
    note(entry, text_shell_command(entry->arena, words.items));
    advise(entry);
    json_object_set_new(entry->server, "command", json_from_text(entry->self));
    json_object_set_new(entry->server, "args", json_from_texts(words.items + 1));
    return true;
}

static bool check_wishes(const struct wrapping *wrapping, const json_t *servers,
                         struct error *error)
{
    const struct strings *const lists[] = {&wrapping->profiles, &wrapping->secrets};
    for_each_in (list, lists) {
        for_each (given, *list) {
            const char *name = text_copy(wrapping->arena, *given, strcspn(*given, "="));
            const char *key = text_copy(wrapping->arena, *given, strcspn(*given, "@"));
            bool known = strchr(*given, '=') ? json_object_get(servers, name) != NULL
                                             : *list == &wrapping->profiles;
            for (void *at = json_object_iter((json_t *)servers); at;
                 at = json_object_iter_next((json_t *)servers, at))
                known |= json_object_get(json_object_get(json_object_iter_value(at), "env"), key) !=
                         NULL;
            if (!known)
                return fail(error,
                            strchr(*given, '=') ? "no server is named '%.100s'"
                                                : "no server has %.100s in its `env`",
                            strchr(*given, '=') ? name : key);
        }
    }
    return true;
}

static void gather_lists(json_t *holder, json_t *lists)
{
    const char *const names[] = {"mcpServers", "servers"};
    for_each_in (name, names)
        if (json_is_object(json_object_get(holder, *name)))
            json_array_append(lists, json_object_get(holder, *name));
}

bool wrap_configuration(struct wrapping *wrapping, json_t *configuration, struct error *error)
{
    const char *self = path_real(wrapping->arena, "/proc/self/exe");
    json_t *projects = json_object_get(configuration, "projects");
    auto_json lists = json_array();
    auto_json all = json_object();
    gather_lists(configuration, lists);
    for (void *at = json_object_iter(projects); at; at = json_object_iter_next(projects, at))
        gather_lists(json_object_iter_value(at), lists);
    for (size_t i = 0; i < json_array_size(lists); i++)
        json_object_update(all, json_array_get(lists, i));
    if (json_array_size(lists) == 0)
        return fail(error, "it has no object `mcpServers`, nor `servers`");
    if (!self)
        return fail_errno(error, "cannot find bx itself");
    if (!check_wishes(wrapping, all, error))
        return false;
    for (size_t i = 0; i < json_array_size(lists); i++) {
        json_t *servers = json_array_get(lists, i);
        for (void *at = json_object_iter(servers); at; at = json_object_iter_next(servers, at))
            if (!wrap_server(&(struct entry){wrapping, wrapping->arena, json_object_iter_key(at),
                                             json_object_iter_value(at), self},
                             error))
                return fail_within(error, "the server %.100s", json_object_iter_key(at));
    }
    return true;
}
