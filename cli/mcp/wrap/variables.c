/* The variables that a client sets for a server. Once it is wrapped, bx gets them instead. */
#include "backends/base/fd.h"
#include "cli/mcp/wrap/internal.h"

#include <fcntl.h>

/* bx runs on the host, and would itself act on these variables. */
#define HOST_VARIABLES "LD_* BX_* XDG_* GCONV_PATH GLIBC_TUNABLES OPENSSL_* SSL_CERT_* HOME PATH"

enum { MOST_VARIABLES = 1000, LARGEST_ENV_FILE = 1 << 20 };

const struct server_variable *find_variable(const struct server_entry *entry, const char *name)
{
    for_each (variable, &entry->variables)
        if (text_equal(variable->name, name))
            return variable;
    return NULL;
}

static bool add_variable(struct server_entry *entry, struct server_variable variable,
                         struct error *error)
{
    /* `bx run -e` would take such a name as a pattern, and pass other variables in too. */
    if (!*variable.name || strpbrk(variable.name, "*?[=,"))
        return fail(error, "'%.100s' is not the name of a variable", variable.name);
    if (entry->variables.count == MOST_VARIABLES)
        return fail(error, "it has more than %d variables", MOST_VARIABLES);
    if (variable.member || !find_variable(entry, variable.name))
        vector_push(entry->arena, &entry->variables, variable);
    return true;
}

static bool read_table(struct server_entry *entry, const struct node *table, struct error *error)
{
    if (table && table->kind != NODE_TABLE)
        return fail(error, "`%s` is not an object", table->key);
    for_each_child (member, table) {
        /* VS Code unsets a variable whose value is null. */
        if (member->kind == NODE_NULL)
            continue;
        if (!member->text)
            return fail(error, "`%s.%.100s` is not a string that a command can be given",
                        table->key, member->key);
        if (!add_variable(entry, (struct server_variable){member->key, member}, error))
            return false;
    }
    return true;
}

/* Codex's `env_vars` names the variables that it passes on from its own environment. */
static bool read_names(struct server_entry *entry, const struct node *list, struct error *error)
{
    if (list && list->kind != NODE_LIST)
        return fail(error, "`env_vars` is not a list");
    for_each_child (item, list) {
        const char *name = item->kind == NODE_STRING ? item->text : node_text_at(item, "name");
        if (!add_variable(entry, (struct server_variable){name}, error))
            return fail_within(error, "`env_vars`");
    }
    return true;
}

/* Reads only the names in VS Code's and Cursor's `envFile`. */
static bool read_file_names(struct server_entry *entry, const char *named, struct error *error)
{
    const char *path = expand_path(entry, named);
    const char *text = path ? file_read(entry->arena, AT_FDCWD, path, LARGEST_ENV_FILE) : NULL;
    if (!text) {
        wrap_note(entry, "warning: cannot read its `envFile`; the variables there are passed in "
                         "only if its profile names them, and any such as LD_PRELOAD act on bx");
        return true;
    }
    const char *unmarked = text_after(text, "\ufeff");
    struct strings lines = text_split(entry->arena, unmarked ? unmarked : text, "\r\n");
    char quote = 0; /* of a value that goes on in the next line */
    for_each (line, &lines) {
        if (quote) {
            quote = (char)(strchr(*line, quote) ? 0 : quote);
            continue;
        }
        const char *name = *line + strspn(*line, " \t");
        if (text_after(name, "export "))
            name += strlen("export") + strspn(name + strlen("export"), " \t");
        size_t length =
            strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789");
        const char *sign = name + length + strspn(name + length, " \t");
        if (length == 0 || (*sign != '=' && *sign != ':'))
            continue;
        const char *value = sign + 1 + strspn(sign + 1, " \t");
        if (strspn(value, "\"'`") > 0 && !strchr(value + 1, *value))
            quote = *value;
        struct server_variable variable = {text_copy(entry->arena, name, length),
                                           .from_file = true};
        if (!add_variable(entry, variable, error))
            return false;
    }
    return true;
}

bool read_variables(struct server_entry *entry, const struct node *holder, struct error *error)
{
    const char *file = node_text_at(holder, "envFile");
    /* In the order of the file, which edit_remove needs. */
    for_each_child (member, holder)
        if (member->kind != NODE_NULL && text_in_list(member->key, "env environment", ' ') &&
            !read_table(entry, member, error))
            return false;
    return read_names(entry, node_get(holder, "env_vars"), error) &&
           (!*file || read_file_names(entry, file, error));
}

bool is_secret(const struct server_entry *entry, const struct server_variable *variable)
{
    return strings_contain(&entry->resolved.policy.secret_sources,
                           text_format(entry->arena, "env:%s", variable->name));
}

static bool keep_from_bx(struct server_entry *entry, const struct server_variable *variable,
                         struct error *error)
{
    const char *name = variable->name;
    if (entry->wrapped) {
        wrap_note(entry,
                  "warning: %s acts on bx itself, outside the sandbox; move it to the "
                  "arguments, as -e %s=VALUE",
                  name, name);
        return true;
    }
    if (variable->from_file) {
        error_set(error, "its `envFile` sets %.100s, which would act on bx itself", name);
        return fail_advising(error, "move that variable from the file to the server's `env`");
    }
    add_option(entry, "-e", text_format(entry->arena, "%s=%s", name, variable->member->text));
    edit_remove(entry->document, variable->member);
    wrap_note(entry, "%s has moved from `%s` to the arguments, so that it acts only inside", name,
              variable->member->parent->key);
    return true;
}

bool pass_variables(struct server_entry *entry, struct error *error)
{
    const struct policy *policy = &entry->resolved.policy;
    struct strings host_variables = text_split(entry->arena, HOST_VARIABLES, " ");
    for_each (variable, &entry->variables) {
        const char *name = variable->name;
        const char *place = variable->member      ? variable->member->parent->key
                            : variable->from_file ? "envFile"
                                                  : "env_vars";
        if (is_secret(entry, variable))
            continue;
        if ((variable->member || variable->from_file) &&
            variable_is_covered(&host_variables, name)) {
            if (!keep_from_bx(entry, variable, error))
                return false;
        } else if ((entry->wrapped || variable->from_file) &&
                   !variable_is_covered(&policy->env_pass, name)) {
            wrap_note(entry,
                      "%s is in its `%s`, and is not passed in; add -e %s to its "
                      "arguments, or make it a secret",
                      name, place, name);
        } else {
            if (!entry->wrapped)
                add_option(entry, "-e", name);
            wrap_note(entry,
                      "warning: %s is passed in as it is; if it is a key, add --secret %s=%s@HOST",
                      name, entry->name, name);
        }
    }
    return true;
}
