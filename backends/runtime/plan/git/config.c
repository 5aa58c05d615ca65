/* git's configuration syntax, as git-config(1) defines it. Nothing here opens a file. */
#include "backends/runtime/plan/git/config.h"

#include "backends/base/path.h"

#include <ctype.h>

static const char *read_name(struct arena *arena, const char **at, const char *also)
{
    size_t length = 0;
    while ((*at)[length] && (isalnum((unsigned char)(*at)[length]) || strchr(also, (*at)[length])))
        length++;
    char *name = text_copy(arena, *at, length);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *at += length;
    return name;
}

static void read_header(struct arena *arena, const char **cursor, struct git_entry *entry)
{
    const char *at = *cursor + 1;
    entry->section = read_name(arena, &at, "-.");
    entry->subsection = NULL;
    at += strspn(at, " \t");
    if (*at == '"') {
        struct builder subsection = {.arena = arena};
        for (at++; *at && *at != '"' && *at != '\n'; at++) {
            at += at[0] == '\\' && at[1] && at[1] != '\n';
            builder_append(&subsection, at, 1);
        }
        entry->subsection = builder_text(&subsection);
    }
    at += strcspn(at, "]\n");
    *cursor = at + (*at == ']');
}

static const char *read_value(struct arena *arena, const char **cursor)
{
    struct builder value = {.arena = arena};
    size_t kept = 0; /* the length without trailing space */
    bool quoted = false;
    const char *at = *cursor + strspn(*cursor, " \t");
    for (; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
        char letter = *at;
        bool blank = !quoted && isspace((unsigned char)letter);
        if (letter == '"') {
            quoted = !quoted;
            continue;
        }
        if (letter == '\\' && at[1]) {
            at += 1 + (at[1] == '\r' && at[2] == '\n');
            if (*at == '\n')
                continue;
            letter = (char)(*at == 'n' ? '\n' : *at == 't' ? '\t' : *at == 'b' ? '\b' : *at);
        }
        builder_append(&value, &letter, 1);
        kept = blank ? kept : value.length;
    }
    *cursor = at;
    return text_copy(arena, builder_text(&value), kept);
}

struct git_entries git_config_parse(struct arena *arena, const char *text)
{
    struct git_entries entries = {0};
    struct git_entry entry = {0};
    const char *at = text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
    while (*(at += strspn(at, " \t\r\n"))) {
        if (*at == '[') {
            read_header(arena, &at, &entry);
            continue;
        }
        if (isalpha((unsigned char)*at) && entry.section) {
            entry.name = read_name(arena, &at, "-");
            at += strspn(at, " \t");
            entry.value = *at == '=' ? (at++, read_value(arena, &at)) : NULL;
            vector_push(arena, &entries, entry);
        }
        at = strchrnul(at, '\n');
    }
    return entries;
}

static void append_quoted(struct builder *out, const char *text)
{
    builder_append(out, "\"", 1);
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            builder_append(out, "\\", 1);
        builder_append(out, *text == '\n' ? "n" : text, 1);
    }
    builder_append(out, "\"", 1);
}

const char *git_config_format(struct arena *arena, const struct git_entries *entries)
{
    struct builder out = {.arena = arena};
    const struct git_entry *last = NULL;
    for_each (entry, entries) {
        if (!last || !text_equal(last->section, entry->section) ||
            last->subsection != entry->subsection) {
            builder_format(&out, "[%s%s", entry->section, entry->subsection ? " " : "");
            if (entry->subsection)
                append_quoted(&out, entry->subsection);
            builder_format(&out, "]\n");
        }
        builder_format(&out, "\t%s%s", entry->name, entry->value ? " = " : "");
        if (entry->value)
            append_quoted(&out, entry->value);
        builder_format(&out, "\n");
        last = entry;
    }
    return builder_text(&out);
}

bool git_entry_is(const struct git_entry *entry, const char *key)
{
    const char *rest = text_after(key, entry->section);
    return rest && *rest == '.' && text_equal(rest + 1, entry->name);
}

const char *git_include_path(struct arena *arena, const struct git_entry *entry,
                             const char *config_path)
{
    if (!entry->value ||
        (!git_entry_is(entry, "include.path") && !git_entry_is(entry, "includeif.path")))
        return NULL;
    const char *path = path_expand_home(arena, entry->value);
    return path ? path_join(arena, path_parent(arena, config_path), path) : NULL;
}

const char *git_strip_urls(struct arena *arena, const char *text)
{
    struct builder out = {.arena = arena};
    for (const char *mark; (mark = strstr(text, "://"));) {
        const char *host = mark + 3;
        const char *at = memrchr(host, '@', strcspn(host, "/ \t\n\""));
        builder_append(&out, text, (size_t)(host - text));
        /* Over HTTP a bare user name is often the token. Over SSH it is just "git". */
        bool ssh = mark - text >= 3 && strncmp(mark - 3, "ssh", 3) == 0;
        text = at && (!ssh || memchr(host, ':', (size_t)(at - host))) ? at + 1 : host;
    }
    builder_append(&out, text, strlen(text));
    return builder_text(&out);
}

static bool is_credential(const struct git_entry *entry)
{
    static const char *const secret_words[] = {"token", "pass", "secret", "extraheader", "apikey"};
    for_each_in (word, secret_words)
        if (strstr(entry->name, *word))
            return true;
    if (text_equal(entry->name, "proxy"))
        return entry->value && strchr(entry->value, '@');
    return text_equal(entry->section, "credential") || text_after(entry->section, "credential.");
}

static bool strip_field(struct arena *arena, const char **field)
{
    const char *stripped = *field ? git_strip_urls(arena, *field) : NULL;
    if (!stripped || text_equal(stripped, *field))
        return false;
    *field = stripped;
    return true;
}

bool git_strip_credentials(struct arena *arena, struct git_entries *entries)
{
    struct git_entries kept = {0};
    bool found = false;
    for_each (entry, entries) {
        if (is_credential(entry)) {
            found = true;
            continue;
        }
        found |= strip_field(arena, &entry->subsection);
        found |= strip_field(arena, &entry->value);
        vector_push(arena, &kept, *entry);
    }
    *entries = kept;
    return found;
}
