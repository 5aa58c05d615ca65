/* The subcommands. Each returns bx's exit status. */
#pragma once

#include "backends/base/text.h"

struct invocation {
    struct arena *arena;
    char **arguments; /* those after the subcommand's name */
    char **argv;      /* all of them */
};

struct subcommand {
    const char *name;
    int (*run)(const struct invocation *invocation);
    const char *summary;           /* NULL keeps it out of the help */
    const char *actions, *options; /* for completion, with spaces between them; or NULL */
};

/* Ends with a NULL name. */
extern const struct subcommand subcommands[];

int command_run(const struct invocation *invocation);
int command_changes(const struct invocation *invocation);
int command_diff(const struct invocation *invocation);
int command_apply(const struct invocation *invocation);
int command_discard(const struct invocation *invocation);
int command_image(const struct invocation *invocation);
int command_profile(const struct invocation *invocation);
int command_token(const struct invocation *invocation);
int command_log(const struct invocation *invocation);
int command_pool(const struct invocation *invocation);
int command_mcp(const struct invocation *invocation);
int command_vm(const struct invocation *invocation);
int command_doctor(const struct invocation *invocation);
int command_complete(const struct invocation *invocation);

#define PROFILE_ACTIONS "list show check diff"

static inline bool asks_for_help(const char *word)
{
    return word && text_in_list(word, "--help -h help", ' ');
}
