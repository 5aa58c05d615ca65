/* A parser for each type of value. Nothing here looks at the file system. */
#include "cli/config/value.h"

#include "backends/base/units.h"
#include "cli/config/network.h"

#include <ctype.h>
#include <limits.h>

#define TRUE_WORDS "true yes on 1"
#define FALSE_WORDS "false no off 0"

struct parse {
    struct arena *arena;
    const struct key *key;
    const char *text;
    const char *word; /* the text in lower case */
    struct value *value;
    struct error *error;
};

static bool refuse_choice(struct parse *parse, struct strings words)
{
    struct builder all = {.arena = parse->arena};
    for_each (word, &words)
        builder_format(&all, "%s%s", all.length ? ", " : "", *word);
    return fail(parse->error, "'%.200s' is not one of %s; did you mean '%s'?", parse->text,
                builder_text(&all), text_nearest(parse->word, &words));
}

static bool parse_choice(struct parse *parse)
{
    const struct key *key = parse->key;
    const char *word = key == &keys[KEY_SECCOMP] && text_equal(parse->word, "runtime/default")
                           ? "default"
                           : parse->word;
    struct strings choices = key_words(parse->arena, key);
    for_each (choice, &choices) {
        if (strcasecmp(*choice, word) == 0) {
            parse->value->text = *choice;
            parse->value->number = (uint64_t)(choice - choices.items);
            return true;
        }
    }
    return refuse_choice(parse, choices);
}

static bool parse_boolean(struct parse *parse)
{
    parse->value->number = text_in_list(parse->word, TRUE_WORDS, ' ');
    parse->value->text = parse->value->number ? "true" : "false";
    return parse->value->number || text_in_list(parse->word, FALSE_WORDS, ' ') ||
           refuse_choice(parse, text_split(parse->arena, "true false yes no on off", " "));
}

static bool parse_fixed(struct parse *parse)
{
    const char *only = parse->key->fallback;
    parse->value->text = only;
    if (text_in_list(parse->word,
                     text_equal(only, "true") ? TRUE_WORDS : "all [all] [\"all\"] ['all']", ' '))
        return true;
    return fail(parse->error,
                "'%.200s' is refused: this hardening measure has no off switch, and its only "
                "value is '%s'",
                parse->text, only);
}

static bool parse_quantity_as(struct parse *parse, enum value_type type, const char *text)
{
    static const struct {
        bool (*read)(const char *, uint64_t *);
        const char *(*spell)(struct arena *, uint64_t);
        const char *expected;
    } kinds[] = {
        [TYPE_SIZE] = {units_parse_size, units_size, "a size such as 512Mi or 2Gi"},
        [TYPE_DURATION] = {units_parse_duration, units_duration, "a time such as 90s or 1m30s"},
        [TYPE_CORES] = {units_parse_cores, units_cores, "a number of cores such as 2 or 0.5"},
        [TYPE_COUNT] = {units_parse_count, units_count, "a whole number"},
    };
    const struct key *key = parse->key;
    struct arena *arena = parse->arena;
    uint64_t *number = &parse->value->number;
    const char *or_none = key->words ? ", or none" : "";
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): only these types are parsed here
    if (!kinds[type].read(text, number))
        return fail(parse->error, "'%.200s' is not %s%s", text, kinds[type].expected, or_none);
    if (key == &keys[KEY_VERSION] && *number != key->most)
        return fail(parse->error, "this release reads only version 1 of the profile format");
    if (*number < key->least || *number > key->most) {
        bool bare = type == TYPE_SIZE && *number > 0 && !text[strspn(text, "0123456789")];
        return fail(
            parse->error, "'%.200s' is out of range: it must be from %s to %s%s%s", text,
            kinds[type].spell(arena, key->least), kinds[type].spell(arena, key->most), or_none,
            bare && *number < key->least ? text_format(arena, "; did you mean '%sMi'?", text) : "");
    }
    parse->value->text = kinds[type].spell(arena, *number);
    return true;
}

static bool parse_quantity(struct parse *parse)
{
    return parse_quantity_as(parse, parse->key->type, parse->text);
}

static bool parse_syscall(struct parse *parse)
{
    parse->value->text = parse->word;
    return policy_check_syscall(parse->word, parse->key == &keys[KEY_SECCOMP_ALLOW], parse->error);
}

