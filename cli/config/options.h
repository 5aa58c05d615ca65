/* The options of `bx run`, which `bx profile show` takes too. */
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
    } given; /* those that set keys */
    const char *profile, *from, *shell_text, *result_file, *token;
    struct strings ceilings;
    bool json, timings, quiet, help;
    struct strings operands; /* what follows the options */
};

/* Reads up to the first word that is no option. It reads on past a mistake and fails at the end, so
 * that the caller still learns whether the error is wanted as JSON. Everything is copied. */
bool options_parse(struct options *options, struct arena *arena, char **argv, struct error *error);
/* The defaults, then the profile, then the flags. */
bool options_settle(const struct options *options, struct settings *settings, struct error *error);
/* On top of settings that are there: `profile` unless that is NULL, then the flags. */
bool options_apply(const struct options *options, const char *profile, struct settings *settings,
                   struct error *error);
/* The operands, or what -c stands for. */
bool options_command(const struct options *options, const char *const **argv, struct error *error);
/* One line of help for each flag. */
const char *options_help(struct arena *arena);
