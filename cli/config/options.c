/* Parses the command line with the flag table. Flags cannot be abbreviated, so that adding a flag
 * never changes what a script means. */
#include "cli/config/options.h"

#include "cli/config/profiles.h"

#include <stdlib.h>

struct cursor {
    struct options *options;
    const struct option_scope *scope;
    char **next;
    struct error *error;
};

static void store_flag(struct options *options, const struct flag *flag, const char *argument)
{
    argument = argument ? text_format(options->arena, "%s", argument) : flag->value;
    if (flag->action == FLAG_PROFILE)
        options->profile = argument;
    else if (flag->action == FLAG_TOKEN)
        options->token = argument;
    else if (flag->action == FLAG_CEILING)
        vector_push(options->arena, &options->ceilings, argument);
    else if (flag->action == FLAG_FROM)
        options->from = argument;
    else if (flag->action == FLAG_SHELL)
        options->shell_text = argument;
    else if (flag->action == FLAG_RESULT)
        options->result_file = argument;
    else if (flag->action == FLAG_KEY || flag->action == FLAG_ENV || flag->action == FLAG_SET)
        vector_push(options->arena, &options->given, {flag, argument});
    options->json |= flag->action == FLAG_JSON;
    options->timings |= flag->action == FLAG_TIMINGS;
    options->quiet |= flag->action == FLAG_QUIET;
    options->help |= flag->action == FLAG_HELP;
}

/* `attached` is an argument in the same word as the flag, or NULL. */
static bool read_argument(struct cursor *cursor, const struct flag *flag, const char *attached)
{
    if (!flag->argument && attached)
        return fail(cursor->error, "--%s takes no value", flag->name);
    if (flag->argument && !attached) {
        if (!*cursor->next || text_equal(*cursor->next, "--"))
            return fail(cursor->error, "--%s needs a value: %s", flag->name, flag->argument);
        attached = *cursor->next++;
    }
    store_flag(cursor->options, flag, attached);
    return true;
}

static bool advise_help(const struct cursor *cursor)
{
    return fail_advising(cursor->error, "see `bx %s --help`", cursor->scope->subcommand);
}

static bool refuse_long(const struct cursor *cursor, const char *name)
{
    struct arena *arena = cursor->options->arena;
    struct strings names = {0};
    for_each (own, &cursor->scope->own)
        vector_push(arena, &names, *own);
    for (size_t i = 0; i < flag_count; i++)
        vector_push(arena, &names, flags[i].name);
    error_set(cursor->error, "unknown option '--%.200s'; did you mean '--%s'?", name,
              text_nearest(name, &names));
    return advise_help(cursor);
}

static bool read_long(struct cursor *cursor, const char *word)
{
    const char *sign = strchrnul(word, '=');
    const char *name = text_copy(cursor->options->arena, word, (size_t)(sign - word));
    const struct flag *flag = flag_find(name);
    return flag ? read_argument(cursor, flag, *sign ? sign + 1 : NULL) : refuse_long(cursor, name);
}

static bool read_letters(struct cursor *cursor, const char *word)
{
    for (const char *letter = word; *letter; letter++) {
        const struct flag *flag = flag_find_letter(*letter);
        if (!flag) {
            error_set(cursor->error, "unknown option '-%.200s'", word);
            return advise_help(cursor);
        }
        if (flag->argument)
            return read_argument(cursor, flag, letter[1] ? letter + 1 : NULL);
        store_flag(cursor->options, flag, NULL);
    }
    return true;
}

bool options_parse(struct options *options, struct arena *arena, char **argv, struct error *error)
{
    return options_parse_in(&(struct option_scope){"run"}, options, arena, argv, error);
}

bool options_parse_in(const struct option_scope *scope, struct options *options,
                      struct arena *arena, char **argv, struct error *error)
{
    struct error later;
    char *none[] = {NULL};
    struct cursor cursor = {options, scope, argv ? argv : none, error};
    *options = (struct options){.arena = arena};
    bool after_unknown = false; /* the next word may be the unknown flag's argument */
    while (*cursor.next && !text_equal(*cursor.next, "--")) {
        const char *word = *cursor.next;
        bool option = word[0] == '-' && word[1];
        if (!option && !after_unknown)
            break;
        cursor.next++;
        after_unknown = option && !(word[1] == '-' ? read_long(&cursor, word + 2)
                                                   : read_letters(&cursor, word + 1));
        if (after_unknown)
            cursor.error = &later;
    }
    cursor.next += *cursor.next && text_equal(*cursor.next, "--");
    for (; *cursor.next; cursor.next++)
        vector_push(arena, &options->operands, text_format(arena, "%s", *cursor.next));
    return cursor.error == error;
}

