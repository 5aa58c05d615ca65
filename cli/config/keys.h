/* The one table of profile keys and flags. Profiles, options, help and completion all read it. */
#pragma once

#include "backends/base/text.h"

#include <stdint.h>

enum key_id {
    KEY_VERSION,
    KEY_EXTENDS,
    KEY_TRUST,
    KEY_BACKEND,
    KEY_SNAPSHOT,
    KEY_SESSION,
    KEY_IMAGE,
    KEY_READ_ONLY_ROOT,
    KEY_NO_NEW_PRIVILEGES,
    KEY_CAP_DROP,
    KEY_USER,
    KEY_SECCOMP,
    KEY_SECCOMP_ALLOW,
    KEY_SECCOMP_DENY,
    KEY_APPARMOR,
    KEY_WORKSPACE,
    KEY_MODE,
    KEY_SIZE,
    KEY_RO,
    KEY_RW,
    KEY_TMPFS,
    KEY_CACHE,
    KEY_SOCKET,
    KEY_HIDE,
    KEY_TOOLCHAINS,
    KEY_PACKAGE_CACHES,
    KEY_CHDIR,
    KEY_KEEP,
    KEY_COPY_IN,
    KEY_COPY_OUT,
    KEY_ENV_PASS,
    KEY_ENV_SET,
    KEY_NETWORK,
    KEY_ALLOWLIST,
    KEY_ADD_HOST,
    KEY_PUBLISH,
    KEY_CA_FILE,
    KEY_MEMORY,
    KEY_CPU,
    KEY_PIDS,
    KEY_TIMEOUT,
    KEY_REQUIRE_HARD,
    KEY_OUTPUT,
    KEY_TOOLS_ALLOW,
    KEY_TOOLS_ASK,
    KEY_TOOLS_DENY,
    KEY_TOOLS_HELPERS,
    /* From here to KEY_AUDIT, those that a ceiling keeps to itself. */
    KEY_APPROVE_FROM,
    KEY_APPROVER,
    KEY_APPROVAL_TIMEOUT,
    KEY_MAX_LEVEL,
    KEY_REQUIRE_TOKEN,
    KEY_KEYS,
    KEY_WIDENING,
    KEY_AUDIT,
    KEY_SECRET,
    KEY_SECRET_SOURCE,
    KEY_COUNT,
};

enum value_type {
    /* Words and numbers, in which "#" or ";" can only start a comment. */
    TYPE_CHOICE,
    TYPE_BOOLEAN,
    TYPE_FIXED, /* one of the five pieces: only the default is accepted */
    TYPE_SIZE,
    TYPE_DURATION,
    TYPE_CORES,
    TYPE_COUNT,
    TYPE_USER,
    TYPE_SYSCALL,
    /* Free text. */
    TYPE_TEXT,
    TYPE_MOUNT,
    TYPE_TMPFS,
    TYPE_CACHE,
    TYPE_COPY_OUT,
    TYPE_PATTERN,
    TYPE_VARIABLE,
    TYPE_RULE,
    TYPE_HOST,
    TYPE_ADDED_HOST,
    TYPE_PORTS,
    /* Those of keys whose names have a part of the user's own. */
    TYPE_ASSIGNMENT,
    TYPE_SECRET,
    TYPE_SECRET_SOURCE,
};

struct key {
    const char *name; /* section.key */
    enum value_type type;
    const char *fallback; /* the default, as a profile would spell it */
    bool list;
    /* With spaces between them: the choices, or the words that a quantity or a text may also be.
     * A choice's place in the list is its number. */
    const char *words;
    uint64_t least, most;
};

extern const struct key keys[KEY_COUNT];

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
    const char *help;
};

extern const struct flag flags[];
extern const size_t flag_count;

/* Finds section.key in any letter case, or fails with the nearest spelling. */
bool key_find(struct arena *arena, const char *name, enum key_id *id, struct error *error);
/* Finds a flag by its long name, or fails with the nearest spelling. */
const struct flag *flag_find(struct arena *arena, const char *name, struct error *error);
const struct flag *flag_find_letter(char letter);
/* The flag that this word of a command line is, if its value is the next word; or NULL. */
const struct flag *flag_awaiting_value(const char *word);
