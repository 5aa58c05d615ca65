/* Asks a running sandbox for its changes. It saves them, and answers with the name of a run. */
#pragma once

#include "cli/store/changes/kept.h"
#include "cli/store/live/registry.h"

/* The requests. Each is answered with {"run": NAME, "left_out": [...]}. */
#define LIVE_SAVE "save"     /* saves what has changed by its times */
#define LIVE_REVIEW "review" /* compares every file first */
#define LIVE_SEAL "seal"     /* makes a run to apply, if there are changes */
#define LIVE_SNAPSHOT "snapshot"

/* Opens and locks the run, and loads nothing. `left_out` may be NULL. */
bool live_open_changes(const struct live_entry *entry, const char *request, struct kept *kept,
                       struct strings *left_out, struct error *error);
/* Has it save now, and waits a moment for that. A save keeps the host's side of each new change,
 * which is gone once the host has saved the file again. */
void live_await_save(const struct live_entry *entry);

/* What one command changes in a live sandbox. That includes what other commands change while it
 * runs. Start with all zero. */
struct command_changes {
    struct kept before;
    bool known; /* the two lists are filled in */
    struct changes sum, own;
    struct strings left_out;
    struct error failure; /* why they are not known, unless the sandbox keeps no changes */
};

/* Call this before the command is sent, and command_changes_end once it has ended. */
void command_changes_begin(struct command_changes *changes, const struct live_entry *entry);
void command_changes_end(struct command_changes *changes, const struct live_entry *entry);
