/* Judges and admits one use of a live sandbox. It passes two gates: the one that the sandbox was
 * started under, and the caller's own. Each has its own bounds, rules and approver. */
#include "backends/base/fd.h"
#include "cli/gate/records.h"
#include "cli/gate/started.h"
#include "cli/report/message.h"

#include <stdlib.h>
#include <sys/param.h>

static bool fetch_started(struct gate *gate, const struct live_entry *entry, const char *request,
                          struct error *error)
{
    struct started *started = arena_alloc(gate->arena, sizeof *started);
    auto_fd connection = live_request(entry, request, error);
    auto_json description = connection < 0 ? NULL : live_await_answer(entry, connection, -1, error);
    if (!description || !started_read(started, gate->arena, description, error))
        return false;
    gate->started = started;
    return true;
}

static bool names_bound(const struct options *options)
{
    const char *const inherited[] = {getenv("BX_CEILING"), getenv("BX_TOKEN")};
    for_each_in (value, inherited)
        if (*value && **value)
            return true;
    return options->token || options->ceilings.count > 0;
}

bool gate_open_use(struct gate *gate, const struct live_entry *entry, const struct options *options,
                   const char *request, struct result *result)
{
    const enum audit_mode audit = gate->rules.audit;
    gate->subject = SUBJECT_USE;
    gate->sandbox = entry->name;
    gate->sandbox_id = json_text_at(entry->record, "id");
    /* The files of the caller's bounds are checked against what the sandbox can write. */
    if (!request && names_bound(options))
        request = GATE_PATHS_REQUEST;
    if (request && !fetch_started(gate, entry, request, &result->error))
        return false;
    const bool loaded = gate_load_bounds(gate, options, result);
    /* The sandbox alone decides about the log, unless the caller is bound. */
    gate->rules.audit = loaded && !gate_is_bounded(gate) ? audit : MAX(audit, gate->rules.audit);
    if (!loaded || !gate_require_token(gate, result))
        return false;
    const bool has_paths = request && text_equal(request, GATE_PATHS_REQUEST);
    return has_paths || !gate_has_foreign_bound(gate) ||
           fetch_started(gate, entry, GATE_PATHS_REQUEST, &result->error);
}

/* The tool rules of the sandbox's profile stand where a run's own would. */
static void hand_to_started(const struct gate *gate)
{
    struct gate *started = &gate->started->gate;
    started->subject = SUBJECT_USE;
    started->argv = gate->argv;
    started->shell_argv = gate->shell_argv;
    started->request.settings = gate->request.settings;
    started->request.accesses = gate->request.accesses;
    for (enum key_id key = 0; key < KEY_COUNT; key++)
        if (keys[key].scope == SCOPE_TOOLS)
            started->request.settings.of[key] = gate->started->sandbox.settings.of[key];
}

static bool judge_by(struct gate *gate, int level, bool widened, struct result *result)
{
    gate->level = level;
    return gate_judge_bounds(gate, &widened, result) && gate_judge_level(gate, widened, result);
}

/* The monitor ends the sandbox with its token, but a command may come first. */
static bool check_expiry(struct gate *gate, struct result *result)
{
    const struct gate *started = &gate->started->gate;
    return !started->has_token || token_is_current(&started->token, gate->arena, &result->error) ||
           gate_deny(gate, result, "token", "expired");
}

bool gate_judge_use(struct gate *gate, int level, struct result *result)
{
    struct gate *started = &gate->started->gate;
    bool widened = false;
    hand_to_started(gate);
    const bool passed =
        check_expiry(gate, result) && judge_by(started, level, false, result) &&
        (!gate_is_bounded(gate) || (gate_judge_foreign(gate, &level, &widened, result) &&
                                    judge_by(gate, level, widened, result)));
    result->level = gate->level = MAX(MAX(gate->level, started->level), gate->started->level);
    return passed;
}

const char *gate_bound_naming_programs(const struct gate *gate)
{
    const struct gate *const both[] = {&gate->started->gate, gate};
    for_each_in (each, both) {
        if ((*each)->has_token)
            return "token";
        for_each (ceiling, &(*each)->ceilings)
            if (ceiling->settings.of[KEY_TOOLS_ALLOW].count > 0)
                return "ceiling";
    }
    return NULL;
}

