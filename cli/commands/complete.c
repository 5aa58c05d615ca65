/* bx __complete WORD...: the scripts in completions/ call this, so they need no list of flags.
 *
 * The last word is the one being typed. The first line of the answer is "words", "files",
 * "directories", or "command N" if a command line of its own starts at the Nth word. Candidates
 * follow, one on a line, with a tab and a description. */
#include "cli/commands/commands.h"
#include "cli/config/flags.h"
#include "cli/config/profiles.h"
#include "cli/report/message.h"
#include "cli/store/live/registry.h"

struct answer {
    struct arena *arena;
    const char *typed;
    const char *kind;
    struct builder candidates;
};

static void offer(struct answer *answer, const char *candidate, const char *description)
{
    if (text_after(candidate, answer->typed))
        builder_format(&answer->candidates, "%s\t%s\n", text_printable(answer->arena, candidate),
                       text_printable(answer->arena, description));
}

static void offer_words(struct answer *answer, const char *words)
{
    struct strings each = text_split(answer->arena, words ? words : "", " ");
    for_each (word, &each)
        offer(answer, *word, "");
}

static void offer_profiles(struct answer *answer)
{
    struct profile_entries profiles = profile_list(answer->arena);
    for_each (profile, &profiles)
        if (!profile->shadowed)
            offer(answer, profile->name, profile->summary);
    if (strpbrk(answer->typed, "/.~"))
        answer->kind = "files";
}

static void offer_argument(struct answer *answer, const struct flag *flag)
{
    if (flag->action == FLAG_PROFILE) {
        offer_profiles(answer);
    } else if (flag->action == FLAG_SET) {
        for_each_in (key, keys)
            if (key != &keys[KEY_EXTENDS] && !key_is_template(key))
                offer(answer, text_format(answer->arena, "%s=", key->name), "");
    } else if (flag->action == FLAG_KEY) {
        struct strings words = key_words(answer->arena, &keys[flag->key]);
        for_each (word, &words)
            offer(answer, *word, "");
    }
    if (text_after(flag->argument, "DIR"))
        answer->kind = "directories";
    else if (text_after(flag->argument, "SRC") || text_after(flag->argument, "FILE"))
        answer->kind = "files";
}

/* Returns the index of the first word past the options, or -1 if the last word is among them. */
static int complete_options(struct answer *answer, char **words, int first, int last)
{
    for (int at = first; at < last; at++) {
        if (words[at][0] != '-' || text_equal(words[at], "--"))
            return at + (words[at][0] == '-');
        const struct flag *flag = flag_awaiting_value(words[at]);
        if (flag && ++at == last) {
            offer_argument(answer, flag);
            return -1;
        }
    }
    if (*answer->typed != '-')
        return last;
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++)
        offer(answer, text_format(answer->arena, "--%s", flag->name),
              flag_help(answer->arena, flag));
    return -1;
}

static void offer_sandboxes(struct answer *answer, const char *suffix)
{
    struct strings names = live_names(answer->arena);
    for_each (name, &names)
        offer(answer, text_format(answer->arena, "%s%s", *name, suffix), "a live sandbox");
}

static const char *own_options(const char *name)
{
    const struct subcommand *command = subcommands;
    while (command->name && !text_equal(command->name, name))
        command++;
    return command->options;
}

/* Its name comes first, and the command follows the options. */
static void complete_exec(struct answer *answer, char **words, int last)
{
    bool named = false;
    for (int at = 1; at <= last; at++) {
        const struct flag *flag = flag_awaiting_value(words[at]);
        if (at == last && *answer->typed == '-') {
            offer_words(answer, own_options("exec"));
        } else if (at == last && !named) {
            offer_sandboxes(answer, "");
        } else if (text_equal(words[at], "--") || (named && *words[at] != '-')) {
            answer->kind = text_format(answer->arena, "command %d", at + 1 + (*words[at] == '-'));
            return;
        }
        named |= *words[at] != '-';
        at += flag != NULL;
    }
}

/* These take the options of `bx run`, and no command. */
static void complete_start(struct answer *answer, char **words, int last)
{
    const struct flag *flag = flag_awaiting_value(words[last - 1]);
    if (flag) {
        offer_argument(answer, flag);
    } else if (*answer->typed == '-') {
        complete_options(answer, words, last, last);
        offer_words(answer, own_options(words[0]));
    }
}

/* Offers the actions and options that the table of subcommands lists. */
static void complete_own_words(struct answer *answer, char **words, int last)
{
    for (const struct subcommand *command = subcommands; command->name; command++) {
        if (!text_equal(command->name, words[0]))
            continue;
        if (text_in_list(words[0], "logs stop snapshot diff apply changes", ' '))
            offer_sandboxes(answer, "");
        if (text_equal(words[0], "cp") && !strpbrk(answer->typed, "/.~"))
            offer_sandboxes(answer, ":");
        if (last == 1 && command->actions)
            offer_words(answer, command->actions);
        else if (*answer->typed == '-' || last == 1)
            offer_words(answer, command->options);
        else if (!text_in_list(words[0], "logs stop snapshot", ' '))
            answer->kind = "files";
    }
}

static void complete(struct answer *answer, char **words, int last)
{
    bool takes_run_options =
        last > 1 && text_in_list(text_format(answer->arena, "%s %s", words[0], words[1]),
                                 "profile show|pool start|token issue|mcp serve", '|');
    if (last == 0) {
        for (const struct subcommand *command = subcommands; command->name; command++)
            if (command->summary)
                offer(answer, command->name, command->summary);
    } else if (text_equal(words[0], "run")) {
        int command = complete_options(answer, words, 1, last);
        if (command >= 0)
            answer->kind = text_format(answer->arena, "command %d", command + 1);
    } else if (text_equal(words[0], "exec")) {
        complete_exec(answer, words, last);
    } else if (text_in_list(words[0], "start shell", ' ')) {
        complete_start(answer, words, last);
    } else if (takes_run_options && complete_options(answer, words, 2, last) == last &&
               text_equal(words[0], "profile")) {
        offer_profiles(answer);
    } else if (!takes_run_options ||
               (*answer->typed == '-' && !text_in_list(words[0], "profile mcp", ' '))) {
        complete_own_words(answer, words, last);
    } else if (*answer->typed == '-' && text_equal(words[0], "mcp")) {
        offer_words(answer, "--live --name --idle --ttl");
    }
}

int command_complete(const struct invocation *invocation)
{
    char **words = invocation->arguments;
    int count = 0;
    while (words[count])
        count++;
    struct answer answer = {
        invocation->arena, count ? words[count - 1] : "", "words", {.arena = invocation->arena}};
    complete(&answer, words, count ? count - 1 : 0);
    return message_output(
        text_format(answer.arena, "%s\n%s", answer.kind, builder_text(&answer.candidates)));
}
