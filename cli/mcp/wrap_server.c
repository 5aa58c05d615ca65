/* Rewrites one server's command so that it starts under `bx run`. */
#include "backends/base/path.h"
#include "cli/config/options.h"
#include "cli/config/profiles.h"
#include "cli/mcp/wrap.h"

/* The client sets a server's `env` for bx, which runs on the host and would itself act on these
 * variables. */
#define HOST_VARIABLES "LD_* BX_* XDG_* GCONV_PATH GLIBC_TUNABLES OPENSSL_* SSL_CERT_* HOME PATH"

static bool read_command(struct server_entry *entry, bool *wrapped, struct error *error)
{
    const json_t *arguments = json_object_get(entry->server, "args");
    const char *program = json_text_at(entry->server, "command");
    struct strings words = json_leading_texts(entry->arena, arguments);
    struct options options;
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

/* Finds the option with this value, or with any value if that is NULL. Returns NULL if it is
 * absent. */
static const char **find_option(const struct server_entry *entry, const char *option,
                                const char *value)
{
    for (const char **word = entry->options.items; word && word[0] && word[1]; word++)
        if (text_equal(*word, option) && (!value || text_equal(word[1], value)))
            return word;
    return NULL;
}

static void add_option(struct server_entry *entry, const char *option, const char *value)
{
    if (find_option(entry, option, value))
        return;
    vector_push(entry->arena, &entry->options, option);
    vector_push(entry->arena, &entry->options, value);
}

/* Returns what follows "SERVER=", all of `given` if it names no server, or NULL if it names
 * another. */
static const char *value_for_server(const char *given, const char *name)
{
    const char *sign = strchr(given, '=');
    return !sign ? given : text_after(given, name) == sign ? sign + 1 : NULL;
}

static bool is_requested(const struct server_entry *entry, const char *secret)
{
    return strings_contain(&entry->wrapping->secrets, secret) ||
           strings_contain(&entry->wrapping->secrets,
                           text_format(entry->arena, "%s=%s", entry->name, secret));
}

/* Applies the --profile and --secret options of `bx mcp wrap` to this server. */
static void apply_choices(struct server_entry *entry)
{
    const json_t *variables = json_object_get(entry->server, "env");
    for (int named = 0; named < 2; named++) {
        for_each (given, &entry->wrapping->profiles) {
            const char *profile = (strchr(*given, '=') != NULL) == named
                                      ? value_for_server(*given, entry->name)
                                      : NULL;
            /* The client starts the server in another directory, so the path is made absolute. */
            if (profile && profile_is_path(profile) && path_exists(profile))
                profile = path_real(entry->arena, profile);
            if (profile && find_option(entry, "-p", NULL))
                find_option(entry, "-p", NULL)[1] = profile;
            else if (profile)
                add_option(entry, "-p", profile);
        }
    }
    for_each (given, &entry->wrapping->secrets) {
        const char *secret = value_for_server(*given, entry->name);
        const char *key = secret ? text_copy(entry->arena, secret, strcspn(secret, "@")) : NULL;
        const char **passed = key ? find_option(entry, "-e", key) : NULL;
        /* A new host for a secret replaces the one that an earlier `bx mcp wrap` wrote. */
        for (const char **word = entry->options.items; word && word[0] && word[1]; word++)
            if (key && text_equal(*word, "--secret") &&
                text_after(word[1], text_format(entry->arena, "%s@", key)) &&
                !is_requested(entry, word[1]))
                word[1] = secret;
        if (key && secret != *given && !json_object_get(variables, key))
            wrap_note(
                entry,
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

static bool load_policy(struct server_entry *entry, struct error *error)
{
    struct options options;
    return options_parse(&options, entry->arena, (char **)entry->options.items, error) &&
           options_load(&options, &entry->resolved.settings, error) &&
           settings_resolve(&entry->resolved.settings, &entry->resolved.policy, error);
}

/* Adds what the built-in profile `mcp` sets, for the keys that the chosen profile leaves alone. */
static void fill_in_defaults(struct server_entry *entry)
{
    const struct settings *settings = &entry->resolved.settings;
    if (settings_is_default(settings, KEY_TRUST))
        vector_push(entry->arena, &entry->options, "--untrusted");
    if (settings_is_default(settings, KEY_WORKSPACE))
        add_option(entry, "-w", "none");
    if (settings_is_default(settings, KEY_TIMEOUT))
        add_option(entry, "-t", "none");
}

static void pass_variables(struct server_entry *entry, bool wrapped)
{
    json_t *variables = json_object_get(entry->server, "env");
    struct strings host_variables = text_split(entry->arena, HOST_VARIABLES, " ");
    struct strings names = {0};
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at))
        vector_push(entry->arena, &names,
                    text_format(entry->arena, "%s", json_object_iter_key(at)));
    for_each (name, &names) {
        if (strings_contain(&entry->resolved.policy.secret_sources,
                            text_format(entry->arena, "env:%s", *name)))
            continue;
        if (wrapped && !variable_is_covered(&entry->resolved.policy.env_pass, *name)) {
            wrap_note(entry,
                      text_format(entry->arena,
                                  "%s is in its `env`, and is not passed in; add -e %s to its "
                                  "arguments, or make it a secret",
                                  *name, *name));
            continue;
        }
        if (variable_is_covered(&host_variables, *name) && !wrapped) {
            add_option(entry, "-e",
                       text_format(entry->arena, "%s=%s", *name, json_text_at(variables, *name)));
            json_object_del(variables, *name);
            wrap_note(
                entry,
                text_format(entry->arena,
                            "%s has moved from `env` to the arguments, so that it acts only inside",
                            *name));
            continue;
        }
        if (!wrapped)
            add_option(entry, "-e", *name);
        wrap_note(entry,
                  text_format(
                      entry->arena,
                      "warning: %s is passed in as it is; if it is a key, add --secret %s=%s@HOST",
                      *name, entry->name, *name));
    }
}

bool wrap_server(struct server_entry *entry, struct error *error)
{
    bool wrapped;
    if (!json_object_get(entry->server, "command")) {
        wrap_note(entry, "it is not a local server, and is left as it is");
        return true;
    }
    if (!read_command(entry, &wrapped, error))
        return false;
    if (entry->options.count + entry->command.count == 0) {
        wrap_note(entry, "it is bx itself, and is left as it is");
        return true;
    }
    apply_choices(entry);
    if (!load_policy(entry, error))
        return false;
    if (!wrapped || entry->wrapping->profiles.count > 0)
        fill_in_defaults(entry);
    pass_variables(entry, wrapped);
    if (!load_policy(entry, error))
        return false;
    struct strings words = {0};
    vector_push(entry->arena, &words, entry->self);
    vector_push(entry->arena, &words, "run");
    for_each (option, &entry->options)
        vector_push(entry->arena, &words, *option);
    vector_push(entry->arena, &words, "--");
    for_each (word, &entry->command)
        vector_push(entry->arena, &words, *word);
    wrap_note(entry, text_shell_command(entry->arena, words.items));
    wrap_advise(entry);
    json_object_set_new(entry->server, "command", json_from_text(entry->self));
    json_object_set_new(entry->server, "args", json_from_texts(words.items + 1));
    return true;
}