static bool apply_set(struct settings *settings, const char *argument, struct error *error)
{
    const char *sign = strchr(argument, '=');
    if (!sign)
        return fail(error, "'%.200s' is not SECTION.KEY=VALUE", argument);
    const char *name = text_trim(settings->arena, argument, (size_t)(sign - argument));
    if (strcasecmp(name, keys[KEY_EXTENDS].name) == 0)
        return fail(error, "only a profile can extend another; choose one with -p");
    return settings_assign(settings, name, sign + 1, false, "--set", error);
}

static bool apply_flag(struct settings *settings, const struct given_flag *given,
                       struct error *error)
{
    const struct flag *flag = given->flag;
    const char *origin = text_format(settings->arena, "--%s", flag->name);
    enum key_id key = flag->key;
    if (flag->action == FLAG_ENV)
        key = strchr(given->argument, '=') ? KEY_ENV_SET : KEY_ENV_PASS;
    bool applied;
    /* An empty argument is most likely an unset shell variable, which must not clear a list. */
    if (flag->action == FLAG_SET)
        applied = apply_set(settings, given->argument, error);
    else if (!*given->argument)
        applied = fail(error, "the value is empty");
    /* In 0.1.0 this named a directory, and it still does. */
    else if (key == KEY_CHDIR && flag->argument && text_equal(given->argument, "host"))
        applied = settings_add(settings, key, "./host", origin, error);
    else
        applied = settings_add(settings, key, given->argument, origin, error);
    return applied || fail_within(error, "%s", origin);
}

bool options_load(const struct options *options, struct settings *settings, struct error *error)
{
    const char *inherited = getenv("BX_PROFILE");
    const char *profile = options->profile          ? options->profile
                          : inherited && *inherited ? inherited
                                                    : "default";
    if (!settings_init(settings, options->arena, error))
        return false;
    if (!profile_apply(settings, profile, error))
        return profile == inherited && fail_within(error, "BX_PROFILE");
    return options_apply(options, NULL, settings, error);
}

bool options_apply(const struct options *options, const char *profile, struct settings *settings,
                   struct error *error)
{
    if (profile && !profile_apply(settings, profile, error))
        return false;
    const char *session = getenv("BX_SESSION");
    if (session && *session && !settings_add(settings, KEY_SESSION, session, "BX_SESSION", error))
        return fail_within(error, "BX_SESSION");
    if (options->from && !settings_add(settings, KEY_KEEP, "true", "--from", error))
        return false;
    for_each (given, &options->given)
        if (!apply_flag(settings, given, error))
            return false;
    return true;
}

bool options_command(const struct options *options, const char *const **argv, struct error *error)
{
    *argv = options->operands.items;
    if (options->shell_text && options->operands.count > 0) {
        error_set(error, "'%.200s' follows the shell text of -c", options->operands.items[0]);
        return fail_advising(error, "put all of the text in one pair of quotes");
    }
    if (options->shell_text) {
        struct strings shell = {0};
        const char *const words[] = {"/bin/sh", "-c", "--", options->shell_text};
        for_each_in (word, words)
            vector_push(options->arena, &shell, *word);
        *argv = shell.items;
    }
    if (*argv)
        return true;
    error_set(error, "no command to run");
    return fail_advising(error, "usage: bx run [OPTION...] [--] COMMAND [ARG...]");
}

const char *options_help(struct arena *arena)
{
    struct builder help = {.arena = arena};
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        const struct key *key =
            flag->action == FLAG_KEY && flag->argument ? &keys[flag->key] : NULL;
        builder_format(
            &help, "  %s %-26s %s", flag->letter ? text_format(arena, "-%c,", flag->letter) : "   ",
            text_format(arena, "--%s %s", flag->name, flag->argument ? flag->argument : ""),
            flag_help(arena, flag));
        if (key && !key->list && key->fallback)
            builder_format(&help, " (%s)", key->fallback);
        builder_format(&help, "\n");
    }
    return builder_text(&help);
}
