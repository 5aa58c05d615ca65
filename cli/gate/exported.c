/* The gate's part of a live sandbox's record. It is on the disk and every command reads it, so it
 * is short, and holds neither a variable's value nor a secret's command. */
#include "cli/gate/started.h"

static bool has_tool_rules(const struct settings *settings)
{
    for (enum key_id key = 0; key < KEY_COUNT; key++)
        if (keys[key].scope == SCOPE_TOOLS && settings->of[key].count > 0)
            return true;
    return false;
}

json_t *gate_export(const struct gate *gate)
{
    const struct settings *settings = &gate->request.settings;
    const struct policy *policy = &gate->request.policy;
    json_t *sources = json_array();
    for_each (source, &policy->secret_sources)
        if (text_after(*source, "env:"))
            json_array_append_new(sources, json_from_text(*source));
    /* Whatever its source, the variable of a secret keeps its placeholder, as it does in a run. */
    for_each (secret, &policy->secrets)
        json_array_append_new(sources, json_sprintf("env:%s", secret->name));
    return json_pack("{sb si si sI sI sb sb so so so}", "has_rules",
                     gate_is_bounded(gate) || has_tool_rules(settings), "level", gate->level,
                     "audit", gate->rules.audit, "timeout_ms", (json_int_t)policy->timeout_ms,
                     "output_bytes", (json_int_t)policy->output_bytes, "timeout_is_default",
                     settings_is_default(settings, KEY_TIMEOUT), "untrusted", policy->untrusted,
                     "session", json_from_text(policy->session), "image",
                     json_from_text(policy->image), "secret_sources", sources);
}

/* A number that is missing or out of range counts as the highest. */
static uint64_t number_at(const json_t *object, const char *name, uint64_t highest)
{
    const json_t *value = json_object_get(object, name);
    const uint64_t number = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && number <= highest ? number : highest;
}

static const char *text_or_null(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

struct exported_gate gate_import(struct gate *gate, const json_t *exported)
{
    gate->level = (int)number_at(exported, "level", 3);
    gate->rules.audit = (enum audit_mode)number_at(exported, "audit", AUDIT_REQUIRED);
    gate->request.policy =
        (struct policy){.timeout_ms = number_at(exported, "timeout_ms", keys[KEY_TIMEOUT].most),
                        .output_bytes = number_at(exported, "output_bytes", keys[KEY_OUTPUT].most),
                        .untrusted = json_is_true(json_object_get(exported, "untrusted")),
                        .session = text_or_null(exported, "session"),
                        .image = text_or_null(exported, "image"),
                        .secret_sources = json_leading_texts(
                            gate->arena, json_object_get(exported, "secret_sources"))};
    gate->request.settings.arena = gate->arena;
    gate->has_policy = true;
    return (struct exported_gate){
        .has_rules = !json_is_false(json_object_get(exported, "has_rules")),
        .timeout_is_default = json_is_true(json_object_get(exported, "timeout_is_default"))};
}
