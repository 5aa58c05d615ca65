/* Matches a command against the rules, argument by argument. */
#include "cli/gate/tools.h"

#include "backends/base/path.h"
#include "cli/config/quoting.h"

#include <fnmatch.h>

#define SYSTEM_PATH "/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin"
#define SHELLS "sh bash dash zsh ksh fish ash"
#define SHELL_DELIMITERS " \t\n;&|()<>`$'\"\\{}"

/* Whether this word of the rule matches any number of arguments. */
static bool is_star(const struct strings *rule, size_t at)
{
    return text_equal(rule->items[at], "**") ||
           (at + 1 == rule->count && text_equal(rule->items[at], "*"));
}

/* An `allow` rule with a bare name matches only the system's program, not a file of that name
 * elsewhere. A rule that restricts matches the name in any directory. */
static bool program_matches(const char *pattern, const char *program, bool allowing)
{
    auto_arena arena = {0};
    if (strchr(pattern, '/'))
        return fnmatch(pattern, program, FNM_PATHNAME | FNM_PERIOD) == 0 ||
               (!allowing && fnmatch(path_name(pattern), path_name(program), 0) == 0);
    bool elsewhere =
        strchr(program, '/') && !text_in_list(path_parent(&arena, program), SYSTEM_PATH, ' ');
    return !(allowing && elsewhere) && fnmatch(pattern, path_name(program), 0) == 0;
}

/* Matches like a glob: on a mismatch it backtracks only to the last "*" or "**". With `open`, more
 * arguments may follow. */
static bool arguments_match(const struct strings *rule, const char *const *argv, bool open)
{
    size_t at = 1;
    size_t after_star = 0;
    const char *const *star_end = NULL;
    for (argv++; *argv && !(open && at == rule->count);) {
        if (at < rule->count && is_star(rule, at)) {
            after_star = ++at;
            star_end = argv;
        } else if (at < rule->count && fnmatch(rule->items[at], *argv, 0) == 0) {
            at++;
            argv++;
        } else if (star_end) {
            at = after_star;
            argv = ++star_end;
        } else {
            return false;
        }
    }
    while (at < rule->count && is_star(rule, at))
        at++;
    return at == rule->count;
}

static bool matches(const struct strings *rule, const char *const *argv, bool allowing, bool open)
{
    if (rule->count == 1 && is_star(rule, 0))
        return true;
    return program_matches(rule->items[0], argv[0], allowing) &&
           arguments_match(rule, argv, open || (!allowing && rule->count == 1));
}

/* bx does not parse shell text, but a rule that restricts still matches words that appear in it. */
static bool is_in_shell_text(struct arena *arena, const struct strings *rule,
                             const char *const *argv)
{
    for (const char *const *argument = argv + 1;
         text_in_list(path_name(argv[0]), SHELLS, ' ') && *argument; argument++) {
        struct strings words = text_split(arena, *argument, SHELL_DELIMITERS);
        for_each (word, &words)
            if (matches(rule, word, false, true))
                return true;
    }
    return false;
}

static const struct value *first_match(const struct settings *settings, enum key_id key,
                                       const char *const *argv, bool as_allowed)
{
    auto_arena arena = {0};
    for_each (value, &settings->of[key]) {
        struct strings rule = quoting_words(&arena, value->text);
        if (matches(&rule, argv, as_allowed,
                    as_allowed && key == KEY_TOOLS_ASK && rule.count == 1) ||
            (!as_allowed && is_in_shell_text(&arena, &rule, argv)))
            return value;
    }
    return NULL;
}

struct tool_finding tools_judge(const struct settings *settings, const char *const *argv)
{
    /* `bx run -c TEXT` runs `/bin/sh -c -- TEXT`. It is matched without the "--", as people write
     * it. */
    bool own_shell = text_equal(argv[0], "/bin/sh") && argv[1] && text_equal(argv[1], "-c") &&
                     argv[2] && text_equal(argv[2], "--") && argv[3] && !argv[4];
    const char *const plain[] = {argv[0], "-c", own_shell ? argv[3] : NULL, NULL};
    const char *const *command = own_shell ? plain : argv;
    const struct value *rule = first_match(settings, KEY_TOOLS_DENY, command, false);
    if (rule)
        return (struct tool_finding){TOOL_DENIED, rule};
    bool listed = settings->of[KEY_TOOLS_ALLOW].count == 0 ||
                  first_match(settings, KEY_TOOLS_ALLOW, command, true) ||
                  first_match(settings, KEY_TOOLS_ASK, command, true);
    rule = listed ? first_match(settings, KEY_TOOLS_ASK, command, false) : NULL;
    return (struct tool_finding){!listed ? TOOL_DENIED : rule ? TOOL_ASK : TOOL_ALLOWED, rule};
}

struct strings tools_programs(const struct settings *settings)
{
    const enum key_id naming[] = {KEY_TOOLS_ALLOW, KEY_TOOLS_ASK, KEY_TOOLS_HELPERS};
    struct strings programs = {0};
    for_each_in (key, naming)
        for_each (value, &settings->of[*key])
            vector_push(settings->arena, &programs,
                        quoting_words(settings->arena, value->text).items[0]);
    return settings->of[KEY_TOOLS_ALLOW].count > 0 && !strings_contain(&programs, "*") &&
                   !strings_contain(&programs, "**")
               ? programs
               : (struct strings){0};
}

bool tools_rule_covers(const char *wide, const char *narrow)
{
    auto_arena arena = {0};
    struct strings rule = quoting_words(&arena, wide);
    struct strings words = quoting_words(&arena, narrow);
    if (words.count > 1 && is_star(&words, words.count - 1) && is_star(&rule, rule.count - 1))
        words.items[--words.count] = NULL;
    for_each (word, &words)
        if (strpbrk(*word, "*?[\\"))
            return text_equal(wide, narrow);
    return matches(&rule, words.items, true, false);
}

bool tools_may_allow(const struct settings *settings, const char *program)
{
    auto_arena arena = {0};
    bool listed = settings->of[KEY_TOOLS_ALLOW].count == 0;
    for_each (value, &settings->of[KEY_TOOLS_ALLOW])
        listed |= program_matches(quoting_words(&arena, value->text).items[0], program, true);
    for_each (value, &settings->of[KEY_TOOLS_DENY]) {
        struct strings rule = quoting_words(&arena, value->text);
        listed &= rule.count > 1 || !program_matches(rule.items[0], program, false);
    }
    return listed;
}
