/* The subcommands. Each returns bx's exit status. */
#pragma once

#include "backends/base/text.h"

struct invocation {
    struct arena *arena;
    char **arguments; /* the arguments after the subcommand's name */
    char **argv;      /* the whole command line */
};

struct subcommand {
    const char *name;
    int (*run)(const struct invocation *invocation);
    const char *summary;           /* NULL keeps it out of the help */
    const char *actions, *options; /* for completion, with spaces between them; or NULL */
};

/* The table of subcommands, which ends with a NULL name. */
extern const struct subcommand subcommands[];

int command_run(const struct invocation *invocation);
int command_start(const struct invocation *invocation);
int command_exec(const struct invocation *invocation);
int command_cp(const struct invocation *invocation);
int command_logs(const struct invocation *invocation);
int command_ls(const struct invocation *invocation);
int command_stop(const struct invocation *invocation);
int command_snapshot(const struct invocation *invocation);
int command_shell(const struct invocation *invocation);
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
