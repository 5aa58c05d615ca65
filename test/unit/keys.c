/* The key table: its columns agree with each other, and a row that says nothing grants nothing. */
#include "cli/gate/gate.h"
#include "test/unit/check.h"

#define CHECK_ROW(key, condition) check_that(test, condition, #condition, (key)->name, __LINE__)

/* The one row that has only a name and a type. These tests store values in it directly. */
#define BARE KEY_EXTENDS

/* Settings at their defaults, with `text` under the bare key unless it is NULL. */
static struct resolved_policy with_bare(struct test *test, const char *text, const char *origin)
{
    struct resolved_policy resolved = {.name = origin};
    struct error error;
    CHECK(settings_init(&resolved.settings, test->arena, &error) &&
          (!text || settings_add(&resolved.settings, BARE, text, origin, &error)) &&
          settings_resolve(&resolved.settings, &resolved.policy, &error));
    return resolved;
}

static struct gate with_ceiling(struct test *test, const char *given, const char *asked)
{
    struct gate gate = {.arena = test->arena, .request = with_bare(test, asked, "--set")};
    vector_push(test->arena, &gate.ceilings, with_bare(test, given, "ceiling.ini:1"));
    return gate;
}

static struct gate with_token(struct test *test, const char *given)
{
    static const char *const argv[] = {"true", NULL};
    return (struct gate){.arena = test->arena,
                         .argv = argv,
                         .request = with_bare(test, given, "the token"),
                         .granted = with_bare(test, given, "the token"),
                         .has_token = true,
                         .token = {.tool = "true", .approved = true}};
}

static bool passes_bounds(struct gate *gate, struct result *result)
{
    return gate_narrow(gate, result) && gate_judge_bounds(gate, &(bool){false}, result);
}

static bool denies_bare(const struct result *result)
{
    return result->status == STATUS_DENIED && result->denials.count == 1 &&
           text_equal(result->denials.items[0].what, keys[BARE].name);
}

static void any_change_is_wider(struct test *test)
{
    const struct key *key = &keys[BARE];
    CHECK(!key->scope && !key->set_by && !key->wider && !key->narrow && !key->changes);
    struct resolved_policy unset = with_bare(test, NULL, "a");
    struct resolved_policy one = with_bare(test, "one", "a");
    struct resolved_policy two = with_bare(test, "two", "a");
    CHECK_TEXT(policy_diff(&unset, &unset, BARE), NULL);
    CHECK_TEXT(policy_diff(&one, &one, BARE), NULL);
    CHECK_TEXT(policy_diff(&one, &two, BARE), "one");
    CHECK_TEXT(policy_diff(&two, &one, BARE), "two");
    CHECK_TEXT(policy_diff(&one, &unset, BARE), "one");
    CHECK_TEXT(policy_diff(&unset, &one, BARE), "doing without one");
    CHECK(policy_diff_substitutes(&one, &two, BARE) != NULL);
}

static void only_a_ceiling_sets_it(struct test *test)
{
    const char *const ceilings[] = {NULL, "one", "two"};
    for_each_in (given, ceilings) {
        struct result result = {0};
        struct gate gate = with_ceiling(test, *given, "one");
        CHECK(!passes_bounds(&gate, &result) && denies_bare(&result));
    }
    struct gate gate = with_ceiling(test, "one", NULL);
    CHECK(passes_bounds(&gate, &(struct result){0}));
    CHECK(setting_has_text(&gate.request.settings.of[BARE], "one"));
}

/* The second ceiling may be the caller's own. */
static void a_later_ceiling_cannot_change_it(struct test *test)
{
    struct result result = {0};
    struct gate gate = with_ceiling(test, NULL, NULL);
    CHECK(settings_add(&gate.ceilings.items[0].settings, KEY_WIDENING, "ask", "ceiling.ini:2",
                       &result.error));
    vector_push(test->arena, &gate.ceilings, with_bare(test, "two", "own.ini:1"));
    CHECK(!passes_bounds(&gate, &result) && denies_bare(&result));
}

static void a_token_fixes_it(struct test *test)
{
    struct result refused = {0};
    struct result voided = {0};
    struct gate gate = with_token(test, "one");
    CHECK(passes_bounds(&gate, &refused) && gate_judge_token(&gate, &refused));
    gate.request = with_bare(test, "two", "--set");
    CHECK(!passes_bounds(&gate, &refused) && denies_bare(&refused));
    CHECK(!gate_judge_token(&gate, &voided) && denies_bare(&voided));
}

static bool same_section(const struct key *a, const struct key *b)
{
    return strncmp(a->name, b->name, strcspn(a->name, ".") + 1) == 0;
}

static bool is_quantity(const struct key *key)
{
    return key->type == TYPE_SIZE || key->type == TYPE_DURATION || key->type == TYPE_CORES ||
           key->type == TYPE_COUNT;
}

static bool has_number(const struct key *key)
{
    return !key->list &&
           (is_quantity(key) || key->type == TYPE_CHOICE || key->type == TYPE_BOOLEAN);
}

