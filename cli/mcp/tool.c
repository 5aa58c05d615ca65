/* The lists of tools, and what the tools share. */
#include "cli/mcp/tool.h"

#include <stdarg.h>
#include <sys/param.h>

static const struct tool *const *tools_of(bool live)
{
    static const struct tool *const plain_tools[] = {&run_tool, NULL};
    static const struct tool *const live_tools[] = {
        &live_run_tool, &read_file_tool, &write_file_tool, &python_tool, &logs_tool, NULL};
    return live ? live_tools : plain_tools;
}

json_t *tools_describe(bool live, const struct resolved_policy *request)
{
    json_t *list = json_array();
    for (const struct tool *const *tool = tools_of(live); *tool; tool++) {
        json_t *entry = json_pack("{ss}", "name", (*tool)->name);
        json_object_update_new(entry, (*tool)->describe(request));
        json_array_append_new(list, entry);
    }
    return list;
}

const struct tool *tool_find(bool live, const char *name)
{
    const struct tool *const *tool = tools_of(live);
    while (*tool && !text_equal((*tool)->name, name))
        tool++;
    return *tool;
}

json_t *schema_of(const char *type, const char *description)
{
    return json_pack("{ss ss}", "type", type, "description", description);
}

json_t *schema_of_output(json_t *properties, const char *required)
{
    auto_arena arena = {0};
    return json_pack("{ss so so*}", "type", "object", "properties", properties, "required",
                     *required ? json_from_texts(text_split(&arena, required, " ").items) : NULL);
}

json_t *schema_of_input(json_t *properties, const char *required)
{
    json_t *schema = schema_of_output(properties, required);
    json_object_set_new(schema, "additionalProperties", json_false());
    return schema;
}

json_t *properties_of_changes(void)
{
    return json_pack(
        "{s{ss} so so}", "step_changes", "description",
        "The first few files of the project that this call changed; null if none are kept.",
        "step_change_counts",
        schema_of("object", "How many it added, modified and deleted in all."), "omitted",
        schema_of("object", "How many items each list that was cut has lost."));
}

json_t *schema_of_result(void)
{
    json_t *properties = json_pack(
        "{so so so so}", "status",
        schema_of(
            "string",
            "exited, signaled, timeout, memory_limit, denied, not_found, not_executable or error"),
        "exit_code", schema_of("integer", "0 for success."), "stdout",
        schema_of("string", "Its head and its tail, if it is long."), "stderr",
        schema_of("string", "Likewise."));
    json_object_update_new(properties, properties_of_changes());
    return schema_of_output(properties, "status exit_code stdout stderr");
}

json_t *tool_annotations(bool read_only, bool destructive, bool idempotent, bool open_world)
{
    return json_pack("{sb sb sb sb}", "readOnlyHint", read_only, "destructiveHint", destructive,
                     "idempotentHint", idempotent, "openWorldHint", open_world);
}

json_t *tool_command_annotations(const struct resolved_policy *request, bool read_only)
{
    bool open = request->policy.network != NETWORK_NONE || request->policy.published.count > 0;
    for_each (host_access, &request->accesses)
        open |= host_access->access == ACCESS_CONNECT;
    return tool_annotations(read_only, request->plan.level >= 2, read_only, open);
}

bool job_check_names(const struct job *job, const char *names, struct error *error)
{
    json_t *arguments = (json_t *)job->arguments;
    if (!json_is_object(arguments))
        return fail(error, "the arguments of `%s` must be an object", job->tool->name);
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at))
        if (!*json_object_iter_key(at) || !text_in_list(json_object_iter_key(at), names, ' '))
            return fail(error, "`%s` has no argument '%.100s'", job->tool->name,
                        json_object_iter_key(at));
    return true;
}

bool job_read_word(const struct job *job, const json_t *value, const char *name, const char **word,
                   struct error *error)
{
    const char *text = json_string_value(value);
    if (!text || strlen(text) != json_string_length(value))
        return fail(error, "%s must be a string without NUL", name);
    if (json_string_length(value) >= LONGEST_ARGUMENT)
        return fail(error, "%s must be shorter than 128Ki; pass long text as input, or in a file",
                    name);
    *word = text_format(job->arena, "%s", text);
    return true;
}

static uint64_t longest_timeout_ms(const struct job *job)
{
    bool unlimited =
        job->policy->timeout_ms == 0 ||
        (job->has_default_timeout && json_is_true(json_object_get(job->arguments, "detach")));
    return unlimited ? keys[KEY_TIMEOUT].most : job->policy->timeout_ms;
}

bool job_add_timeout(struct job *job, struct error *error)
{
    const json_t *timeout = json_object_get(job->arguments, "timeout");
    double longest = (double)longest_timeout_ms(job);
    if (timeout && json_number_value(timeout) < 0.001)
        return fail(error, "`timeout` must be a positive number of seconds");
    if (timeout)
        job_add(job,
                text_format(job->arena, "--timeout=%.0fms",
                            MIN(json_number_value(timeout) * 1000, longest)),
                NULL);
    return true;
}

void job_expect_bytes(struct job *job, size_t limit)
{
    job->subcommand = "exec";
    job->words = (struct strings){0};
    job->child =
        (struct child){.out = {.kind = OUTPUT_HEAD, .limit = limit, .bytes.arena = job->arena}};
}

void job_expect_result(struct job *job)
{
    job_expect_bytes(job, 0);
    job->child.out.kind = OUTPUT_RESULT;
    job_add(job, "--json", NULL);
}

void job_add(struct job *job, ...)
{
    va_list words;
    va_start(words, job);
    for (const char *word; (word = va_arg(words, const char *));)
        vector_push(job->arena, &job->words, word);
    va_end(words);
}

bool job_reply_with_complaint(struct job *job)
{
    job->reply.failed = true;
    reply_add_text(&job->reply, child_complaint(&job->child));
    return true;
}

static const char *timeout_hint(const struct job *job)
{
    const json_t *timeout = json_object_get(job->arguments, "timeout");
    const double longest = (double)longest_timeout_ms(job) / 1000;
    if (timeout && json_number_value(timeout) < longest)
        return text_format(job->arena, "raise it with the argument `timeout`, up to %.12g",
                           longest);
    return text_format(job->arena, "that is the server's limit, which only the user can raise%s",
                       job->tool == &live_run_tool && job->has_default_timeout
                           ? "; start a longer command with `detach`"
                           : "");
}

json_t *job_result(const struct job *job)
{
    json_t *result = output_result(&job->child.out);
    const json_t *denials = json_object_get(result, "denials");
    if (!text_equal(json_text_at(result, "status"), "timeout"))
        return result;
    const char *hint = timeout_hint(job);
    json_object_set_new(result, "hint", json_from_text(hint));
    for (size_t i = 0; i < json_array_size(denials); i++) {
        json_t *denial = json_array_get(denials, i);
        if (text_equal(json_text_at(denial, "kind"), "limit") &&
            text_equal(json_text_at(denial, "what"), "timeout"))
            json_object_set_new(denial, "hint", json_from_text(hint));
    }
    return result;
}

bool job_reply_with_result(struct job *job)
{
    json_decref(job->reply.result);
    job->reply.result = job_result(job);
    job->reply.failed = json_integer_value(json_object_get(job->reply.result, "exit_code")) != 0;
    return job->reply.result || job_reply_with_complaint(job);
}
