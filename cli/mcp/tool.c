/* The tool `run`: its description, and the few arguments that a model may pass. */
#include "backends/api/hosts.h"
#include "backends/base/units.h"
#include "cli/mcp/mcp.h"

#include <sys/param.h>

/* The kernel's limit on one argument, MAX_ARG_STRLEN. */
enum { LONGEST_ARGUMENT = 128 << 10 };

static const char *description_of(const struct resolved_policy *request)
{
    const struct policy *policy = &request->policy;
    struct builder text = {.arena = request->settings.arena};
    builder_format(&text, "Runs a command in a sandbox, and returns its exit status and output. "
                          "Give either `command` or `argv`. ");
    builder_format(
        &text, "%s ",
        !request->plan.workspace
            ? "It starts in an empty /work, and nothing is kept from one call to the next."
        : tool_keeps(policy)
            ? "The project is at /work. Changes there last from call to call, and reach the real "
              "project only when the user has reviewed and applied them."
        : policy->mode == MODE_RW ? "The project is at /work, and changes to it are real."
                                  : "The project is at /work, read-only.");
    builder_format(&text,
                   "No process, and nothing in /tmp or the home directory, outlasts a call. %s",
                   policy->network == NETWORK_HOST ? "It has the network"
                   : policy->allowed.count         ? "It can reach only"
                                                   : "It has no network");
    for_each (rule, &policy->allowed)
        builder_format(&text, " %s", rule_text(text.arena, rule));
    builder_format(&text, ". Only the user can change these limits, or act on a `hint`.");
    return text.data;
}

static json_t *schema_of(const char *type, const char *description)
{
    return json_pack("{ss ss}", "type", type, "description", description);
}

json_t *tool_describe(const struct resolved_policy *request, int level)
{
    const struct policy *policy = &request->policy;
    json_t *argv = schema_of("array", "A program and its arguments, passed as they are.");
    json_object_set_new(argv, "items", json_pack("{ss}", "type", "string"));
    json_t *input = json_pack("{ss s{so so so so so} sb}", "type", "object", "properties",
                              "command", schema_of("string", "Shell text, for /bin/sh."), "argv",
                              argv, "stdin", schema_of("string", "Its standard input."), "cwd",
                              schema_of("string", "Where it starts, relative to /work."), "timeout",
                              schema_of("number", "Seconds. It can only shorten the time limit."),
                              "additionalProperties", false);
    json_t *output = json_pack(
        "{ss s{so so so so} s[ssss]}", "type", "object", "properties", "status",
        schema_of(
            "string",
            "exited, signaled, timeout, memory_limit, denied, not_found, not_executable or error"),
        "exit_code", schema_of("integer", "0 for success."), "stdout",
        schema_of("string", "Its head and its tail, if it is long."), "stderr",
        schema_of("string", "Likewise."), "required", "status", "exit_code", "stdout", "stderr");
    bool keeps = request->plan.workspace && tool_keeps(policy);
    bool open = policy->network != NETWORK_NONE || policy->published.count > 0;
    for_each (host_access, &request->accesses)
        open |= host_access->access == ACCESS_CONNECT;
    return json_pack("{ss ss so so so s{sb sb sb sb}}", "name", "run", "title",
                     "Run a command in a sandbox", "description",
                     json_from_text(description_of(request)), "inputSchema", input, "outputSchema",
                     output, "annotations", "readOnlyHint", level < 2 && !keeps, "destructiveHint",
                     level >= 2, "idempotentHint", level < 2 && !keeps, "openWorldHint", open);
}

/* Returns a copy of a string that has no NUL, and so can be an argument; or NULL. */
static const char *argument_of(struct arena *arena, const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text_format(arena, "%s", text)
                                                             : NULL;
}

static bool read_settings(const json_t *arguments, const struct policy *policy, struct arena *arena,
                          struct strings *argv, struct error *error)
{
    const json_t *cwd = json_object_get(arguments, "cwd");
    const json_t *timeout = json_object_get(arguments, "timeout");
    const json_t *input = json_object_get(arguments, "stdin");
    double longest = (double)(policy->timeout_ms ? policy->timeout_ms : keys[KEY_TIMEOUT].most);
    if ((cwd && !argument_of(arena, cwd)) || (input && !json_is_string(input)) ||
        (timeout && json_number_value(timeout) < 0.001))
        return fail(error,
                    "`cwd` and `stdin` are strings, and `timeout` is a positive number of seconds");
    if (json_string_length(cwd) > 0)
        vector_push(arena, argv, text_format(arena, "--chdir=%s", argument_of(arena, cwd)));
    if (timeout)
        vector_push(arena, argv,
                    text_format(arena, "--timeout=%.0fms",
                                MIN(json_number_value(timeout) * 1000, longest)));
    return true;
}

bool tool_read_call(const json_t *arguments, const struct policy *policy, struct arena *arena,
                    struct strings *argv, struct error *error)
{
    const json_t *command = json_object_get(arguments, "command");
    const json_t *words = json_object_get(arguments, "argv");
    for (void *at = json_object_iter((json_t *)arguments); at;
         at = json_object_iter_next((json_t *)arguments, at))
        if (!text_in_list(json_object_iter_key(at), "command argv stdin cwd timeout", ' '))
            return fail(error, "`run` has no argument '%.100s'", json_object_iter_key(at));
    if (!command == !words ||
        (command ? !argument_of(arena, command) : json_array_size(words) == 0))
        return fail(error,
                    "give either `command`, a string without NUL, or `argv`, a list of such");
    if (!read_settings(arguments, policy, arena, argv, error))
        return false;
    vector_push(arena, argv,
                command ? text_format(arena, "--shell=%s", argument_of(arena, command)) : "--");
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = argument_of(arena, json_array_get(words, i));
        if (!word)
            return fail(error, "each item of `argv` is a string without NUL");
        vector_push(arena, argv, word);
    }
    for_each (word, argv)
        if (strlen(*word) >= LONGEST_ARGUMENT)
            return fail(error, "`command`, and each argument, must be shorter than 128Ki; pass "
                               "long text as `stdin`");
    return true;
}
