/* Decides whether a command may run. In order: the ceilings and the token, the tool rules, the
 * level, and approval. Every check depends only on the request, the files that it names, and the
 * clock. */
#pragma once

#include "cli/config/options.h"
#include "cli/gate/boundary.h"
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

struct gate {
    struct arena *arena;
    const char *id;
    const char *const *argv; /* NULL for a token that names only its tool */
    struct boundary request;
    struct {
        VECTOR_OF(struct boundary);
    } ceilings; /* the machine's first */
    struct gate_rules rules;
    bool flags_only_tighten; /* whoever set the environment has put a token there */
    bool knows_bounds, has_policy, has_token;
    struct token token;
    struct boundary granted; /* by the token */

    int level;
    struct strings concerns; /* why a person is to be asked */
    bool approved;
};

/* Each of these sets the result's status to denied or to error when it fails. */

/* ceiling.c: finds the ceilings, and takes the rules from them. */
bool gate_find_ceilings(struct gate *gate, const struct strings *named, struct error *error);
/* request.c: from the options to the policy, narrowed as far as the ceilings narrow it. */
bool gate_settle(struct gate *gate, const struct options *options, bool issuing,
                 struct result *result);
/* gate.c: judges the command and the grants, and sets `level` and `concerns`. Tells the job what
 * was judged. */
bool gate_judge(struct gate *gate, struct job *job, struct result *result);
/* Asks if there is cause to, and spends a token that is good for one run. */
bool gate_admit(struct gate *gate, struct result *result);
/* For a file that bx itself would write on the request's behalf. */
bool gate_permits_writing(const struct gate *gate, const char *real);

/* ceiling.c: narrows what the request has left at its defaults. */
bool gate_narrow(struct gate *gate, struct result *result);
/* Returns false. */
bool gate_deny(struct gate *gate, struct result *result, const char *kind, const char *what);

/* approval.c: false, with the reason in `error`, is no. */
bool approval_ask(const struct gate *gate, struct error *error);
