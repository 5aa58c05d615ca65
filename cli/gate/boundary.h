/* A policy with its paths resolved, so that it can be compared with another. */
#pragma once

#include "backends/jail/view/view.h"
#include "cli/config/settings.h"

enum access { ACCESS_READ, ACCESS_WRITE, ACCESS_CONNECT };

/* Something of the host's that a policy gives, with all that is below it. */
struct reach {
    const char *path; /* real, if it exists */
    enum access access;
    enum key_id key; /* KEY_COUNT for what no key grants */
};

struct boundary {
    const char *name; /* for messages */
    struct settings settings;
    struct policy policy;
    struct view view; /* of what can be resolved */
    struct {
        VECTOR_OF(struct reach);
    } reaches;
    struct {
        VECTOR_OF(struct view_pin);
    } files; /* the certificates and the secrets, as the gate has resolved them */
};

/* Fills in the rest from `settings`. A path that passes through a link in the project reaches
 * nothing. */
bool boundary_resolve(struct boundary *boundary, struct error *error);

/* Fails if a path that `boundary` has resolved leads to another file now. */
bool boundary_still_holds(const struct boundary *boundary, struct error *error);

/* excess.c: what `request` has under this key that `bound` has not, or NULL. */
const char *boundary_excess(const struct boundary *request, const struct boundary *bound,
                            enum key_id key);
/* An item of `bound` that `request` does without. */
const char *boundary_omission(const struct boundary *request, const struct boundary *bound,
                              enum key_id key);
/* What grants no more, but could put another program in the place of one that `bound` names. */
const char *boundary_substitution(const struct boundary *request, const struct boundary *bound,
                                  enum key_id key);
/* What `bound` keeps read-only within a writable place, and `request` does not. */
const char *boundary_thaw(const struct boundary *request, const struct boundary *bound);
bool boundary_gives(const struct boundary *bound, const struct reach *wanted);
/* Whether one of `patterns` passes all that `pattern` does. */
bool variable_is_covered(const struct strings *patterns, const char *pattern);
