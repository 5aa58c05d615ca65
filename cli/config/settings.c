/* Assigns values to keys, and reads them back. */
#include "cli/config/settings.h"

#include "cli/config/network.h"

#include <strings.h>

enum { MOST_ITEMS = 4096 };

static void remove_named(struct setting *setting, const char *name)
{
    size_t kept = 0;
    for_each (known, setting)
        if (!text_equal(known->first, name))
            setting->items[kept++] = *known;
    setting->count = kept;
}

bool settings_add(struct settings *settings, enum key_id id, const char *text, const char *origin,
                  struct error *error)
{
    struct setting *setting = &settings->of[id];
    struct value value;
    if (keys[id].list && !*text) {
        setting->count = 0;
        setting->cleared_by = origin;
        return true;
    }
    if (!value_parse(settings->arena, id, text, &value, error))
        return false;
    value.origin = origin;
    value.order = settings->assignments++;
    if (!keys[id].list)
        setting->count = 0;
    /* Setting a variable, or passing it by name, replaces an earlier setting. */
    if (id == KEY_ENV_SET || id == KEY_ENV_PASS)
        remove_named(&settings->of[KEY_ENV_SET], value.first);
    if (setting->count == MOST_ITEMS)
        return fail(error, "a list holds at most %d items", MOST_ITEMS);
    vector_push(settings->arena, setting, value);
    return network_update_mode(settings, id, origin, error);
}

static bool assign_key(struct settings *settings, enum key_id id, const char *raw, bool in_file,
                       const char *origin, struct error *error)
{
    struct strings items;
    if (!quoting_split(settings->arena, raw, value_syntax_of(&keys[id], in_file), &items, error))
        return false;
    const char *comment = raw + strspn(raw, " \t");
    if (items.count == 0 && *comment && strchr("#;", *comment) && !strchr(" \t", comment[1]))
        return fail(error,
                    "'%.40s' is a comment, which would clear the list; put a space after the %c, "
                    "or quote the value",
                    comment, *comment);
    if (items.count == 0)
        return settings_add(settings, id, "", origin, error);
    for_each (item, &items)
        if (!settings_add(settings, id, *item, origin, error))
            return false;
    return true;
}

/* Every key of [env] except `pass` names a variable, and keeps its letter case. A quoted "pass"
 * does too. */
static bool assign_variable(struct settings *settings, const char *name, const char *raw,
                            bool in_file, const char *origin, struct error *error)
{
    struct strings names;
    struct strings values = {.items = &raw, .count = 1};
    if (!quoting_split(settings->arena, name, (struct value_syntax){0}, &names, error) ||
        (in_file && !quoting_split(settings->arena, raw, (struct value_syntax){.comments = true},
                                   &values, error)))
        return false;
    return settings_add(settings, KEY_ENV_SET,
                        text_format(settings->arena, "%s=%s", names.items[0], values.items[0]),
                        origin, error);
}

/* Assigns to NAME.hosts or NAME.from. An empty value clears that key of that secret. */
static bool assign_secret(struct settings *settings, const char *name, const char *raw,
                          bool in_file, const char *origin, struct error *error)
{
    struct arena *arena = settings->arena;
    const char *dot = strchrnul(name, '.');
    const char *secret = text_copy(arena, name, (size_t)(dot - name));
    bool hosts = strcasecmp(dot, ".hosts") == 0;
    enum key_id id = hosts ? KEY_SECRET : KEY_SECRET_SOURCE;
    struct strings items = {.items = &raw, .count = 1};
    if (!hosts && strcasecmp(dot, ".from") != 0)
        return fail(error,
                    "a secret has a section [secret.NAME], with the keys `from` and `hosts`");
    if ((hosts || in_file) &&
        !quoting_split(
            arena, raw,
            (struct value_syntax){.list = hosts, .quoted_list = hosts, .comments = in_file}, &items,
            error))
        return false;
    if (!hosts || items.count == 0 || !*items.items[0])
        remove_named(&settings->of[id], secret);
    for_each (item, &items)
        if (**item && !settings_add(settings, id,
                                    text_format(arena, "%s%c%s", secret, hosts ? '@' : '=', *item),
                                    origin, error))
            return false;
    return true;
}

bool settings_assign(struct settings *settings, const char *name, const char *raw, bool in_file,
                     const char *origin, struct error *error)
{
    if (strncasecmp(name, "env.", 4) == 0 && strcasecmp(name, keys[KEY_ENV_PASS].name) != 0)
        return assign_variable(settings, name + 4, raw, in_file, origin, error) ||
               fail_within(error, "%.200s", name);
    if (strncasecmp(name, "secret.", 7) == 0)
        return assign_secret(settings, name + 7, raw, in_file, origin, error) ||
               fail_within(error, "%.200s", name);
    enum key_id id;
    if (!key_find(settings->arena, name, &id, error))
        return false;
    return assign_key(settings, id, raw, in_file, origin, error) ||
           fail_within(error, "%s", keys[id].name);
}

bool settings_init(struct settings *settings, struct arena *arena, struct error *error)
{
    *settings = (struct settings){.arena = arena};
    for (enum key_id id = 0; id < KEY_COUNT; id++) {
        const char *fallback = keys[id].fallback ? keys[id].fallback : "";
        if ((*fallback || keys[id].list) &&
            !assign_key(settings, id, fallback, false, ORIGIN_DEFAULT, error))
            return false;
    }
    return true;
}

const struct value *settings_value(const struct settings *settings, enum key_id id)
{
    return settings->of[id].count > 0 ? settings->of[id].items : NULL;
}

bool settings_is_default(const struct settings *settings, enum key_id id)
{
    const struct setting *setting = &settings->of[id];
    for_each (value, setting)
        if (!value_is_default(value))
            return false;
    return !setting->cleared_by || text_equal(setting->cleared_by, ORIGIN_DEFAULT);
}

struct strings settings_texts(const struct settings *settings, enum key_id id)
{
    struct strings texts = {0};
    for_each (value, &settings->of[id])
        vector_push(settings->arena, &texts, value->text);
    return texts;
}

bool setting_has_text(const struct setting *setting, const char *text)
{
    for_each (value, setting)
        if (text_equal(value->text, text))
            return true;
    return false;
}
