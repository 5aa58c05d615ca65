/* The columns of the key table. Its rows are in key_table.h.
 *
 * Profiles, flags, help, completion, the policy and the gate all read that one table. In every
 * column that the gate reads, zero is the most restricted value, so a row that leaves a column out
 * grants nothing by it.
 *
 * A "request" is the settings that a caller asks for. A "bound" is a ceiling or a token, which
 * states the most that a request may have. */
#pragma once

#include "backends/api/policy.h"

enum key_id {
#define KEY(id, ...) id,
#include "cli/config/key_table.h"
#undef KEY
    KEY_COUNT,
};

/* How a value is written. value.c has a parser for each type. */
enum value_type {
    TYPE_CHOICE, /* one of the row's words */
    TYPE_BOOLEAN,
    TYPE_FIXED, /* one of the five hardening measures: only the default is accepted */
    TYPE_SIZE,
    TYPE_DURATION,
    TYPE_CORES,
    TYPE_COUNT,
    TYPE_USER, /* UID[:GID] */
    TYPE_SYSCALL,
    TYPE_TEXT,
    TYPE_HOST_PATH,     /* a path of the host; a token stores the real path */
    TYPE_MOUNT,         /* SRC[:DST] */
    TYPE_TMPFS,         /* PATH[:SIZE] */
    TYPE_CACHE,         /* NAME:PATH */
    TYPE_COPY_IN,       /* a path of the host, or "-" */
    TYPE_COPY_OUT,      /* PATH:DEST */
    TYPE_PATTERN,       /* a pattern for files in the workspace */
    TYPE_VARIABLE,      /* the name of a variable, or a pattern for names */
    TYPE_ASSIGNMENT,    /* NAME=VALUE */
    TYPE_RULE,          /* a tool rule */
    TYPE_PROGRAM,       /* a tool rule without arguments */
    TYPE_HOST,          /* HOST[:PORT] */
    TYPE_ADDED_HOST,    /* NAME:ADDRESS */
    TYPE_PORTS,         /* [HOSTPORT:]PORT */
    TYPE_SECRET,        /* NAME@HOST[:PORT] */
    TYPE_SECRET_SOURCE, /* NAME=SOURCE */
};

/* Where a key's value goes in struct policy. A row fills this in with FIELD() or GRANT(). */
struct key_field {
    enum field_type {
        FIELD_NONE, /* resolve.c or network.c has code for the key, or only the gate reads it */
        FIELD_BOOL,
        FIELD_ENUM, /* its constants are in the order of the row's words */
        FIELD_NUMBER,
        FIELD_TEXT, /* NULL for "none" */
        FIELD_TEXTS,
        FIELD_GRANT, /* each item is added to policy.grants */
    } type;
    size_t offset;
    enum grant_kind grant;
};

/* What a key configures. */
enum key_scope {
    /* The sandbox. The request's value is compared with each bound's, stored in tokens, shown to
     * whoever approves the run, and logged. */
    SCOPE_SANDBOX,
    /* Which commands may run. A command must pass each bound's rules as well as the request's, so
     * the rules are not compared for a run. They are stored in tokens, and logged. */
    SCOPE_TOOLS,
    /* The gate itself, which combines the values of the ceilings. No token stores them. */
    SCOPE_GATE,
};

/* Who may set a key while a ceiling or a token is in force. */
enum key_setter {
    /* Only a ceiling, or the issuer of the token. */
    SET_BY_CEILING,
    /* The request too, within its bounds. Nobody can approve a wider value. */
    SET_BY_REQUEST_WITHIN_BOUNDS,
    /* The same, but a person can approve a wider value if the ceiling has gate.widening = ask. */
    SET_BY_REQUEST,
};

/* When a request's value is wider than a bound's. cli/gate/policy_diff.c makes the comparisons. */
enum key_comparison {
    WIDER_IF_DIFFERENT,
    WIDER_NEVER,

