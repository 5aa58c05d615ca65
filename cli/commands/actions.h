/* Subcommands that have actions of their own, as in `bx vm status`. */
#pragma once

#include "cli/commands/commands.h"
#include "cli/config/options.h"

struct action {
    const char *name;
    int (*run)(const struct invocation *invocation); /* with the arguments after the action */
};

/* Runs the action that the first argument names, or prints `usage` when asked for help. The table
 * ends with a NULL name. */
int actions_run(const struct invocation *invocation, const struct action *actions,
                const char *usage);

/* Sets `error` to say that `word` is not one of `names`, and to suggest the nearest. */
void actions_refuse(const char *word, const struct strings *names, struct error *error);

/* An option of an action. `*value` is set to its argument, or to its name if it takes none. */
struct action_option {
    const char *name;
    bool takes_value;
    const char **value;
    struct strings *all; /* collects each value, if it may be repeated; or NULL */
};

/* Reads options anywhere before "--", and collects between `fewest` and `most` other words. What
 * follows "--" goes to `rest`, or with the other words if that is NULL. The table ends with a NULL
 * name. */
struct action_syntax {
    const struct action_option *options;
    size_t fewest, most;
    struct strings words, *rest;
};
bool actions_parse(const struct invocation *invocation, struct action_syntax *syntax,
                   struct error *error);
/* Whether --help or -h is among the arguments before "--". */
bool actions_want_help(const struct invocation *invocation);
/* Reads the options of `bx run` into `options`, and the subcommand's `own` from among them. Returns
 * the arguments without its own, or NULL on an error. */
char **actions_parse_options(const struct invocation *invocation, const struct action_option *own,
                             struct options *options, struct error *error);