/* The question shows all that the command will have, and not only what it adds. */
static struct resolved_policy whole_request(const struct gate *gate)
{
    struct resolved_policy whole = gate->started->sandbox;
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        struct setting *setting = &whole.settings.of[key];
        /* Without room to spare, a vector moves before it grows. */
        setting->capacity = 0;
        if (!keys[key].list && gate->request.settings.of[key].count > 0)
            *setting = (struct setting){0};
        for_each (value, &gate->request.settings.of[key])
            vector_push(gate->arena, setting, *value);
    }
    whole.accesses.capacity = 0;
    for_each (host_access, &gate->request.accesses)
        vector_push(gate->arena, &whole.accesses, *host_access);
    if (gate->request.plan.result_file)
        vector_push(gate->arena, &whole.accesses,
                    {gate->request.plan.result_file, ACCESS_WRITE, KEY_COUNT});
    return whole;
}

static bool ask(struct gate *gate, const struct gate_rules *rules, struct strings concerns,
                struct result *result)
{
    if (concerns.count == 0)
        return true;
    struct gate shown = *gate;
    shown.rules.approver = rules->approver;
    shown.rules.approval_ms = rules->approval_ms;
    shown.concerns = concerns;
    shown.argv = gate_judged_argv(gate);
    shown.request = whole_request(gate);
    const bool approved = gate_ask(&shown, result);
    gate->log_has_failed = shown.log_has_failed;
    return approved;
}

/* An approver is a program on the host, which no flag may choose for a sandbox that has bounds. */
static bool check_approver(struct gate *gate, struct result *result)
{
    if (gate->concerns.count == 0 || !gate->rules.approver || !gate->flag_sets_rules ||
        !gate_is_bounded(&gate->started->gate) || gate_has_same_approver(gate))
        return true;
    error_set(&result->error, "--ceiling names another approver than the sandbox %s has",
              gate->sandbox);
    error_advise(&result->error, "name that ceiling in BX_CEILING");
    return gate_deny(gate, result, "ceiling", keys[KEY_APPROVER].name);
}

/* One approver is asked once. Afterwards the gate has the concerns of both, for the log. */
static bool ask_approvers(struct gate *gate, struct result *result)
{
    const struct gate *started = &gate->started->gate;
    const struct strings own = gate->concerns;
    if (!check_approver(gate, result))
        return false;
    for_each (concern, &started->concerns)
        if (!strings_contain(&gate->concerns, *concern))
            gate_raise_concern(gate, *concern);
    if (gate_has_same_approver(gate))
        return ask(gate, &started->rules, gate->concerns, result);
    return ask(gate, &started->rules, started->concerns, result) &&
           ask(gate, &gate->rules, own, result);
}

/* A token for one run has been spent on the start, and is good for one command there. */
static bool spend_on_command(struct gate *gate, struct result *result)
{
    struct token token = gate->started->gate.token;
    if (!gate->argv || !token.once)
        return true;
    token.id = text_format(gate->arena, "%s-exec", token.id);
    return gate_spend(gate, &token, result);
}

bool gate_admit_use(struct gate *gate, struct result *result)
{
    if (!gate->started)
        return true;
    if (!ask_approvers(gate, result) || !check_expiry(gate, result) ||
        !spend_on_command(gate, result))
        return false;
    return !gate->has_token || gate_has_same_token(gate) ||
           (gate_spend(gate, &gate->token, result) &&
            record_token(gate, "used", &gate->token, &result->error));
}

void gate_record_refused_use(struct gate *gate, const struct result *result)
{
    struct error error;
    if (gate->sandbox_id && (result->status == STATUS_DENIED || !gate->knows_bounds) &&
        !record_refusal(gate, result, &error))
        message_error(&error);
}

bool gate_pass_use(const struct live_entry *entry, const struct sandbox_use *use,
                   struct result *result)
{
    struct arena *arena = entry->arena;
    const struct options options = {.token = use->token, .ceilings = use->ceilings};
    struct gate gate = {.arena = arena, .id = text_unique_id(arena), .subcommand = use->subcommand};
    *result = (struct result){.status = STATUS_ERROR, .level = -1};
    gate_import(&gate, json_object_get(entry->record, "gate"));
    /* What the sandbox was started under has nothing to say about reading it. */
    if (gate_open_use(&gate, entry, &options, NULL, result) &&
        (!gate.started || (gate_judge_use(&gate, -1, result) && gate_admit_use(&gate, result))))
        return true;
    gate_record_refused_use(&gate, result);
    return false;
}
