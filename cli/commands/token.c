/* bx token keygen | issue | verify. */
#include "backends/api/classify.h"
#include "backends/api/planner.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/gate/records.h"
#include "cli/gate/tools.h"
#include "cli/report/message.h"

#include <time.h>

#define LONGEST_LIFE (UINT64_C(1000) * TOKEN_LONGEST_LIFE)

static const char usage[] =
    "usage: bx token keygen [--retire-old]    make a new signing key, and print its public key\n"
    "       bx token issue [OPTION...] --tool PROGRAM\n"
    "       bx token issue [OPTION...] -- COMMAND [ARG...]\n"
    "       bx token verify [--ceiling FILE] TOKEN|FILE   print its claim, or exit 126\n\n"
    "issue takes the options of `bx run`, and --level L0..L3, --ttl TIME (600s) and --once. Use "
    "the\n"
    "token with `bx run --token`. See bx-gate(7).\n";

static int keygen(const struct invocation *invocation)
{
    struct error error;
    struct gate gate = {.arena = invocation->arena, .id = text_unique_id(invocation->arena)};
    const char *retire = NULL;
    const struct action_option options[] = {{"--retire-old", false, &retire}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !gate_find_ceilings(&gate, &(struct strings){0}, &error) ||
        !record_token(&gate, "keygen", NULL, &error))
        return message_error(&error);
    const char *key = signing_generate(invocation->arena, retire, &error);
    return key ? message_output(key) : message_error(&error);
}

/* The options that `bx token issue` adds to those of `bx run`. */
struct issue_options {
    const char *tool, *level, *ttl, *once;
};

static bool read_issue_options(const struct issue_options *own, const struct gate *gate,
                               const char *const *argv, struct token *token, struct error *error)
{
    uint64_t life;
    if (!units_parse_duration(own->ttl, &life) || life < 1000 || life > LONGEST_LIFE)
        return fail(error, "--ttl: '%.200s' is not a time from 1s to 366d", own->ttl);
    if (own->level && !text_in_list(own->level, "L0 L1 L2 L3 l0 l1 l2 l3 0 1 2 3", ' '))
        return fail(error, "--level: '%.200s' is not L0, L1, L2 or L3", own->level);
    if (!own->tool == !argv)
        return fail(error, "a token is for either --tool PROGRAM or -- COMMAND [ARG...]");
    *token = (struct token){
        .id = text_format(gate->arena, "%s%s", gate->id, text_unique_id(gate->arena)),
        .expires = (int64_t)(life / 1000),
        .level = own->level ? own->level[strlen(own->level) - 1] - '0' : -1,
        .once = own->once,
        .tool = own->tool};
    for (const char *const *word = argv; word && *word; word++)
        vector_push(gate->arena, &token->command, *word);
    return true;
}

static bool check_level(struct gate *gate, struct token *token, struct result *result)
{
    token->level = token->level < 0 ? gate->level : token->level;
    if (token->level < gate->level || token->level > gate->rules.max_level) {
        error_set(&result->error, "the token would be for level L%d, and %s L%d", token->level,
                  token->level < gate->level ? "its grants are" : "gate.max_level is",
                  token->level < gate->level ? gate->level : gate->rules.max_level);
        return gate_deny(gate, result, "token", "level");
    }
    if (token->level == 3 || token->level >= gate->rules.approve_from)
        vector_push(gate->arena, &gate->concerns,
                    text_format(gate->arena,
                                "it is for a token of level L%d, good for %s within %s",
                                token->level, token->once ? "one run" : "any number of runs",
                                units_duration(gate->arena, (uint64_t)token->expires * 1000)));
    if (gate->concerns.count == 0 || !token->tool)
        return true;
    error_set(&result->error,
              "this token needs approval, since %s, and only an exact command can be approved",
              gate->concerns.items[0]);
    error_advise(&result->error, "give -- COMMAND [ARG...] in place of --tool");
    return gate_deny(gate, result, "approval", gate->concerns.items[0]);
}

/* A ceiling may replace a file with a copy that has no credentials. A token cannot carry that copy,
 * so it hides the file, unless its own grants replace it too. */
static bool would_show_credentials(const struct gate *gate, const struct plan_mask *mask)
{
    return mask->content && !text_equal(path_name(mask->path), ".git") &&
           !plan_stand_in(&gate->request.plan, "/", mask->path);
}

/* The token may be used where these ceilings are unknown, so it carries their tool rules and their
 * hidden and read-only paths. */
