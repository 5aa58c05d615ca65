/* Prints settings as a profile. */
#include "cli/config/settings.h"

#include <strings.h>

enum { ORIGIN_COLUMN = 40, LIST_WIDTH = 72 };

static const char *short_name(enum key_id id)
{
    return strrchr(keys[id].name, '.') + 1;
}

static void show_line(struct builder *out, const char *name, const char *spelled,
                      const char *origin)
{
    const char *line = text_format(out->arena, "%s =%s%s", name, *spelled ? " " : "", spelled);
    if (origin && *origin)
        builder_format(out, "%-*s  # %s\n", ORIGIN_COLUMN - 2, line,
                       text_printable(out->arena, origin));
    else
        builder_format(out, "%s\n", line);
}

/* Items with the same origin share a line. */
static void show_list(struct builder *out, enum key_id id, const struct setting *setting)
{
    /* Lists add up, so one that has a default must be emptied before it is spelled out. */
    if (setting->count == 0 || keys[id].fallback)
        show_line(out, short_name(id), "",
                  setting->cleared_by ? setting->cleared_by : "replaces the default with:");
    struct builder line = {.arena = out->arena};
    bool commas = false;
    for_each (value, setting) {
        builder_format(&line, "%s%s", line.length ? ", " : "",
                       quoting_quote(out->arena, value->text));
        commas |= strchr(value->text, ',') != NULL;
        bool last = value + 1 == setting->items + setting->count;
        if (last || line.length > LIST_WIDTH || !text_equal(value[1].origin, value->origin)) {
            show_line(out, short_name(id),
                      text_format(out->arena, commas ? "[%s]" : "%s", builder_text(&line)),
                      value->origin);
            line.length = 0;
        }
    }
}

static void show_variables(struct builder *out, const struct setting *setting)
{
    for_each (value, setting) {
        bool reserved = strcasecmp(value->first, short_name(KEY_ENV_PASS)) == 0;
        show_line(out, reserved ? text_format(out->arena, "\"%s\"", value->first) : value->first,
                  quoting_quote(out->arena, value->second), value->origin);
    }
}

/* Mounts are shown in the order given, because the later of two for one target wins. */
static void show_grants(struct builder *out, const struct settings *settings)
{
    for (enum key_id id = 0; id < KEY_COUNT; id++)
        if (keys[id].field.type == FIELD_GRANT && settings->of[id].count == 0)
            show_list(out, id, &settings->of[id]);
    struct ordered_grants grants = settings_grants(settings);
    for_each (grant, &grants)
        show_line(out, short_name(grant->key), quoting_quote(out->arena, grant->value->text),
                  grant->value->origin);
}

static void show_key(struct builder *out, const struct settings *settings, enum key_id id)
{
    const struct setting *setting = &settings->of[id];
    if (keys[id].field.type == FIELD_GRANT) {
        /* The rows of the mounts are adjacent, and the first shows them all. */
        if (keys[id - 1].field.type != FIELD_GRANT)
            show_grants(out, settings);
    } else if (keys[id].type == TYPE_ASSIGNMENT) {
        show_variables(out, setting);
    } else if (keys[id].list) {
        show_list(out, id, setting);
    } else if (setting->count > 0 && id != KEY_EXTENDS) {
        const char *text =
            id == KEY_CHDIR ? settings_start_directory(settings) : setting->items[0].text;
        show_line(out, short_name(id), quoting_quote(out->arena, text), setting->items[0].origin);
    }
}

/* Starts a section, unless it is the current one. */
static void show_section(struct builder *out, const char **current, const char *section)
{
    if (!text_equal(*current, section))
        builder_format(out, "%s[%s]\n", out->length ? "\n" : "", section);
    *current = section;
}

static const char *show_keys(const struct settings *settings, bool with_gate)
{
    struct arena *arena = settings->arena;
    struct builder out = {.arena = arena};
    const char *section = "";
    for (enum key_id id = 0; id < KEY_COUNT; id++) {
        const char *name = keys[id].name;
        if (text_after(name, "secret.")) {
            for_each (value, &settings->of[id]) {
                show_section(&out, &section, text_format(arena, "secret.%s", value->first));
                show_line(&out, short_name(id), quoting_quote(arena, value->second), value->origin);
            }
        } else if (with_gate || keys[id].scope != SCOPE_GATE) {
            show_section(&out, &section, text_copy(arena, name, strcspn(name, ".")));
            show_key(&out, settings, id);
        }
    }
    return builder_text(&out);
}

const char *settings_show(const struct settings *settings)
{
    return show_keys(settings, true);
}

const char *settings_show_grants(const struct settings *settings)
{
    return show_keys(settings, false);
}
