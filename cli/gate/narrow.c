/* Fits a request to its ceilings before it is judged. A key that the request has left at its
 * default is narrowed, as the key's `narrow` column says. A value that the request has set is never
 * changed: bounds.c accepts or refuses it. */
#include "cli/config/network.h"
#include "cli/gate/gate.h"

static void add_values(struct arena *arena, struct setting *setting, const struct setting *more)
{
    for_each (value, more)
        vector_push(arena, setting, *value);
}

/* The last pattern that matches a file decides. So the order is the defaults, without their
 * exceptions, then the ceiling's patterns, then the request's own. */
static void narrow_hide_patterns(struct arena *arena, struct setting *setting,
                                 const struct setting *given)
{
    struct setting merged = {0};
    for_each (value, setting)
        if (value_is_default(value) && *value->text != '!')
            vector_push(arena, &merged, *value);
    add_values(arena, &merged, given);
    for_each (value, setting)
        if (!value_is_default(value))
            vector_push(arena, &merged, *value);
    *setting = merged;
}

/* Drops the default variables that the ceiling does not pass. */
static void narrow_variables(struct setting *setting, const struct strings *passed)
{
    size_t kept = 0;
    for_each (value, setting)
        if (!value_is_default(value) || variable_is_covered(passed, value->text))
            setting->items[kept++] = *value;
    setting->count = kept;
}

static void narrow_key(struct resolved_policy *request, const struct resolved_policy *ceiling,
                       enum key_id key)
{
    struct settings *settings = &request->settings;
    struct setting *setting = &settings->of[key];
    const struct setting *given = &ceiling->settings.of[key];
    bool replace = false;
    switch (keys[key].narrow) {
    case NARROW_IF_WIDER:
        replace = (!keys[key].list || keys[key].set_by == SET_BY_CEILING) &&
                  policy_diff(request, ceiling, key);
        break;
    case NARROW_ALWAYS:
        replace = true;
        break;
    case NARROW_NEVER:
        break;
    case NARROW_BY_ADDING:
        add_values(settings->arena, setting, given);
        break;
    case NARROW_WORKSPACE:
        /* The default workspace is dropped only if the ceiling gives no path of the host at all. */
        replace = ceiling->policy.workspace == WORKSPACE_NONE && ceiling->accesses.count == 0;
        break;
    case NARROW_HIDE_PATTERNS:
        narrow_hide_patterns(settings->arena, setting, given);
        break;
    case NARROW_VARIABLES:
        narrow_variables(setting, &ceiling->policy.env_pass);
        break;
    case NARROW_SECRET_SOURCES:
        for_each (source, given)
            if (!network_has_source(settings, source->first))
                vector_push(settings->arena, setting, *source);
        break;
    }
    if (replace && settings_is_default(settings, key)) {
        setting->count = 0;
        add_values(settings->arena, setting, given);
    }
}

/* Whether the request may have this value of a key that only a ceiling sets. Spelling out the
 * default, as `bx profile show` does, asks for nothing. A token's value is its issuer's choice, and
 * is compared with the ceilings later. */
static bool may_keep(const struct gate *gate, const struct key *key, const struct value *value)
{
    return value_is_default(value) || (key->fallback && text_equal(value->text, key->fallback)) ||
           (gate->has_token && key->scope == SCOPE_SANDBOX &&
            text_equal(value->origin, gate->granted.name));
}

void gate_limit_lifetime(struct settings *settings)
{
    const struct value *timeout = settings_value(settings, KEY_TIMEOUT);
    struct value *ttl = settings->of[KEY_TTL].items;
    /* It stays a default, which a ceiling narrows and a token leaves out. */
    if (value_is_default(ttl) && timeout->number != NO_LIMIT && timeout->number < ttl->number) {
        ttl->text = timeout->text;
        ttl->number = timeout->number;
    }
}

bool gate_narrow(struct gate *gate, struct result *result)
{
    struct resolved_policy *request = &gate->request;
    if (!gate_is_bounded(gate)) {
        gate->rules = gate_rules_of(&request->settings);
        return true;
    }
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        for_each (value, &request->settings.of[key]) {
            if (keys[key].set_by != SET_BY_CEILING || may_keep(gate, &keys[key], value))
                continue;
            error_set(&result->error,
                      "%s sets %s, which under a ceiling or a token only the ceiling may",
                      value->origin, keys[key].name);
            return gate_deny(gate, result, "ceiling", keys[key].name);
        }
    }
    for_each (ceiling, &gate->ceilings)
        for (enum key_id key = 0; key < KEY_COUNT; key++)
            narrow_key(request, ceiling, key);
    return true;
}