static bool inherit_limits(struct gate *gate, struct token *token, struct result *result)
{
    struct settings *settings = &gate->request.settings;
    for_each (ceiling, &gate->ceilings) {
        bool has_own = settings->of[KEY_TOOLS_ALLOW].count > 0;
        for (enum key_id key = 0; key < KEY_COUNT; key++) {
            if (keys[key].scope != SCOPE_TOOLS)
                continue;
            /* Rules that restrict are always added. Rules that allow are added only if the token
             * has no `allow` rule of its own, and either way must not exceed the ceiling's. */
            bool widens = keys[key].wider != WIDER_IF_ITEM_DROPPED;
            for_each (rule, &ceiling->settings.of[key])
                if (!widens || !has_own)
                    vector_push(gate->arena, &settings->of[key], *rule);
            const char *diff = widens ? policy_diff(&gate->request, ceiling, key) : NULL;
            if (diff &&
                !fail(&result->error, "%s does not allow %s: %s", ceiling->name, keys[key].name,
                      gate_may_quote(gate, key) ? diff : "a profile's rule"))
                return gate_deny(gate, result, "ceiling", keys[key].name);
        }
    }
    for_each (mask, &gate->request.plan.imposed) {
        bool accessible = false;
        for_each (host_access, &gate->request.accesses)
            accessible |= path_below(mask->path, host_access->path) != NULL;
        if (accessible && (mask->kind != MASK_REPLACE || would_show_credentials(gate, mask)))
            vector_push(gate->arena, mask->kind == MASK_FREEZE ? &token->frozen : &token->hidden,
                        mask->path);
    }
    if (!token->tool || tools_may_allow(settings, token->tool))
        return true;
    error_set(&result->error, "the tool rules let no command of %.200s run", token->tool);
    return gate_deny(gate, result, "tool", "no allow rule");
}

static bool judge_request(struct gate *gate, const struct options *options, const char *const *argv,
                          struct result *result)
{
    if (!gate_load_policy(gate, options, result))
        return false;
    gate->argv = argv;
    plan_begin(&gate->request.plan, gate->arena, &gate->request.policy);
    return gate_judge(gate, result);
}

static const char *make_token(struct gate *gate, const struct options *options,
                              const struct issue_options *own, struct result *result)
{
    struct error *error = &result->error;
    const char *const *argv = NULL;
    struct token token;
    if (options->token || options->from || options->json || options->result_file)
        error_set(error, "a token cannot hold --token, --from, --json or --result");
    else if (((own->tool && !options->operands.count && !options->shell_text) ||
              options_command(options, &argv, error)) &&
             read_issue_options(own, gate, argv, &token, error) &&
             signing_load(gate->arena, (unsigned char[SECRET_KEY_SIZE]){0}, &token.key, error) &&
             judge_request(gate, options, argv, result) && inherit_limits(gate, &token, result) &&
             check_level(gate, &token, result) &&
             /* The paths are resolved before anybody is asked, and checked again afterwards. */
             (token.grants = token_grants(&gate->request)) && gate_admit(gate, result)) {
        token.approved = gate->approved;
        token.issued = time(NULL);
        token.expires += token.issued;
        const char *text = token_sign(&token, gate->arena, error);
        return text && record_token(gate, "issued", &token, error) ? text : NULL;
    }
    return NULL;
}

static int issue(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR};
    struct gate gate = {.arena = arena, .id = text_unique_id(arena), .issuing = true, .level = -1};
    struct issue_options own = {.ttl = "600s"};
    const struct action_option table[] = {{"--tool", true, &own.tool},
                                          {"--level", true, &own.level},
                                          {"--ttl", true, &own.ttl},
                                          {"--once", false, &own.once},
                                          {0}};
    struct options options;
    const char *token = actions_parse_options(invocation, table, &options, &result.error)
                            ? make_token(&gate, &options, &own, &result)
                            : NULL;
    if (token)
        return message_output(text_format(arena, "%s\n", token));
    if (result.status == STATUS_DENIED)
        record_refusal(&gate, &result, &(struct error){0});
    return message_refusal(&result);
}

static int verify(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct gate gate = {.arena = arena};
    struct error error;
    struct token token;
    const char *fault = NULL;
    const char *ceiling = NULL;
    const struct action_option options[] = {{"--ceiling", true, &ceiling}, {0}};
    struct action_syntax syntax = {options, 1, 1};
    if (!actions_parse(invocation, &syntax, &error) ||
        !gate_find_ceilings(&gate, &(struct strings){.items = &ceiling, .count = ceiling != NULL},
                            &error))
        return message_error(&error);
    if (token_read(&token, arena, syntax.words.items[0], &gate.rules.keys, &fault, &error)) {
        if (!token.once || !token_is_spent(&token, arena)) {
            json_t *claim = token_json(&token);
            json_object_set_new(claim, "grants", json_from_text(token.grants));
            return message_output(json_line(arena, claim));
        }
        error_set(&error, "the token is %s: it was good for one run", fault = "reused");
    }
    message_error(&error);
    return result_exit_code(&(struct result){.status = fault ? STATUS_DENIED : STATUS_ERROR});
}

int command_token(const struct invocation *invocation)
{
    static const struct action actions[] = {
        {"keygen", keygen}, {"issue", issue}, {"verify", verify}, {0}};
    return actions_run(invocation, actions, usage);
}
