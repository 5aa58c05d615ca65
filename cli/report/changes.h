/* Reports kept runs, and what a run has kept or copied, as JSON and as messages. */
#pragma once

#include "cli/report/json.h"
#include "cli/store/checkpoint/client.h"
#include "cli/store/workspace_io.h"

enum { CHANGES_SCHEMA = 1 };

/* A kept run: where and when it ran, its command, and how many changes it made. */
json_t *json_of_kept(const struct kept *kept);
/* The same, with its changes to these paths and whether each conflicts. */
json_t *json_of_review(const struct kept *kept, const struct strings *paths);
/* Adds `changes`, `step_changes` and `left_out` to a result. */
void json_add_workspace_io(json_t *result, const struct workspace_io *io);
/* The same for a command in a live sandbox. */
void json_add_command_changes(json_t *result, const struct command_changes *changes);
/* Returns a line for each file that was not kept or not copied. */
struct strings left_out_lines(const struct workspace_io *io);
void message_left_out(const struct strings *lines, const char *how_to_list);
/* Prints the result's notices about keeping changes. */
void message_keep_notices(const struct result *result, bool quiet);
void message_workspace_io(const struct workspace_io *io, const struct result *result, bool quiet);
