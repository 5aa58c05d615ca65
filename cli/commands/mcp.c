/* bx mcp serve | wrap. */
#include "cli/mcp/mcp.h"
#include "backends/api/planner.h"
#include "cli/commands/actions.h"
#include "cli/mcp/wrap.h"
#include "cli/report/message.h"

#include <stdlib.h>

static const char usage[] =
    "usage: bx mcp serve [OPTION...]   offer a `run` tool on stdio, with the options of `bx run`\n"
    "       bx mcp wrap [--write] [--profile [SERVER=]PROFILE]... [--secret [SERVER=]NAME@HOST]... "
    "CONFIG\n"
    "                                  put each local server of a client's in a sandbox\n\n"
    "See bx-mcp(1).\n";

/* Adds the defaults that suit a model: untrusted code and short output, unless the user has set
 * those keys. */
static bool add_defaults(struct arena *arena, struct strings *words, struct error *error)
{
    struct options options;
    struct settings settings;
    if (!options_parse(&options, arena, (char **)words->items, error))
        return false;
    if (options.operands.count > 0 || options.shell_text || options.json || options.result_file ||
        options.from || strings_contain(words, "--"))
        return fail(error, "`bx mcp serve` takes the options that set a policy, and no command");
    /* The gate reports the same mistake later, and knows how much of it may be quoted. */
    if (!options_load(&options, &settings, error))
        return true;
    if (settings_is_default(&settings, KEY_TRUST))
        vector_push(arena, words, "--untrusted");
    if (settings_is_default(&settings, KEY_OUTPUT))
        vector_push(arena, words, "--max-output=64Ki");
    return true;
}

/* Fails now on a grant that would make every call fail, and then lists what the calls may reach. */
static bool resolve_grants(struct gate *gate, struct result *result)
{
    struct plan plan;
    plan_begin(&plan, gate->arena, &gate->request.policy);
    return (plan_resolve(&plan, &result->error) &&
            resolved_policy_resolve(&gate->request, &result->error)) ||
           (gate_is_bounded(gate) && gate_withhold(gate, &gate->request.settings, &result->error));
}

static int serve(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct gate gate = {.arena = arena};
    struct result result = {0};
    struct strings words = {0};
    struct options options;
    const char *given = getenv("BX_TOKEN");
    const char *token = given ? text_format(arena, "%s", given) : NULL;
    for (char **word = invocation->arguments; *word; word++)
        vector_push(arena, &words, *word);
    /* The gate removes BX_TOKEN from the environment, so it is put back for the runs. */
    if (add_defaults(arena, &words, &result.error) &&
        options_parse(&options, arena, (char **)words.items, &result.error) &&
        gate_load_policy(&gate, &options, &result) &&
        (!token || setenv("BX_TOKEN", token, 1) == 0) && resolve_grants(&gate, &result)) {
        if (!gate.request.plan.workspace)
            message_note("there is no workspace, so no file will last from one call to the next; "
                         "name one with -w DIR");
        if (server_run(&gate, &words, &result.error))
            return 0;
    }
    return message_refusal(&result);
}

static int wrap(const struct invocation *invocation)
{
    struct error error;
    struct wrapping wrapping = {.arena = invocation->arena};
    const char *write = NULL;
    const char *last = NULL;
    const struct action_option options[] = {{"--write", false, &write},
                                            {"--profile", true, &last, &wrapping.profiles},
                                            {"-p", true, &last, &wrapping.profiles},
                                            {"--secret", true, &last, &wrapping.secrets},
                                            {0}};
    struct action_syntax syntax = {options, 1, 1};
    if (!actions_parse(invocation, &syntax, &error))
        return message_error(&error);
    if (wrap_file(&wrapping, syntax.words.items[0], write, &error))
        return 0;
    error_prefix(&error, "%s", syntax.words.items[0]);
    return message_error(&error);
}

int command_mcp(const struct invocation *invocation)
{
    static const struct action actions[] = {{"serve", serve}, {"wrap", wrap}, {0}};
    return actions_run(invocation, actions, usage);
}
