/* The flags of `bx run`. The option parser, the help and completion all read this table. */
#pragma once

#include "cli/config/keys.h"

enum flag_action {
    FLAG_KEY, /* gives `key` the argument, or `value` if there is none */
    FLAG_ENV,
    FLAG_SET,
    FLAG_PROFILE,
    FLAG_TOKEN,
    FLAG_CEILING,
    FLAG_FROM,
    FLAG_SHELL,
    FLAG_JSON,
    FLAG_RESULT,
    FLAG_TIMINGS,
    FLAG_QUIET,
    FLAG_HELP,
};

struct flag {
    const char *name;
    char letter;
    const char *argument; /* its name in the help; NULL if the flag takes none */
    enum flag_action action;
    enum key_id key;
    const char *value;
    const char *help; /* NULL to list the words of the key instead */
};

extern const struct flag flags[];
extern const size_t flag_count;

/* Finds a flag by its long name, or returns NULL. */
const struct flag *flag_find(const char *name);
const struct flag *flag_find_letter(char letter);
/* Returns the flag in this word of a command line if the next word is its value, or NULL. */
const struct flag *flag_awaiting_value(const char *word);
const char *flag_help(struct arena *arena, const struct flag *flag);