static bool parse_user(struct parse *parse)
{
    struct value *value = parse->value;
    const char *colon = strchrnul(parse->text, ':');
    const char *user = text_copy(parse->arena, parse->text, (size_t)(colon - parse->text));
    bool root = text_in_list(parse->word, "root root:root", ' ');
    if (!root && (!units_parse_count(user, &value->number) ||
                  !units_parse_count(*colon ? colon + 1 : user, &value->group) ||
                  value->number > INT_MAX || value->group > INT_MAX))
        return fail(parse->error, "'%.200s' is not UID or UID:GID, such as 10001:10001",
                    parse->text);
    if (value->number == 0 || value->group == 0)
        return fail(parse->error, "'%.200s' is refused: a command never runs as user or group 0",
                    parse->text);
    value->text =
        text_format(parse->arena, "%u:%u", (unsigned)value->number, (unsigned)value->group);
    return true;
}

/* The destination starts at the last colon that is followed by a path, so a source may have colons.
 */
static bool parse_mount(struct parse *parse)
{
    const char *split = NULL;
    for (const char *at = parse->text; (at = strchr(at, ':')); at++)
        if (at[1] == '/' || at[1] == '~' || text_after(at + 1, "./"))
            split = at;
    if (text_ends_with(parse->text, ":ro") || text_ends_with(parse->text, ":rw"))
        return fail(parse->error, "'%.200s' is not SRC[:DST]; the key or flag says ro or rw",
                    parse->text);
    if (split == parse->text)
        return fail(parse->error, "'%.200s' has no source; write SRC[:DST]", parse->text);
    parse->value->first =
        split ? text_copy(parse->arena, parse->text, (size_t)(split - parse->text)) : parse->text;
    parse->value->second = split ? split + 1 : NULL;
    return true;
}

static bool parse_tmpfs(struct parse *parse)
{
    struct value *value = parse->value;
    const char *colon = strrchr(parse->text, ':');
    value->second = parse->text;
    if (!colon)
        return true;
    value->second = text_copy(parse->arena, parse->text, (size_t)(colon - parse->text));
    if (!*value->second)
        return fail(parse->error, "'%.200s' has no path; write PATH[:SIZE]", parse->text);
    if (!parse_quantity_as(parse, TYPE_SIZE, colon + 1))
        return false;
    value->text = text_format(parse->arena, "%s:%s", value->second, value->text);
    return true;
}

static bool parse_cache(struct parse *parse)
{
    size_t length = strspn(parse->text, NAME_LETTERS "-.");
    if (length == 0 || length > 64 || *parse->text == '.' || parse->text[length] != ':' ||
        !parse->text[length + 1])
        return fail(parse->error,
                    "'%.200s' is not NAME:PATH, with a name of up to 64 letters, "
                    "digits, dots, dashes and underscores",
                    parse->text);
    parse->value->first = text_copy(parse->arena, parse->text, length);
    parse->value->second = parse->text + length + 1;
    return true;
}

static bool parse_copy_out(struct parse *parse)
{
    const char *colon = strchr(parse->text, ':');
    if (!colon || colon == parse->text || !colon[1])
        return fail(parse->error, "'%.200s' is not PATH:DEST, such as dist:out or .:result.tar",
                    parse->text);
    parse->value->first = text_copy(parse->arena, parse->text, (size_t)(colon - parse->text));
    parse->value->second = colon + 1;
    return true;
}

/* Refuses a pattern that can never match, since it would silently hide nothing. */
static bool parse_pattern(struct parse *parse)
{
    const char *pattern = parse->text + (*parse->text == '!');
    if (*pattern == '/' || text_after(pattern, "~/") || text_in_list("..", pattern, '/') ||
        !pattern[strspn(pattern, "./")])
        return fail(parse->error,
                    "'%.200s' must name files inside the workspace, relative to its top",
                    parse->text);
    for (const char *at = pattern; (at = strpbrk(at, "{}#;")); at++)
        if (at == pattern || at[-1] != '[' || at[1] != ']')
            return fail(parse->error, "'%.200s' has a %c: %s; for the character itself, write [%c]",
                        parse->text, *at,
                        strchr("{}", *at) ? "braces are not expanded"
                                          : "a comment needs a space before it",
                        *at);
    return true;
}

static bool parse_variable(struct parse *parse)
{
    bool assignment = parse->key->type == TYPE_ASSIGNMENT;
    size_t length = strspn(parse->text, assignment ? NAME_LETTERS ".-" : NAME_LETTERS ".-*?");
    if (length == 0 || length > 255 || parse->text[length] != (assignment ? '=' : '\0'))
        return fail(parse->error, "'%.*s' is not the name of a variable",
                    (int)strcspn(parse->text, assignment ? "=" : ""), parse->text);
    parse->value->first = text_copy(parse->arena, parse->text, length);
    parse->value->second = assignment ? parse->text + length + 1 : NULL;
    return true;
}

