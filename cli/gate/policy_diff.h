/* Compares a request with a bound: a ceiling, a token, or the other profile of `bx profile diff`.
 * Each function that returns text describes one difference for a message, or returns NULL. */
#pragma once

#include "cli/gate/resolved_policy.h"

/* policy_diff.c */
/* What `request` has under this key that `bound` does not give, by the key's `wider` column. */
const char *policy_diff(const struct resolved_policy *request, const struct resolved_policy *bound,
                        enum key_id key);
/* An item of `bound`'s list that `request` has dropped. */
const char *policy_diff_omitted(const struct resolved_policy *request,
                                const struct resolved_policy *bound, enum key_id key);
/* A path that `request` can write, and that `bound` keeps read-only inside a writable grant. */
const char *policy_diff_writable(const struct resolved_policy *request,
                                 const struct resolved_policy *bound);
/* Whether one of `patterns` matches every variable that `pattern` matches. */
bool variable_is_covered(const struct strings *patterns, const char *pattern);

/* substitution.c */
/* A value that grants no more, but could replace a program that `bound` names with another. */
const char *policy_diff_substitutes(const struct resolved_policy *request,
                                    const struct resolved_policy *bound, enum key_id key);
