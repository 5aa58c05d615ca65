/* Decides whether a command may run. In order: the ceilings and the token, the tool rules, the
 * level, and approval. Every check depends only on the request, the files that it names, and the
 * clock. */
#pragma once

#include "cli/config/options.h"
#include "cli/gate/policy_diff.h"
#include "cli/gate/token.h"

/* The settings of [gate] and [audit] that are in force. */
struct gate_rules {
    int approve_from, max_level; /* the former is NEVER_ASK or a level */
    const char *approver;        /* NULL for the terminal */
    uint64_t approval_ms;
    bool require_token;
    struct strings keys;
    enum audit_mode { AUDIT_OFF, AUDIT_ON, AUDIT_REQUIRED } audit;
};

enum { NEVER_ASK = 4 };

/* What a gate's request stands for. */
enum gate_subject {
    SUBJECT_RUN,     /* a run, or a token for runs */
    SUBJECT_START,   /* a live sandbox that is to start */
    SUBJECT_USE,     /* only what a command or a copy adds to a live sandbox */
    SUBJECT_SANDBOX, /* a live sandbox that was started under other bounds */
};

struct started;

struct gate {
    struct arena *arena;
    const char *id;
    enum gate_subject subject;
    const char *const *argv;        /* NULL where there is no command, or only a token's tool */
    const char *const *shell_argv;  /* for the lasting shell: `argv` as shell text; or NULL */
    struct started *started;        /* see started.h; or NULL */
    const char *sandbox;            /* the name of a live sandbox, or NULL */
    const char *sandbox_id;         /* its id, for all but its own start; or NULL */
    const char *subcommand;         /* for a live sandbox: "start", "exec" and so on; or NULL */
    bool issuing;                   /* the request is for a token, and nothing will run */
    struct resolved_policy request; /* its plan is the one that the sandbox gets */
    bool lists_paths; /* the request's `accesses` are listed, for a comparison or an approval */
    struct {
        VECTOR_OF(struct resolved_policy);
    } ceilings; /* the machine's first */
    struct gate_rules rules;
    bool flags_only_tighten; /* whoever set the environment has put a token there */
    bool flag_sets_rules;    /* the first ceiling is a --ceiling, and the rules are from there */
    bool expects_token;      /* one has been given, whether or not it has been read yet */
    bool token_is_withheld;  /* it came from a file that the ceilings keep from the caller */
    bool knows_bounds, has_policy, has_token;
    struct token token;
    struct resolved_policy granted; /* by the token */

    const char *module; /* the real path of a module that the command names by path, or NULL */
    int level;
    struct strings concerns; /* why a person is to be asked */
    bool approved;
    bool log_has_failed; /* the caller has been warned, and no further record is tried */
};

/* Each of these sets the result's status to denied or to error when it fails. */

/* ceiling.c: finds the ceilings, and takes the rules from them. */
bool gate_find_ceilings(struct gate *gate, const struct strings *named, struct error *error);
/* request.c: finds the ceilings, and reads the token. */
bool gate_load_bounds(struct gate *gate, const struct options *options, struct result *result);
/* Fails if the rules require a token, and none was given. */
bool gate_require_token(struct gate *gate, struct result *result);
/* From the options to the policy, narrowed as far as the ceilings narrow it. */
bool gate_load_policy(struct gate *gate, const struct options *options, struct result *result);
/* The same for a caller that only wants to know the policy, and needs no token for that. */
bool gate_preview_policy(struct gate *gate, const struct options *options, struct result *result);
/* Under a ceiling or a token, lists the paths of a request that will not be judged, so that a
 * refusal can be logged with them. It replaces the request's plan with one that cannot be run. */
bool gate_describe_request(struct gate *gate, struct error *error);
/* Whether there is a ceiling or a token. */
bool gate_is_bounded(const struct gate *gate);
/* gate.c: resolves the request's plan, which the caller has begun, and judges it and the command.
 * Sets `level` and `concerns`, and adds to the plan what the ceilings and the token impose. */
bool gate_judge(struct gate *gate, struct result *result);
/* The last part of that: the token's command and level, and whether a person is to be asked.
 * `widened` is from gate_judge_bounds. */
bool gate_judge_level(struct gate *gate, bool widened, struct result *result);
/* Asks for approval if there are concerns, and spends a token that is good for one run. */
bool gate_admit(struct gate *gate, struct result *result);
/* Its two steps. */
bool gate_ask(struct gate *gate, struct result *result);
bool gate_spend(struct gate *gate, const struct token *token, struct result *result);
/* 3 for a write to the home directory or to one above it, and otherwise 0. */
int gate_level_of_writing(const struct plan *plan, const char *real);
/* Records a reason to ask a person before the run. */
void gate_raise_concern(struct gate *gate, const char *concern);
/* Makes the request hide what `bound` hides, unless a wider list of hidden files is to be approved.
 */
void gate_impose(struct gate *gate, const struct resolved_policy *bound, bool unhides);

/* bounds.c */
/* Sets `*widened` if the request exceeds a ceiling that lets a person approve that. */
bool gate_judge_bounds(struct gate *gate, bool *widened, struct result *result);
/* The command as tool rules and tokens see it, or NULL. */
const char *const *gate_judged_argv(const struct gate *gate);
/* Whether the token covers this command at this level. */
bool gate_judge_token(struct gate *gate, struct result *result);

/* files.c: what bx itself reads and writes on the request's behalf. */
bool gate_permits_writing(const struct gate *gate, const char *real);
/* Whether the ceilings and the token that are known so far let a run read it. Without any, no. */
bool gate_permits_reading(const struct gate *gate, const char *real);
/* Takes out of an error about `settings` whatever could come from a file that the caller may not
 * read. Returns false. */
bool gate_withhold(const struct gate *gate, const struct settings *settings, struct error *error);
/* The same for any later error: it is replaced if such a file gave the request any value. */
bool gate_withhold_outcome(const struct gate *gate, struct result *result);
/* A profile may set variables, so one that is hidden from the command is refused. */
bool gate_check_profiles(struct gate *gate, struct result *result);
/* Whether the ceilings let a run read the file that `given` names, if it names one. */
bool gate_may_read_token(const struct gate *gate, const char *given);
/* Whether a message may quote what the request has under this key. */
bool gate_may_quote(const struct gate *gate, enum key_id key);
/* Finds the command's module, if it has one, before it is judged. */
bool gate_find_module(struct gate *gate, struct error *error);
/* Describes the reading of that module if a ceiling does not allow it, or returns NULL. A token
 * names its command itself. */
const char *gate_module_diff(const struct gate *gate, const struct resolved_policy *ceiling);
/* Once the request has passed, gives the certificates and the secrets their real paths. */
bool gate_resolve_files(struct gate *gate, struct error *error);

/* ceiling.c: the values of [gate] and [audit] in one set of settings. */
struct gate_rules gate_rules_of(const struct settings *settings);
/* narrow.c: narrows what the request has left at its defaults. */
bool gate_narrow(struct gate *gate, struct result *result);
/* Settings that say nothing about resource_limits.ttl get their timeout for it. Otherwise a bound's
 * timeout would not hold for a process that is left running in a live sandbox. */
void gate_limit_lifetime(struct settings *settings);
/* Returns false. */
bool gate_deny(struct gate *gate, struct result *result, const char *kind, const char *what);

/* approval.c: false, with the reason in `error`, is no. */
bool approval_ask(const struct gate *gate, struct error *error);
