/* Reads one server. Its command has one of three shapes:
 *
 *     "command": "node", "args": ["server.js"]                most clients
 *     "command": ["node", "server.js"]                        opencode
 *     "command": {"path": "node", "args": ["server.js"]}      older versions of Zed */
#include "cli/mcp/wrap/internal.h"

#define ADDRESS_KEYS "url httpUrl serverUrl tcp"

/* The keys that are read here and in variables.c, and then those that start no program. */
#define KNOWN_KEYS                                                                                 \
    "command args env environment env_vars envFile cwd type environment_id "                       \
    "experimental_environment remote sandboxEnabled dev " ADDRESS_KEYS " "                         \
    "name description version gallery source settings enabled disabled required trust timeout "    \
    "transportType headers oauth sandbox autoApprove alwaysAllow tools disabledTools "             \
    "includeTools excludeTools enabled_tools disabled_tools omit_tools_from scopes "               \
    "startup_timeout_sec startup_timeout_ms startup_readiness tool_timeout_sec "                   \
    "supports_parallel_tool_calls default_tools_approval_mode tool_input_schema_max_bytes"

/* Strict JSON has no comments, so people write keys such as "//" and "_comment". */
static bool is_comment(const struct node *member)
{
    return member->kind == NODE_STRING && strspn(member->key, "/_#$") > 0;
}

static bool is_unknown(const struct node *member)
{
    return !is_comment(member) && !text_in_list(member->key, KNOWN_KEYS, ' ');
}

static bool refuse(struct error *error)
{
    return fail_advising(error, "write it in a form that bx-mcp-wrap(1) lists, or take it out "
                                "while you wrap the others");
}

/* A server is left alone only if it is clear why it has no command. */
static bool explain_no_command(const struct server_entry *entry, struct error *error)
{
    const struct node *server = entry->server;
    if (node_get(server, "http_headers_helper") || node_get(server, "headersHelper"))
        wrap_note(entry, "warning: the command that makes its headers runs outside any sandbox");
    for_each_child (member, server) {
        if (member->kind == NODE_STRING && text_in_list(member->key, ADDRESS_KEYS, ' ')) {
            wrap_note(entry, "it is not a local server, and is left as it is");
            return true;
        }
    }
    for_each_child (member, server) {
        if (is_unknown(member)) {
            error_set(error, "it has no `command` and no `url`, and bx does not know `%.100s`",
                      member->key);
            return refuse(error);
        }
    }
    if (text_equal(server->parent->key, "context_servers"))
        wrap_note(entry, "warning: an extension of Zed starts it, outside any sandbox; to wrap "
                         "it, give it a `command`");
    else
        wrap_note(entry, "warning: it has no command in this file, and is left as it is; wrap "
                         "the file that has its command");
    return true;
}

static bool check_keys(const struct server_entry *entry, struct error *error)
{
    static const struct {
        const char *key, *local;
    } kinds[] = {{"type", "stdio local"},
                 {"environment_id", "local"},
                 {"experimental_environment", "local"}};
    for_each_in (kind, kinds) {
        const char *value = node_text_at(entry->server, kind->key);
        if (*value && !text_in_list(value, kind->local, ' ')) {
            error_set(error,
                      "it has a `command`, but its `%s` is '%.100s', which bx does not know "
                      "as a local server's",
                      kind->key, value);
            return refuse(error);
        }
    }
    for_each_child (member, entry->server)
        if (is_unknown(member))
            wrap_note(entry, "bx does not know its key `%.100s`, and leaves that as it is",
                      member->key);
    return true;
}

static bool read_words(struct server_entry *entry, struct error *error)
{
    if (entry->program)
        vector_push(entry->arena, &entry->words, entry->program->text);
    if (entry->arguments && entry->arguments->kind != NODE_LIST)
        return fail(error, "`args` is not a list of strings");
    for_each_child (item, entry->arguments) {
        if (item->kind != NODE_STRING)
            return fail(error, "`%s` is not a list of strings that a command can be given",
                        entry->arguments->key);
        vector_push(entry->arena, &entry->words, item->text);
    }
    return (entry->words.count > 0 && *entry->words.items[0]) || fail(error, "`command` is empty");
}

static bool read_command(struct server_entry *entry, struct node *command, struct error *error)
{
    bool object = command->kind == NODE_TABLE;
    if (command->kind != NODE_STRING && node_get(entry->server, "args")) {
        error_set(error, "it has `args`, but its `command` is not a string");
        return refuse(error);
    }
    if (command->kind == NODE_LIST) {
        entry->arguments = command;
        return read_words(entry, error);
    }
    entry->program = object ? node_get(command, "path") : command;
    for_each_child (member, object ? command : entry->server) {
        if (text_equal(member->key, "args"))
            entry->arguments = member;
        if (object && !text_in_list(member->key, "path args env timeout", ' ')) {
            error_set(error, "bx does not know `command.%.100s`", member->key);
            return refuse(error);
        }
    }
    if (!node_is(entry->program, NODE_STRING))
        return fail(error, "`%s` is not a string", object ? "command.path" : "command");
    return read_words(entry, error) && (!object || read_variables(entry, command, error));
}

bool read_server(struct server_entry *entry, struct error *error)
{
    struct node *command = node_get(entry->server, "command");
    if (entry->server->kind == NODE_NULL || is_comment(entry->server))
        return true;
    if (entry->server->kind != NODE_TABLE) {
        error_set(error, "it is not an object with a `command` or a `url`");
        return refuse(error);
    }
    if (!command)
        return explain_no_command(entry, error);
    return check_keys(entry, error) && read_command(entry, command, error) &&
           read_variables(entry, entry->server, error);
}
