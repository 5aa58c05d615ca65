/* Prints settings as a profile. */
#include "cli/config/quoting.h"
#include "cli/config/settings.h"

#include <strings.h>

enum { ORIGIN_COLUMN = 40, LIST_WIDTH = 72 };

static const char *short_name(enum key_id id)
{
    return strchr(keys[id].name, '.') + 1;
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

/* Items of one origin share a line. */
static void show_list(struct builder *out, enum key_id id, const struct setting *setting)
{
    /* Lists add up, so one that has a default must be emptied before it is spelled out. */
    if (setting->count == 0 || *keys[id].fallback)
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

/* In their own order, which decides between two for the same place. */
static void show_grants(struct builder *out, const struct settings *settings)
{
    for (enum key_id id = KEY_RO; id <= KEY_SOCKET; id++)
        if (settings->of[id].count == 0)
            show_list(out, id, &settings->of[id]);
    struct ordered_grants grants = settings_grants(settings);
    for_each (grant, &grants)
        show_line(out, short_name(grant->key), quoting_quote(out->arena, grant->value->text),
                  grant->value->origin);
}

static void show_key(struct builder *out, const struct settings *settings, enum key_id id)
{
    const struct setting *setting = &settings->of[id];
    if (id == KEY_RO)
        show_grants(out, settings);
    else if (id == KEY_ENV_SET)
        show_variables(out, setting);
    else if (id == KEY_EXTENDS || (id > KEY_RO && id <= KEY_SOCKET))
        return;
    else if (keys[id].list)
        show_list(out, id, setting);
    else
        show_line(out, short_name(id),
                  quoting_quote(out->arena, id == KEY_CHDIR ? settings_start_directory(settings)
                                                            : setting->items[0].text),
                  setting->items[0].origin);
}

static void show_secrets(struct builder *out, const struct settings *settings)
{
    const char *section = "";
    for (enum key_id id = KEY_SECRET; id <= KEY_SECRET_SOURCE; id++) {
        for_each (value, &settings->of[id]) {
            if (!text_equal(section, value->first))
                builder_format(out, "\n[secret.%s]\n", section = value->first);
            show_line(out, id == KEY_SECRET ? "hosts" : "from",
                      quoting_quote(out->arena, value->second), value->origin);
        }
    }
}

static const char *show_keys(const struct settings *settings, enum key_id end)
{
    struct builder out = {.arena = settings->arena};
    for (enum key_id id = 0; id < end; id++) {
        size_t section = strcspn(keys[id].name, ".");
        if (id == 0 || strncmp(keys[id].name, keys[id - 1].name, section + 1) != 0)
            builder_format(&out, "%s[%.*s]\n", id ? "\n" : "", (int)section, keys[id].name);
        show_key(&out, settings, id);
    }
    show_secrets(&out, settings);
    return builder_text(&out);
}

const char *settings_show(const struct settings *settings)
{
    return show_keys(settings, KEY_SECRET);
}

const char *settings_show_grants(const struct settings *settings)
{
    return show_keys(settings, KEY_APPROVE_FROM);
}
