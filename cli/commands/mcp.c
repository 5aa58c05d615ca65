/* bx mcp serve | wrap. */
#include "cli/mcp/mcp.h"
#include "backends/api/planner.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/mcp/wrap.h"
#include "cli/report/message.h"

#include <stdlib.h>

static const char usage[] =
    "usage: bx mcp serve [OPTION...]   offer a `run` tool on stdio, with the options of `bx run`\n"
    "       bx mcp serve --live [--name NAME] [--idle TIME] [--ttl TIME] [OPTION...]\n"
    "                                  keep one sandbox, with tools for a shell, files and Python\n"
    "       bx mcp wrap [--write] [--profile [SERVER=]PROFILE]... [--secret [SERVER=]NAME@HOST]... "
    "CONFIG\n"
    "                                  put each local server of a client's in a sandbox\n\n"
    "See bx-mcp(1).\n";

static bool check_duration(const char *option, const char *text, struct error *error)
{
    uint64_t milliseconds;
    return !text || text_equal(text, "none") || units_parse_duration(text, &milliseconds) ||
           fail(error, "%s: '%.100s' is not a time, such as 30m", option, text);
}

/* Separates the server's own options from those of `bx run`. */
static bool read_options(const struct invocation *invocation, struct server_options *server,
                         struct error *error)
{
    struct arena *arena = invocation->arena;
    const char *live = NULL;
    const char *name = NULL;
    const char *idle = NULL;
    const char *ttl = NULL;
    const struct action_option options[] = {{"--live", false, &live},
                                            {"--name", true, &name},
                                            {"--idle", true, &idle},
                                            {"--ttl", true, &ttl},
                                            {0}};
    char **rest = actions_parse_options(invocation, options, &(struct options){0}, error);
    if (!rest || !check_duration("--idle", idle, error) || !check_duration("--ttl", ttl, error))
        return false;
    for (; *rest; rest++)
        vector_push(arena, &server->words, *rest);
    for (const struct action_option *option = options + 1; option->name; option++) {
        if (*option->value && !live)
            return fail(error, "%s is an option of the live sandbox, so it needs --live",
                        option->name);
        if (*option->value)
            vector_push(arena, &server->start_words,
                        text_format(arena, "%s=%s", option->name, *option->value));
    }
    server->live = live != NULL;
    return true;
}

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
    struct server_options server = {0};
    struct options options;
    const char *given = getenv("BX_TOKEN");
    const char *token = given ? text_format(arena, "%s", given) : NULL;
    /* The gate removes BX_TOKEN from the environment, so it is put back for the runs. */
    if (read_options(invocation, &server, &result.error) &&
        add_defaults(arena, &server.words, &result.error) &&
        options_parse(&options, arena, (char **)server.words.items, &result.error) &&
        gate_load_policy(&gate, &options, &result) &&
        (!token || setenv("BX_TOKEN", token, 1) == 0) && resolve_grants(&gate, &result)) {
        if (!gate.request.plan.workspace)
            message_note(
                server.live
                    ? "there is no workspace, so no file will be kept; name one with -w DIR"
                    : "there is no workspace, so no file will last from one call to the next; "
                      "name one with -w DIR");
        if (server_run(&gate, &server, &result.error))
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
