/* Finds the action that a command line names, and parses its options. */
#include "cli/commands/actions.h"

#include "cli/config/flags.h"
#include "cli/report/message.h"

bool actions_want_help(const struct invocation *invocation)
{
    for (char **word = invocation->arguments; *word && !text_equal(*word, "--"); word++)
        if (text_in_list(*word, "--help -h", ' '))
            return true;
    return false;
}

static bool advise_help(const struct invocation *invocation, struct error *error)
{
    return fail_advising(error, "see `bx %s --help`", invocation->argv[1]);
}

void actions_refuse(const char *word, const struct strings *names, struct error *error)
{
    error_set(error, "unknown action '%.200s'; did you mean '%s'?", word,
              text_nearest(word, names));
}

int actions_run(const struct invocation *invocation, const struct action *actions,
                const char *usage)
{
    const char *word = invocation->arguments[0];
    struct strings names = {0};
    struct error error;
    if (asks_for_help(word) || actions_want_help(invocation))
        return message_output(usage);
    for (; actions->name; actions++) {
        if (word && text_equal(word, actions->name))
            return actions->run(&(struct invocation){invocation->arena, invocation->arguments + 1,
                                                     invocation->argv});
        vector_push(invocation->arena, &names, actions->name);
    }
    if (word)
        actions_refuse(word, &names, &error);
    else
        error_set(&error, "`bx %s` needs an action", invocation->argv[1]);
    advise_help(invocation, &error);
    return message_error(&error);
}

/* Reads the option at `**next`, with its value, and moves `*next` past them. */
static bool read_option(struct arena *arena, const struct action_option *option, char ***next,
                        struct error *error)
{
    const char *word = *(*next)++;
    size_t length = strcspn(word, "=");
    for (; option && option->name; option++) {
        if (strlen(option->name) != length || strncmp(word, option->name, length) != 0)
            continue;
        if (!option->takes_value && word[length])
            return fail(error, "%s takes no value", option->name);
        *option->value = !option->takes_value ? option->name
                         : word[length]       ? word + length + 1
                                              : **next;
        if (!*option->value || !**option->value)
            return fail(error, "%s needs a value", option->name);
        if (option->all)
            vector_push(arena, option->all, *option->value);
        *next += option->takes_value && !word[length];
        return true;
    }
    return fail(error, "unknown option '%.200s'", word);
}

bool actions_parse(const struct invocation *invocation, struct action_syntax *syntax,
                   struct error *error)
{
    char **next = invocation->arguments;
    while (*next && !text_equal(*next, "--")) {
        if (**next != '-' || !(*next)[1])
            vector_push(invocation->arena, &syntax->words, *next++);
        else if (!read_option(invocation->arena, syntax->options, &next, error))
            return advise_help(invocation, error);
    }
    struct strings *rest = syntax->rest ? syntax->rest : &syntax->words;
    for (next += *next != NULL; *next; next++)
        vector_push(invocation->arena, rest, *next);
    if (syntax->words.count > syntax->most)
        error_set(error, "unexpected argument '%.200s'", syntax->words.items[syntax->most]);
    else if (syntax->words.count < syntax->fewest)
        error_set(error, "an argument is missing");
    else
        return true;
    return advise_help(invocation, error);
}

static bool is_one_of(const struct action_option *option, const char *word)
{
    for (; option->name; option++)
        if (text_after(word, option->name) && strchr("=", word[strlen(option->name)]))
            return true;
    return false;
}

static char **extract(const struct invocation *invocation, const struct action_option *options,
                      struct error *error)
{
    size_t count = 0;
    while (invocation->arguments[count])
        count++;
    char **rest = arena_alloc(invocation->arena, (count + 1) * sizeof *rest);
    char **next = invocation->arguments;
    char **end = rest;
    while (*next && **next == '-' && !text_equal(*next, "--")) {
        if (is_one_of(options, *next)) {
            if (!read_option(invocation->arena, options, &next, error))
                return NULL;
            continue;
        }
        bool with_value = flag_awaiting_value(*next) && next[1];
        *end++ = *next++;
        if (with_value)
            *end++ = *next++;
    }
    while (*next)
        *end++ = *next++;
    return rest;
}

char **actions_parse_options(const struct invocation *invocation, const struct action_option *own,
                             struct options *options, struct error *error)
{
    struct option_scope scope = {invocation->argv[1]};
    for (const struct action_option *option = own; option->name; option++)
        vector_push(invocation->arena, &scope.own, text_after(option->name, "--"));
    char **rest = extract(invocation, own, error);
    return options_parse_in(&scope, options, invocation->arena, rest, error) ? rest : NULL;
}