static void names_and_defaults_are_sound(struct test *test)
{
    struct settings settings = with_bare(test, NULL, "").settings;
    for_each_in (key, keys) {
        enum key_id id = (enum key_id)(key - keys);
        enum key_id found;
        CHECK_ROW(
            key, key_is_template(key) ||
                     (key_find(test->arena, key->name, &found, &(struct error){0}) && found == id));
        /* `bx profile show` needs the rows of a section, and those of the mounts, to be adjacent.
         */
        for (const struct key *earlier = keys; earlier < key; earlier++) {
            CHECK_ROW(key, !same_section(earlier, key) || same_section(key - 1, key));
            CHECK_ROW(key, earlier->field.type != FIELD_GRANT || key->field.type != FIELD_GRANT ||
                               key[-1].field.type == FIELD_GRANT);
        }
        CHECK_ROW(key, key->type != TYPE_CHOICE || key_words(test->arena, key).count > 1);
        CHECK_ROW(key, !is_quantity(key) || (key->most > 0 && key->least <= key->most));
        /* The gate compares values with the default as text. */
        CHECK_ROW(key, key->list || !key->fallback ||
                           text_equal(settings_value(&settings, id)->text, key->fallback));
    }
}

static bool field_fits(struct arena *arena, const struct key *key)
{
    switch (key->field.type) {
    case FIELD_NONE:
        return true;
    case FIELD_BOOL:
        return has_number(key) && (key->type == TYPE_BOOLEAN || key_words(arena, key).count == 2);
    case FIELD_ENUM:
        return !key->list && key->type == TYPE_CHOICE;
    case FIELD_NUMBER:
        return has_number(key);
    case FIELD_TEXT:
        return !key->list;
    case FIELD_TEXTS:
        return key->list;
    case FIELD_GRANT:
        return key->list && key->changes == CHANGES_MOUNTS;
    }
    return false;
}

static void fields_fit_their_keys(struct test *test)
{
    for_each_in (key, keys) {
        CHECK_ROW(key, field_fits(test->arena, key));
        for (const struct key *earlier = keys; earlier < key; earlier++)
            CHECK_ROW(key, key->field.type == FIELD_NONE ||
                               earlier->field.type != key->field.type ||
                               earlier->field.offset != key->field.offset ||
                               earlier->field.grant != key->field.grant);
    }
}

static bool comparison_fits(const struct key *key)
{
    static const enum value_type type_for[] = {
        [WIDER_BY_CACHE_NAMES] = TYPE_CACHE,      [WIDER_BY_HIDE_PATTERNS] = TYPE_PATTERN,
        [WIDER_BY_VARIABLES] = TYPE_VARIABLE,     [WIDER_BY_HOSTS] = TYPE_HOST,
        [WIDER_BY_ADDED_HOSTS] = TYPE_ADDED_HOST, [WIDER_BY_HOST_PORTS] = TYPE_PORTS,
        [WIDER_BY_ALLOW_RULES] = TYPE_RULE,       [WIDER_BY_HELPERS] = TYPE_PROGRAM,
        [WIDER_BY_SECRET_HOSTS] = TYPE_SECRET,    [WIDER_BY_SECRET_SOURCES] = TYPE_SECRET_SOURCE};
    switch (key->wider) {
    case WIDER_IF_DIFFERENT:
    case WIDER_NEVER:
    case WIDER_BY_PATHS:
        return true;
    case WIDER_IF_HIGHER:
    case WIDER_IF_LOWER:
        /* "none" has the number 0, so a quantity that can be lifted needs WIDER_IF_LIMIT_RAISED. */
        return has_number(key) && key->fallback && !(is_quantity(key) && key->words);
    case WIDER_IF_LIMIT_RAISED:
        return has_number(key) && key->fallback && key->least > NO_LIMIT;
    case WIDER_IF_PIN_CHANGED:
    case WIDER_IF_OWN_VALUE:
        return !key->list && key->fallback;
    case WIDER_BY_NETWORK_MODE:
        return key == &keys[KEY_NETWORK];
    case WIDER_IF_ITEM_ADDED:
    case WIDER_IF_ITEM_DROPPED:
    case WIDER_IF_TOKEN_ITEM_DROPPED:
        return key->list;
    default:
        return key->list && key->wider < COUNT_OF(type_for) && key->type == type_for[key->wider];
    }
}

static void gate_columns_fit_their_keys(struct test *test)
{
    struct resolved_policy defaults = with_bare(test, NULL, "");
    for_each_in (key, keys) {
        bool of_gate = text_after(key->name, "gate.") || text_after(key->name, "audit.");
        CHECK_ROW(key, (key->scope == SCOPE_GATE) == of_gate);
        CHECK_ROW(key, (key->scope == SCOPE_TOOLS) == (text_after(key->name, "tools.") != NULL));
        CHECK_ROW(key, !of_gate || key->set_by == SET_BY_CEILING);
        CHECK_ROW(key, key->changes != CHANGES_MOUNTS || key->field.type == FIELD_GRANT);
        CHECK_ROW(key, (key->changes == CHANGES_VARIABLES) == (key->type == TYPE_ASSIGNMENT));
        CHECK_ROW(key, key->narrow != NARROW_BY_ADDING || key->wider == WIDER_IF_ITEM_DROPPED);
        CHECK_ROW(key, key->narrow != NARROW_ALWAYS || !key->list);
        CHECK_ROW(key, comparison_fits(key) &&
                           !policy_diff(&defaults, &defaults, (enum key_id)(key - keys)));
    }
}

const struct test_case key_tests[] = {
    {"a row with only a name and a type: any change is wider", any_change_is_wider},
    {"such a key is set only by a ceiling", only_a_ceiling_sets_it},
    {"a later ceiling cannot change it, even with approval", a_later_ceiling_cannot_change_it},
    {"a token fixes it, and a change voids the token's approval", a_token_fixes_it},
    {"each key has a name of its own and a canonical default", names_and_defaults_are_sound},
    {"each key's field in the policy suits its type", fields_fit_their_keys},
    {"the gate's columns suit each key's type and section", gate_columns_fit_their_keys},
    {NULL, NULL},
};
