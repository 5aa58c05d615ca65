/* Rewrites one server's command so that it starts under `bx run`. */
#include "backends/base/path.h"
#include "cli/config/options.h"
#include "cli/config/profiles.h"
#include "cli/mcp/wrap/internal.h"

/* Each option is compared with the others, so their number is bounded. */
enum { MOST_OPTION_WORDS = 4096 };

/* Divides the server's words into options and command. Both stay empty if it is another subcommand
 * of bx. */
static bool divide_words(struct server_entry *entry, struct error *error)
{
    const struct strings *words = &entry->words;
    const char *program = words->items[0];
    struct options options;
    if (words->count == 1 ||
        (!text_equal(path_name(program), "bx") && !text_equal(program, entry->self))) {
        entry->options = text_split(entry->arena, "-p mcp", " ");
        entry->command = *words;
        return true;
    }
    if (!text_equal(words->items[1], "run"))
        return true;
    entry->wrapped = true;
    entry->self = program;
    if (!options_parse(&options, entry->arena, (char **)words->items + 2, error))
        return false;
    entry->command = options.operands;
    for (size_t i = 2; i < words->count - options.operands.count; i++)
        if (!text_equal(words->items[i], "--"))
            vector_push(entry->arena, &entry->options, words->items[i]);
    return entry->options.count <= MOST_OPTION_WORDS ||
           fail(error, "its options have more than %d words", MOST_OPTION_WORDS);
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

void add_option(struct server_entry *entry, const char *option, const char *value)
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
        if (key && secret != *given && !find_variable(entry, key))
            wrap_note(
                entry,
                "warning: %s is not in its `env`, so it must be in the client's environment%s", key,
                entry->document->syntax == SYNTAX_TOML ? ", and named in `env_vars`" : "");
        if (passed)
            memcpy(passed, (const char *[]){"--secret", secret}, 2 * sizeof *passed);
        else if (key && (secret != *given || find_variable(entry, key)))
            add_option(entry, "--secret", secret);
    }
}

static bool load_policy(struct server_entry *entry, struct error *error)
{
    struct options options;
    struct strings words = {0};
    for_each (word, &entry->options) {
        const char *expanded = expand_variables(entry, *word);
        /* A value for -e stays as it is written, so that no error can quote what it stands for. */
        bool assignment = **word != '-' && strchr(*word, '=');
        vector_push(entry->arena, &words, expanded && !assignment ? expanded : *word);
    }
    return options_parse(&options, entry->arena, (char **)words.items, error) &&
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

static void edit_command(struct server_entry *entry, const struct strings *words)
{
    struct strings arguments = {.items = words->items + 1, .count = words->count - 1};
    if (!entry->program) {
        edit_list(entry->document, entry->arguments, words);
        return;
    }
    edit_string(entry->document, entry->program, words->items[0]);
    if (entry->arguments)
        edit_list(entry->document, entry->arguments, &arguments);
    else
        edit_add_list(entry->document, entry->program, "args", &arguments);
}

static const char *options_text(const struct server_entry *entry)
{
    return entry->options.items ? text_shell_command(entry->arena, entry->options.items) : "";
}

bool wrap_server(struct server_entry *entry, struct error *error)
{
    if (!divide_words(entry, error))
        return false;
    if (entry->options.count + entry->command.count == 0) {
        wrap_note(entry, "it is bx itself, and is left as it is");
        return true;
    }
    const char *before = options_text(entry);
    apply_choices(entry);
    if (!load_policy(entry, error))
        return false;
    if (!entry->wrapped || entry->wrapping->profiles.count > 0)
        fill_in_defaults(entry);
    if (!pass_variables(entry, error) || !load_policy(entry, error))
        return false;
    struct strings words = {0};
    vector_push(entry->arena, &words, entry->self);
    vector_push(entry->arena, &words, "run");
    for_each (option, &entry->options)
        vector_push(entry->arena, &words, *option);
    vector_push(entry->arena, &words, "--");
    for_each (word, &entry->command)
        vector_push(entry->arena, &words, *word);
    wrap_note(entry, "%s", text_shell_command(entry->arena, words.items));
    note_needs(entry);
    if (!entry->wrapped || !text_equal(before, options_text(entry)))
        edit_command(entry, &words);
    return true;
}
