/* The server's tools. A tool turns a call's arguments into the end of a bx command line, and that
 * command's output into a reply. It can pass bx no option that widens the sandbox. */
#pragma once

#include "cli/gate/resolved_policy.h"
#include "cli/mcp/child.h"
#include "cli/mcp/session.h"

/* The kernel's limit on one argument, MAX_ARG_STRLEN, and ours on the images of one reply. */
enum { LONGEST_ARGUMENT = 128 << 10, LARGEST_IMAGES = 2 << 20 };

/* The work for one call: one command, or a few in turn. */
struct job {
    struct arena *arena;
    const struct tool *tool;
    const json_t *arguments;
    const struct policy *policy;
    bool has_default_timeout; /* which does not apply to a detached command */
    const char *key;          /* random, and the same for all the server's calls */

    const char *queue; /* calls with the same one run in turn; NULL for a call that need not wait */
    const char *subcommand; /* with --live */
    struct strings words;   /* what follows the server's options, or the sandbox's name */
    struct child child;
    int step; /* how many of its commands have ended */
    struct reply reply;
};

struct tool {
    const char *name;
    json_t *(*describe)(const struct resolved_policy *request);
    /* Checks the arguments, and sets up the first command. */
    bool (*begin)(struct job *job, struct error *error);
    /* Is called when a command has ended. Completes the reply and returns true, or sets up another
     * command. */
    bool (*finish)(struct job *job);
};

extern const struct tool run_tool, live_run_tool, logs_tool, read_file_tool, write_file_tool,
    python_tool;

/* tool.c */
json_t *tools_describe(bool live, const struct resolved_policy *request);
const struct tool *tool_find(bool live, const char *name);

/* Parts of descriptions. */
json_t *schema_of(const char *type, const char *description);
/* An object with these properties, of which `required` lists some. An input may have no others. */
json_t *schema_of_input(json_t *properties, const char *required);
json_t *schema_of_output(json_t *properties, const char *required);
/* The fields of a command's result that a model needs most, and those about its changes. */
json_t *schema_of_result(void);
json_t *properties_of_changes(void);
json_t *tool_annotations(bool read_only, bool destructive, bool idempotent, bool open_world);
/* Those of a tool that runs any code that the model chooses. */
json_t *tool_command_annotations(const struct resolved_policy *request, bool read_only);

/* Fails unless the arguments are an object, and each is among `names`. */
bool job_check_names(const struct job *job, const char *names, struct error *error);
/* Copies a string that can be a command's argument. */
bool job_read_word(const struct job *job, const json_t *value, const char *name, const char **word,
                   struct error *error);
/* Adds --timeout if the call has a `timeout`. */
bool job_add_timeout(struct job *job, struct error *error);
/* Starts a new command line, whose output is a JSON result, or its first `limit` bytes. */
void job_expect_result(struct job *job);
void job_expect_bytes(struct job *job, size_t limit);
/* Adds words, up to a NULL. */
void job_add(struct job *job, ...) __attribute__((sentinel));
/* The command's result, or NULL. A timeout's hint is in the tool's terms, and not in those of bx.
 */
json_t *job_result(const struct job *job);
/* Makes the command's result the reply. Returns true. */
bool job_reply_with_result(struct job *job);
/* Makes what a failed command said the reply. Returns true. */
bool job_reply_with_complaint(struct job *job);
