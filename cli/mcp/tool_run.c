/* The tool `run`, with and without --live, and `logs`, which has the output of detached commands.
 */
#include "backends/api/hosts.h"
#include "cli/mcp/mcp.h"
#include "cli/mcp/tool.h"

static const char *project_sentence(const struct resolved_policy *request, bool live)
{
    const struct policy *policy = &request->policy;
    if (!request->plan.workspace)
        return live ? "It starts in an empty /work."
                    : "It starts in an empty /work, and nothing is kept from one call to the next.";
    return policy_keeps(policy)
               ? "The project is at /work. Changes there last from call to call, and reach the "
                 "real project only when the user has reviewed and applied them."
           : policy->mode == MODE_RW ? "The project is at /work, and changes to it are real."
                                     : "The project is at /work, read-only.";
}

static const char *description_of(const struct resolved_policy *request, bool live)
{
    const struct policy *policy = &request->policy;
    struct builder text = {.arena = request->settings.arena};
    builder_format(&text,
                   "Runs a command in a sandbox, and returns its exit status and output. Give "
                   "either `command` or `argv`. %s %s %s",
                   project_sentence(request, live),
                   live ? "Calls run in turn in one shell, which starts in the project, so `cd`, "
                          "`export` and an activated environment carry over. Processes and files "
                          "last until this server ends or the sandbox expires, and a result says "
                          "when that has happened. Start a server with `detach`."
                        : "No process, and nothing in /tmp or the home directory, outlasts a call.",
                   policy->network == NETWORK_HOST ? "It has the network"
                   : policy->allowed.count         ? "It can reach only"
                                                   : "It has no network");
    for_each (rule, &policy->allowed)
        builder_format(&text, " %s", rule_text(text.arena, rule));
    builder_format(
        &text, ". Only the user can change these limits, or pass an option that a `hint` names.");
    return text.data;
}

static json_t *describe(const struct resolved_policy *request, bool live)
{
    json_t *argv = schema_of("array", "A program and its arguments, passed as they are.");
    json_object_set_new(argv, "items", json_pack("{ss}", "type", "string"));
    json_t *properties = json_pack(
        "{so so so so so}", "command",
        schema_of("string", live ? "Shell text." : "Shell text, for /bin/sh."), "argv", argv,
        "stdin", schema_of("string", "Its standard input."), "cwd",
        schema_of("string", live
                                ? "Where it starts. In the lasting shell this is a `cd`, and lasts."
                                : "Where it starts, relative to /work."),
        "timeout", schema_of("number", "Seconds. It can only shorten the time limit."));
    if (live)
        json_object_update_new(
            properties,
            json_pack(
                "{so so}", "persist",
                schema_of(
                    "boolean",
                    "If false, run it outside the lasting shell, without waiting for other calls."),
                "detach",
                schema_of("boolean",
                          "Leave it running as a background job of the lasting shell, with that "
                          "shell's directory and variables. The tool `logs` has its output. It can "
                          "have a `timeout` only if `persist` is false.")));
    bool keeps = live || (request->plan.workspace && policy_keeps(&request->policy));
    return json_pack("{ss so so so so}", "title", "Run a command in a sandbox", "description",
                     json_from_text(description_of(request, live)), "inputSchema",
                     schema_of_input(properties, ""), "outputSchema", schema_of_result(),
                     "annotations",
                     tool_command_annotations(request, request->plan.level < 2 && !keeps));
}

static json_t *describe_plain(const struct resolved_policy *request)
{
    return describe(request, false);
}

static json_t *describe_live(const struct resolved_policy *request)
{
    return describe(request, true);
}

/* Adds an option whose value is the argument `name`. */
static bool add_option(struct job *job, const char *option, const char *name, struct error *error)
{
    const char *value;
    if (!job_read_word(job, json_object_get(job->arguments, name),
                       text_format(job->arena, "`%s`", name), &value, error))
        return false;
    const char *word = text_format(job->arena, "%s=%s", option, value);
    job_add(job, word, NULL);
    return strlen(word) < LONGEST_ARGUMENT || fail(error, "`%s` must be shorter than 128Ki", name);
}

