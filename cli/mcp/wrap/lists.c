/* Finds the servers in a configuration. */
#include "cli/mcp/wrap/internal.h"

/* Where clients keep their servers. A * is the path of a project. */
static const char *const places[][4] = {
    {"mcpServers"},                  /* Claude, Cursor, Gemini CLI and most others */
    {"servers"},                     /* VS Code's mcp.json */
    {"context_servers"},             /* Zed */
    {"mcp_servers"},                 /* Codex */
    {"mcp"},                         /* opencode; see is_setting */
    {"mcp", "servers"},              /* VS Code's settings.json */
    {"mcp.servers"},                 /* the same */
    {"settings", "mcp", "servers"},  /* VS Code's .code-workspace */
    {"projects", "*", "mcpServers"}, /* Claude Code */
    {"projects", "*", "servers"},
};

struct search {
    struct arena *arena;
    struct found_servers *servers;
    struct error *error;
    bool any_list;
};

static bool has_key(const struct node *node, const char *key)
{
    return node && node->key && text_equal(node->key, key);
}

static bool is_known_list(const struct node *node, const char **project)
{
    for_each_in (place, places) {
        const struct node *at = node;
        size_t left = 0;
        while ((*place)[left])
            left++;
        *project = NULL;
        for (; left > 0 && at->key; left--, at = at->parent) {
            if (text_equal((*place)[left - 1], "*"))
                *project = *at->key == '/' ? at->key : NULL;
            else if (!has_key(at, (*place)[left - 1]))
                break;
        }
        if (left == 0 && !at->parent)
            return true;
    }
    return false;
}

static bool has_command(const struct node *server)
{
    const struct node *command = node_get(server, "command");
    return command && (command->kind != NODE_TABLE || node_get(command, "path"));
}

/* Under `mcp`, opencode has its servers, where Gemini CLI and VS Code have settings. */
static bool is_setting(const struct node *node)
{
    return has_key(node->parent, "mcp") && !has_command(node) &&
           (node->kind != NODE_TABLE ||
            text_in_list(node->key, "servers discovery gallery sandbox timeout", ' '));
}

/* Whether this has local servers in it, to judge by its name and its children. */
static bool seems_list(const struct node *node)
{
    const char *dot = node->key ? strrchr(node->key, '.') : NULL;
    const char *name = dot ? dot + 1 : node->key;
    bool named = name && (text_in_list(name, "mcpServers mcp_servers context_servers mcp", ' ') ||
                          text_ends_with(node->key, "mcp.servers") ||
                          (has_key(node, "servers") && has_key(node->parent, "mcp")));
    for_each_child (child, node)
        if (named && has_command(child))
            return true;
    return false;
}

/* Gemini CLI can start one more server from a line of shell text. */
static bool is_command_line(const struct node *node)
{
    return node->text && *node->text &&
           (has_key(node, "mcpServerCommand") ||
            (has_key(node, "serverCommand") && has_key(node->parent, "mcp")));
}

static bool refuse(struct search *search, const struct node *node, const char *problem)
{
    error_set(search->error, "`%s` %s", node_path(search->arena, node), problem);
    return fail_advising(search->error, "move its servers to a place that bx-mcp-wrap(1) lists");
}

static bool search_below(struct search *search, const struct node *node)
{
    const char *project = NULL;
    bool list = node->kind == NODE_TABLE && is_known_list(node, &project);
    if (!list && seems_list(node))
        return refuse(search, node, "has servers in a place or a form that bx does not know");
    if (is_command_line(node))
        return refuse(search, node, "is a server in one line of text, which bx cannot rewrite");
    search->any_list |= list;
    for_each_child (child, node) {
        if (list && !is_setting(child))
            vector_push(search->arena, search->servers, {child, project});
        else if (!search_below(search, child))
            return false;
    }
    return true;
}

bool find_servers(const struct document *document, struct found_servers *servers,
                  struct error *error)
{
    struct search search = {.arena = document->arena, .servers = servers, .error = error};
    if (!search_below(&search, document->root))
        return false;
    return search.any_list || fail(error, "it has no object `mcpServers`, `servers`, "
                                          "`context_servers`, `mcp_servers` or `mcp`");
}