    /* For a single value. A choice counts as its place among the row's words, and false as 0. */
    WIDER_IF_HIGHER,
    WIDER_IF_LOWER,
    WIDER_IF_LIMIT_RAISED, /* higher, with "none" as the highest */
    WIDER_IF_PIN_CHANGED,  /* different, unless the bound has the default, which allows any */
    WIDER_IF_OWN_VALUE,    /* neither the default nor the bound's value */
    WIDER_BY_NETWORK_MODE, /* none, then allowlist, then host */

    /* For a list. */
    WIDER_IF_ITEM_ADDED,
    WIDER_IF_ITEM_DROPPED,
    WIDER_IF_TOKEN_ITEM_DROPPED, /* only a token's items must stay; a ceiling's need not */
    WIDER_BY_CACHE_NAMES,
    WIDER_BY_HIDE_PATTERNS, /* a pattern is dropped, or an exception is added */
    WIDER_BY_VARIABLES,     /* no pattern of the bound covers a name or a pattern */
    WIDER_BY_HOSTS,         /* no rule of the bound covers a host and port */
    WIDER_BY_ADDED_HOSTS,
    WIDER_BY_HOST_PORTS,
    WIDER_BY_ALLOW_RULES, /* no rule of the bound covers a rule; no rules at all allow any tool */
    WIDER_BY_HELPERS,
    WIDER_BY_SECRET_HOSTS,
    WIDER_BY_SECRET_SOURCES,

    /* For either: the key gives access to a real path of the host that the bound does not give. */
    WIDER_BY_PATHS,
};

/* What a ceiling does to a key that the request has left at its default. See cli/gate/narrow.c. */
enum key_narrowing {
    /* The ceiling's value replaces a default that is wider. A list that the request may set is left
     * alone, since a ceiling grants nothing itself. */
    NARROW_IF_WIDER,
    NARROW_ALWAYS, /* the ceiling's value replaces the default */
    NARROW_NEVER,
    NARROW_BY_ADDING, /* the ceiling's items join the request's */
    NARROW_WORKSPACE,
    NARROW_HIDE_PATTERNS,
    NARROW_VARIABLES,
    NARROW_SECRET_SOURCES,
};

/* What another value could change about a command, even if it grants no more. An approved token
 * cannot be used with a changed key, unless that key changes only permissions. */
enum key_effect {
    /* Which program a name stands for. A token, or a ceiling with `allow` rules, names programs, so
     * it accepts no value but its own. */
    CHANGES_PROGRAMS,
    CHANGES_MOUNTS,      /* the same, but only for a mount where programs are kept */
    CHANGES_VARIABLES,   /* the same, but only for PATH and LD_* */
    CHANGES_BEHAVIOUR,   /* what the command finds, or where its output goes */
    CHANGES_PERMISSIONS, /* only what the command is allowed to do, or nothing */
};

struct key {
    const char *name; /* section.key; NAME stands for a part that the user chooses */
    enum value_type type;
    const char *fallback; /* the default, as `bx profile show` spells it; or NULL */
    bool list;
    /* The choices, or the words that a quantity or a text may also be, separated by spaces. */
    const char *words;
    void (*add_words)(struct arena *arena, struct strings *words); /* further choices; or NULL */
    uint64_t least, most;                                          /* the range of a quantity */
    struct key_field field;

    /* The columns that the gate reads. */
    enum key_scope scope;
    enum key_setter set_by;
    enum key_comparison wider;
    enum key_narrowing narrow;
    enum key_effect changes;
    bool only_live; /* a run ignores it, so it is compared only for a live sandbox or a token */
};

extern const struct key keys[KEY_COUNT];

/* Finds section.key in any letter case, or fails and suggests the nearest spelling. */
bool key_find(struct arena *arena, const char *name, enum key_id *id, struct error *error);
/* All the words of a key, in the order that gives a choice its number. */
struct strings key_words(struct arena *arena, const struct key *key);
/* Whether the user chooses a part of the key's name, as in env.NAME. */
bool key_is_template(const struct key *key);
