/* Quoting and lists in profiles. */
#include "cli/config/quoting.h"
#include "cli/config/settings.h"
#include "test/unit/check.h"

/* The items with "|" after each, or NULL for an error. */
static const char *split(struct test *test, const char *raw, bool list)
{
    struct strings items;
    struct error error;
    struct builder joined = {.arena = test->arena};
    if (!quoting_split(test->arena, raw, (struct value_syntax){.list = list, .comments = true},
                       &items, &error))
        return NULL;
    for_each (item, &items)
        builder_format(&joined, "%s|", *item);
    return builder_text(&joined);
}

static void plain_values(struct test *test)
{
    CHECK_TEXT(split(test, " a, b # note", false), "a, b|");
    CHECK_TEXT(split(test, "a#b;c", false), "a#b;c|");
    CHECK_TEXT(split(test, " it's", false), "it's|");
    CHECK_TEXT(split(test, " \"a ; b\"# note", false), "a ; b|");
    CHECK_TEXT(split(test, " 'C:\\new' ; note", false), "C:\\new|");
    CHECK_TEXT(split(test, " f[1];g \"x\"#y", false), "f[1];g \"x\"#y|");
    CHECK_TEXT(split(test, " \"open", false), NULL);
    CHECK_TEXT(split(test, " \"a\" b", false), NULL);
}

static void lists(struct test *test)
{
    CHECK_TEXT(split(test, " a, b c,", true), "a|b c|");
    CHECK_TEXT(split(test, " [\"a,\", 'b]', c] # note", true), "a,|b]|c|");
    CHECK_TEXT(split(test, " [ # note\na, # more\nb\n]", true), "a|b|");
    CHECK_TEXT(split(test, " [ab]*.key, x", true), "[ab]*.key|x|");
    CHECK_TEXT(split(test, " [a]", true), "a|");
    CHECK_TEXT(split(test, " []", true), "");
    CHECK_TEXT(split(test, " [a\nb]", true), NULL);
    CHECK_TEXT(split(test, " [a, b", true), NULL);
}

static void quoting_round_trips(struct test *test)
{
    static const char alphabet[] = "a \t\n\r\"'\\#;,[]x1\xc2\xa0\xff";
    unsigned state = 1;
    for (int round = 0; round < 20000; round++) {
        char text[8] = {0};
        for (int i = 0; i <= round % 7; i++) {
            state = state * 1103515245 + 12345;
            text[i] = alphabet[(state >> 16) % (sizeof alphabet - 1)];
        }
        CHECK_TEXT(split(test, quoting_quote(test->arena, text), round % 2),
                   text_format(test->arena, "%s|", text));
    }
}

static void choices_match_the_policy(struct test *test)
{
    const char *const modes[] = {
        [MODE_COW] = "cow", [MODE_COPY] = "copy", [MODE_RO] = "ro", [MODE_RW] = "rw"};
    for_each_in (mode, modes) {
        struct settings settings;
        struct policy policy = {0};
        struct error error;
        CHECK(settings_init(&settings, test->arena, &error) &&
              settings_add(&settings, KEY_MODE, *mode, "test", &error) &&
              settings_resolve(&settings, &policy, &error));
        CHECK(policy.mode == mode - modes && !policy.untrusted && policy.network == NETWORK_NONE &&
              policy.toolchains);
    }
}

const struct test_case config_tests[] = {
    {"plain values: quotes and comments", plain_values},
    {"lists: commas, brackets and patterns", lists},
    {"any text is quoted so that it reads back", quoting_round_trips},
    {"choices are numbered as the policy's enums are", choices_match_the_policy},
    {NULL, NULL},
};