static bool parse_rule(struct parse *parse)
{
    struct strings words = quoting_words(parse->arena, parse->text);
    if (words.count == 0 || !*words.items[0])
        return fail(parse->error,
                    "'%.200s' is not PROGRAM [ARGUMENT...], or has a quote that is not closed; a "
                    "rule with a comma is written [\"...\"]",
                    parse->text);
    return words.count == 1 || parse->key->type != TYPE_PROGRAM ||
           fail(parse->error, "'%.200s' is not one program; put commas between them", parse->text);
}

static bool parse_network(struct parse *parse)
{
    return network_parse(parse->arena, parse->key->type, parse->value, parse->error);
}

static const struct {
    bool (*parse)(struct parse *parse); /* NULL accepts any text */
    /* The value is a word or a number, so a "#" or ";" in it can only start a comment. */
    bool is_word;
    /* A quoted "a, b" is one item. That suits paths: they may have commas, and a wrong path gives
     * an error. For other types it is two, since a wrong pattern would silently hide nothing. */
    bool may_hold_commas;
} types[] = {
    [TYPE_CHOICE] = {parse_choice, .is_word = true},
    [TYPE_BOOLEAN] = {parse_boolean, .is_word = true},
    [TYPE_FIXED] = {parse_fixed, .is_word = true},
    [TYPE_SIZE] = {parse_quantity, .is_word = true},
    [TYPE_DURATION] = {parse_quantity, .is_word = true},
    [TYPE_CORES] = {parse_quantity, .is_word = true},
    [TYPE_COUNT] = {parse_quantity, .is_word = true},
    [TYPE_USER] = {parse_user, .is_word = true},
    [TYPE_SYSCALL] = {parse_syscall, .is_word = true},
    [TYPE_TEXT] = {NULL},
    [TYPE_HOST_PATH] = {NULL},
    [TYPE_MOUNT] = {parse_mount, .may_hold_commas = true},
    [TYPE_TMPFS] = {parse_tmpfs, .may_hold_commas = true},
    [TYPE_CACHE] = {parse_cache, .may_hold_commas = true},
    [TYPE_COPY_IN] = {NULL, .may_hold_commas = true},
    [TYPE_COPY_OUT] = {parse_copy_out, .may_hold_commas = true},
    [TYPE_PATTERN] = {parse_pattern},
    [TYPE_VARIABLE] = {parse_variable},
    [TYPE_ASSIGNMENT] = {parse_variable},
    [TYPE_RULE] = {parse_rule, .may_hold_commas = true},
    [TYPE_PROGRAM] = {parse_rule, .may_hold_commas = true},
    [TYPE_HOST] = {parse_network},
    [TYPE_ADDED_HOST] = {parse_network},
    [TYPE_PORTS] = {parse_network},
    [TYPE_SECRET] = {parse_network},
    [TYPE_SECRET_SOURCE] = {parse_network},
};

bool value_parse(struct arena *arena, enum key_id id, const char *text, struct value *value,
                 struct error *error)
{
    const struct key *key = &keys[id];
    size_t length = strlen(text);
    if (length == 0)
        return fail(error, "needs a value");
    if (length >= PATH_MAX && key->type != TYPE_ASSIGNMENT)
        return fail(error, "the value is longer than %d bytes", PATH_MAX - 1);
    char *word = text_copy(arena, text, length);
    for (char *at = word; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    *value = (struct value){.text = text_copy(arena, text, length)};
    if (key->type != TYPE_CHOICE && key->words && text_in_list(word, key->words, ' ')) {
        value->text = word;
        value->number = NO_LIMIT;
        return true;
    }
    return !types[key->type].parse ||
           types[key->type].parse(&(struct parse){arena, key, value->text, word, value, error});
}

struct value_syntax value_syntax_of(const struct key *key, bool in_file)
{
    return (struct value_syntax){.list = key->list,
                                 .quoted_list = !types[key->type].may_hold_commas,
                                 .comments = in_file,
                                 .tight_comments = types[key->type].is_word};
}

const char *value_host_path(const struct key *key, const struct value *value)
{
    switch (key->type) {
    case TYPE_HOST_PATH:
        return key->words && text_in_list(value->text, key->words, ' ') ? NULL : value->text;
    case TYPE_COPY_IN:
        return text_equal(value->text, "-") ? NULL : value->text;
    case TYPE_MOUNT:
        return value->first;
    case TYPE_COPY_OUT:
        return value->second;
    case TYPE_SECRET_SOURCE:
        return text_after(value->second, "file:");
    default:
        return NULL;
    }
}