static bool add_command(struct job *job, struct error *error)
{
    const json_t *command = json_object_get(job->arguments, "command");
    const json_t *words = json_object_get(job->arguments, "argv");
    const json_t *cwd = json_object_get(job->arguments, "cwd");
    const json_t *input = json_object_get(job->arguments, "stdin");
    if (!command == !words || (words && json_array_size(words) == 0))
        return fail(error, "give either `command`, a string, or `argv`, a list of strings");
    if ((cwd && !json_is_string(cwd)) || (input && !json_is_string(input)))
        return fail(error, "`cwd` and `stdin` must be strings");
    job->child.input = json_string_value(input);
    job->child.input_length = json_string_length(input);
    if ((json_string_length(cwd) > 0 && !add_option(job, "--chdir", "cwd", error)) ||
        !job_add_timeout(job, error))
        return false;
    if (command)
        return add_option(job, "--shell", "command", error);
    job_add(job, "--", NULL);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word;
        if (!job_read_word(job, json_array_get(words, i), "each item of `argv`", &word, error))
            return false;
        job_add(job, word, NULL);
    }
    return true;
}

/* Each run continues the one before, so they run in turn. */
static bool begin_plain(struct job *job, struct error *error)
{
    job->queue = "run";
    job_expect_result(job);
    return job_check_names(job, "command argv stdin cwd timeout", error) && add_command(job, error);
}

static bool begin_live(struct job *job, struct error *error)
{
    const json_t *detach = json_object_get(job->arguments, "detach");
    const json_t *persist = json_object_get(job->arguments, "persist");
    if ((detach && !json_is_boolean(detach)) || (persist && !json_is_boolean(persist)))
        return fail(error, "`detach` and `persist` must be true or false");
    if (json_is_true(detach) && !json_is_false(persist) &&
        json_object_get(job->arguments, "timeout"))
        return fail(error, "`timeout` cannot bound a background job of the lasting shell; leave it "
                           "out, or set `persist` to false");
    job_expect_result(job);
    if (json_is_true(detach))
        job_add(job, "--detach", NULL);
    if (!json_is_false(persist)) {
        job->queue = "shell";
        job_add(job, "--persist", NULL);
    }
    return job_check_names(job, "command argv stdin cwd timeout persist detach", error) &&
           add_command(job, error);
}

const struct tool run_tool = {"run", describe_plain, begin_plain, job_reply_with_result};
const struct tool live_run_tool = {"run", describe_live, begin_live, job_reply_with_result};

static json_t *describe_logs(const struct resolved_policy *request)
{
    (void)request;
    json_t *output = json_pack("{so so}", "output", schema_of("string", "The latest output."),
                               "truncated", schema_of("boolean", "Earlier output is left out."));
    return json_pack("{ss ss so so so}", "title", "Read the output of detached commands",
                     "description",
                     "Returns the latest output of the commands that `run` has started with "
                     "`detach`.",
                     "inputSchema", schema_of_input(json_object(), ""), "outputSchema",
                     schema_of_output(output, "output truncated"), "annotations",
                     tool_annotations(true, false, true, false));
}

static bool begin_logs(struct job *job, struct error *error)
{
    job_expect_bytes(job, job->policy->output_bytes);
    job->subcommand = "logs";
    job->child.out.kind = OUTPUT_TAIL;
    return job_check_names(job, "", error);
}

static bool finish_logs(struct job *job)
{
    const struct output *out = &job->child.out;
    if (job->child.exit_code != 0)
        return job_reply_with_complaint(job);
    job->reply.result = json_pack("{sb}", "truncated", out->truncated);
    json_set_bytes(job->reply.result, "output", out->bytes.data, out->bytes.length);
    json_object_del(job->reply.result, "output_base64");
    return true;
}

const struct tool logs_tool = {"logs", describe_logs, begin_logs, finish_logs};
