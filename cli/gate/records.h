/* Writes the gate's records to the audit log. Each function returns false only if the log is
 * required and cannot be written; otherwise a failure is a warning. No record holds the value of a
 * secret or of a variable. */
#pragma once

#include "backends/api/sandbox.h"
#include "cli/gate/gate.h"
#include "cli/report/json.h"

/* The command, the level, the concerns and the effective policy. */
json_t *json_of_request(const struct gate *gate);

bool record_start(struct gate *gate, struct error *error);
/* The start of a command in a live sandbox, whose own record has the policy. */
bool record_exec(struct gate *gate, const struct command *command, struct error *error);
bool record_end(struct gate *gate, const struct result *result, struct error *error);
/* In the monitor, whose gate is `started`: the end of a command, unless its client has logged it.
 */
void record_unattended(const struct gate *started, const char *subcommand, const char *id,
                       const char *const *argv, const struct result *result);
bool record_refusal(struct gate *gate, const struct result *result, struct error *error);
/* `refusal` is NULL if the run was approved. */
bool record_approval(struct gate *gate, const char *refusal, struct error *error);
/* `token` is NULL for an action on a key. */
bool record_token(struct gate *gate, const char *action, const struct token *token,
                  struct error *error);
