/* The options of `bx run`, which some other subcommands take too. */
#pragma once

#include "cli/config/flags.h"
#include "cli/config/settings.h"

struct given_flag {
    const struct flag *flag;
    const char *argument;
};

struct options {
    struct arena *arena;
    struct {
        VECTOR_OF(struct given_flag);
    } given; /* the flags that set keys, in order */
    const char *profile, *from, *shell_text, *result_file, *token;
    struct strings ceilings;
    bool json, timings, quiet, help;
    struct strings operands; /* the words after the options */
};

/* Reads up to the first word that is not an option, and copies what it keeps. After a mistake it
 * reads on and fails at the end, so that the caller still learns whether the error is wanted as
 * JSON. */
bool options_parse(struct options *options, struct arena *arena, char **argv, struct error *error);
/* The same for another subcommand than `bx run`, to which a mistake's hint then refers. */
struct option_scope {
    const char *subcommand;
    struct strings own; /* the names of its other options, without "--" */
};
bool options_parse_in(const struct option_scope *scope, struct options *options,
                      struct arena *arena, char **argv, struct error *error);
/* Fills `settings` from the defaults, then the profile, then the flags. */
bool options_load(const struct options *options, struct settings *settings, struct error *error);
/* Applies `profile`, unless it is NULL, and then the flags to existing settings. */
bool options_apply(const struct options *options, const char *profile, struct settings *settings,
                   struct error *error);
/* Finds the command to run: the operands, or /bin/sh with the text of -c. */
bool options_command(const struct options *options, const char *const **argv, struct error *error);
/* One line of help for each flag. */
const char *options_help(struct arena *arena);
