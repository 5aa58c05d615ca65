/* What the supervisor's files share. Private to this directory. */
#pragma once

#include "backends/runtime/jail/jail.h"

/* init.c: process 1 of the jail. */
_Noreturn void init_main(const struct jail *jail, int channel);

/* exec.c: makes `current` safe to close. */
void execution_init(struct execution *execution, struct arena *arena);
/* Restores the terminal, and puts the captured output in the result. */
void execution_close(struct execution *execution, struct result *result);

/* reports.c */
/* Sends an order to the init that the command runs under, or to the jail's if that must obey it. */
void jail_order(const struct jail *jail, enum message_type order, int signal_number);
/* Each takes one message. They return false if the jail has failed. */
bool reports_receive_from_init(struct jail *jail, struct result *result);
bool reports_receive_from_guest(struct jail *jail, struct result *result);
/* Sets the result's error from a REPORT_FAILED. */
void reports_take_error(const struct message *failure, struct result *result);
bool reports_fail_malformed(struct error *error);

/* signals.c: the command has been stopped by `signal_number`. */
void signals_command_stopped(struct jail *jail, int signal_number);

/* not_found.c: adds a remedy to the error of a command that the sandbox does not have. */
void advise_on_missing_command(const struct plan *plan, const char *program, struct error *error);

/* changes.c: counts what has changed in a workspace that is about to be thrown away. `layer` is the
 * overlay's upper directory, or with `whole` the copy of the workspace. */
uint64_t changes_count(const struct plan *plan, int layer, bool whole);
