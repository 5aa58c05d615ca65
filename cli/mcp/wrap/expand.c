/* Works out what a client will put in the place of ${workspaceFolder}, $HOME, {env:NAME} and the
 * like. This serves only to check paths: the file keeps its variables. */
#include "backends/base/path.h"
#include "cli/mcp/wrap/internal.h"

#include <limits.h>
#include <stdlib.h>

#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

const char *project_of_file(struct arena *arena, const char *path)
{
    const char *directory = path_real(arena, path_parent(arena, path));
    const char *home = path_home(arena);
    const char *name = path_name(path);
    if (!directory)
        return NULL;
    if (text_in_list(path_name(directory), ".vscode .cursor .zed .gemini .codex .opencode", ' '))
        directory = path_parent(arena, directory);
    else if (!text_in_list(name, ".mcp.json opencode.json opencode.jsonc", ' ') ||
             text_ends_with(directory, "/.config/opencode"))
        return NULL;
    /* A file in the home directory is for all projects. */
    return home && (home = path_real(arena, home)) && text_equal(directory, home) ? NULL
                                                                                  : directory;
}

static const char *value_of(const struct server_entry *entry, const char *name)
{
    const char *fallback = strstr(name, ":-");
    if (fallback) {
        const char *value =
            value_of(entry, text_copy(entry->arena, name, (size_t)(fallback - name)));
        return value && *value ? value : fallback + 2;
    }
    if (text_in_list(name, "workspaceFolder workspaceRoot CLAUDE_PROJECT_DIR", ' '))
        return entry->project;
    if (text_equal(name, "workspaceFolderBasename"))
        return entry->project ? path_name(entry->project) : NULL;
    if (text_equal(name, "userHome"))
        return path_home(entry->arena);
    if (text_in_list(name, "/ pathSeparator", ' '))
        return "/";
    return getenv(text_after(name, "env:") ? name + strlen("env:") : name);
}

const char *expand_variables(const struct server_entry *entry, const char *text)
{
    struct builder out = {.arena = entry->arena};
    while (*text && out.length < PATH_MAX) {
        bool braced = text_after(text, "${") || text_after(text, "{env:");
        if (!braced && (*text != '$' || !text[1] || !strchr(NAME_START, text[1]))) {
            builder_append(&out, text++, 1);
            continue;
        }
        const char *name = text + (text_after(text, "${") ? 2 : 1);
        size_t length = braced ? strcspn(name, "}") : strspn(name, NAME_START "0123456789");
        const char *value = value_of(entry, text_copy(entry->arena, name, length));
        if (!value || (braced && !name[length]))
            return NULL;
        builder_append(&out, value, strlen(value));
        text = name + length + braced;
    }
    return *text ? NULL : builder_text(&out);
}

const char *expand_path(const struct server_entry *entry, const char *text)
{
    const char *path = expand_variables(entry, text);
    if (!path || !(path = path_expand_home(entry->arena, path)) ||
        (*path != '/' && !entry->project))
        return NULL;
    return path_clean(entry->arena,
                      *path == '/' ? path : path_join(entry->arena, entry->project, path));
}
