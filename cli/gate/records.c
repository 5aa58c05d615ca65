/* Builds the audit records of a run from the gate's state. */
#include "cli/gate/records.h"

#include "backends/base/fd.h"
#include "cli/gate/started.h"
#include "cli/report/audit.h"
#include "cli/report/message.h"
#include "cli/report/otlp.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* The log gets only a variable's name, and not the text of a secret's command, since either could
 * hold a secret. */
static const char *logged_text(struct arena *arena, enum key_id key, const struct value *value)
{
    if (keys[key].type == TYPE_SECRET_SOURCE && text_after(value->second, "command:"))
        return text_format(arena, "%s=command:", value->first);
    return keys[key].type == TYPE_ASSIGNMENT ? value->first : value->text;
}

static json_t *policy_of(const struct gate *gate)
{
    json_t *policy = json_object();
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        const struct setting *setting = &gate->request.settings.of[key];
        if (setting->count == 0 || keys[key].type == TYPE_FIXED || keys[key].scope == SCOPE_GATE)
            continue;
        json_t *list = keys[key].list ? json_array() : NULL;
        for_each (value, setting)
            if (list)
                json_array_append_new(list, json_from_text(logged_text(gate->arena, key, value)));
        json_object_set_new_nocheck(policy, keys[key].name,
                                    list ? list : json_from_text(setting->items[0].text));
    }
    return policy;
}

static json_t *identity_of(const struct gate *gate)
{
    return json_pack(
        "{ss ss* so* so* so so}", "id", gate->id, "subcommand", gate->subcommand, "sandbox",
        gate->sandbox ? json_from_text(gate->sandbox) : NULL, "sandbox_id",
        gate->sandbox_id ? json_from_text(gate->sandbox_id) : NULL, "session",
        json_from_text(gate->has_policy ? gate->request.policy.session : getenv("BX_SESSION")),
        "command", gate->argv ? json_from_texts(gate->argv) : json_null());
}

/* For a use of a live sandbox, those that it was started under come first. */
static json_t *ceilings_of(const struct gate *gate)
{
    struct strings names = {0};
    if (gate->started)
        for_each (ceiling, &gate->started->gate.ceilings)
            vector_push(gate->arena, &names, ceiling->name);
    const struct strings started = names;
    for_each (ceiling, &gate->ceilings)
        if (!strings_contain(&started, ceiling->name))
            vector_push(gate->arena, &names, ceiling->name);
    return json_from_texts(names.items);
}

static const char *token_of(const struct gate *gate)
{
    return gate->has_token ? gate->token.id : gate->started ? gate->started->gate.token.id : NULL;
}

json_t *json_of_request(const struct gate *gate)
{
    static const char *const accesses[] = {"read", "write", "connect"};
    char cwd[PATH_MAX];
    json_t *request = identity_of(gate);
    json_t *paths = json_array();
    for_each (host_access, &gate->request.accesses)
        json_array_append_new(paths, json_pack("{so ss}", "path", json_from_text(host_access->path),
                                               "access", accesses[host_access->access]));
    json_object_update_new(
        request,
        json_pack("{so so so so so so ss? ss?}", "cwd", json_from_text(getcwd(cwd, sizeof cwd)),
                  "level", json_from_level(gate->level), "concerns",
                  json_from_texts(gate->concerns.items), "paths", paths, "ceilings",
                  ceilings_of(gate), "policy", gate->has_policy ? policy_of(gate) : json_null(),
                  "token", token_of(gate), "traceparent", otlp_trace_parent()));
    return request;
}

static bool record(struct gate *gate, const char *event, json_t *fields, struct error *error)
{
    struct error failure;
    bool required = gate->rules.audit == AUDIT_REQUIRED;
    auto_fd store = -1;
    auto_fd log = audit_lock(gate->arena, &store, &failure);
    if (log < 0)
        json_decref(fields);
    if (log >= 0 && audit_write(log, event, fields, required, &failure))
        return true;
    if (required) {
        *error = failure;
        return fail_within(error, "audit.mode is required");
    }
    gate->log_has_failed = true;
    error_prefix(&failure, "this run is not logged");
    message_error(&failure);
    return true;
}

static bool is_off(const struct gate *gate)
{
    return gate->rules.audit == AUDIT_OFF || gate->log_has_failed;
}

static json_t *with_outcome(json_t *fields, const struct result *result)
{
    json_object_update_new(fields, json_outcome(result));
    return fields;
}

bool record_start(struct gate *gate, struct error *error)
{
    return is_off(gate) || record(gate, "start", json_of_request(gate), error);
}

bool record_exec(struct gate *gate, const struct command *command, struct error *error)
{
    if (is_off(gate))
        return true;
    json_t *fields = json_of_request(gate);
    json_t *variables = json_array();
    for_each (assignment, &command->environment)
        json_array_append_new(variables, json_from_text(text_copy(gate->arena, *assignment,
                                                                  strcspn(*assignment, "="))));
    json_object_update_new(fields, json_pack("{so sb sb}", "variables", variables, "persist",
                                             command->in_shell, "detach", command->detached));
    return record(gate, "start", fields, error);
}

bool record_end(struct gate *gate, const struct result *result, struct error *error)
{
    return is_off(gate) || record(gate, "end", with_outcome(identity_of(gate), result), error);
}

void record_unattended(const struct gate *started, const char *subcommand, const char *id,
                       const char *const *argv, const struct result *result)
{
    auto_arena arena = {0};
    struct error error;
    struct gate gate = *started;
    gate.id = id;
    gate.sandbox_id = started->id;
    gate.subcommand = subcommand;
    gate.argv = argv;
    auto_fd store = -1;
    auto_fd log = gate.rules.audit == AUDIT_OFF ? -1 : audit_lock(&arena, &store, &error);
    if (log >= 0 && audit_awaits_end(log, id))
        audit_write(log, "end", with_outcome(identity_of(&gate), result),
                    gate.rules.audit == AUDIT_REQUIRED, &error);
}

bool record_refusal(struct gate *gate, const struct result *result, struct error *error)
{
    return is_off(gate) ||
           record(gate, "refusal", with_outcome(json_of_request(gate), result), error);
}

bool record_approval(struct gate *gate, const char *refusal, struct error *error)
{
    if (is_off(gate))
        return true;
    json_t *fields = identity_of(gate);
    json_object_update_new(fields, json_pack("{sb ss so so}", "approved", !refusal, "by",
                                             gate->rules.approver ? "approver" : "terminal",
                                             "concerns", json_from_texts(gate->concerns.items),
                                             "error", json_from_text(refusal)));
    return record(gate, "approval", fields, error);
}

bool record_token(struct gate *gate, const char *action, const struct token *token,
                  struct error *error)
{
    if (is_off(gate))
        return true;
    json_t *fields = identity_of(gate);
    json_object_update_new(fields, json_pack("{ss so}", "action", action, "token",
                                             token ? token_json(token) : json_null()));
    return record(gate, "token", fields, error);
}
