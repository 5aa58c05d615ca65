/* Reads and writes git's configuration syntax. Running git would cost more than a whole start. */
#pragma once

#include "backends/base/text.h"

enum { GIT_CONFIG_LIMIT = 1 << 20, GIT_INCLUDE_DEPTH = 10 };

struct git_entry {
    const char *section, *name; /* in lower case */
    const char *subsection;     /* or NULL */
    const char *value;          /* NULL for a bare name */
};

struct git_entries {
    VECTOR_OF(struct git_entry);
};

/* Never fails: lines that git would reject are left out. */
struct git_entries git_config_parse(struct arena *arena, const char *text);
const char *git_config_format(struct arena *arena, const struct git_entries *entries);
/* Whether the entry is `key`, given as "section.name", in any subsection. */
bool git_entry_is(const struct git_entry *entry, const char *key);
/* The file that an include entry of `config_path` names, or NULL for any other entry. */
const char *git_include_path(struct arena *arena, const struct git_entry *entry,
                             const char *config_path);

/* `text` with the user and password taken out of every URL. */
const char *git_strip_urls(struct arena *arena, const char *text);
/* Takes out tokens, passwords and credential helpers. Returns whether there were any. */
bool git_strip_credentials(struct arena *arena, struct git_entries *entries);
