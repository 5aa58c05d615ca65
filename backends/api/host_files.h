/* Finds the host's files that bx itself reads or writes for a run. Each function that returns text
 * returns a real path, or NULL on failure. */
#pragma once

#include "backends/api/plan.h"

/* The source and the destination of a copy. No link in the project may lead to them. With
 * `only_judged_paths`, each must also be the file that plan_add_judged_path has recorded. */
const char *plan_resolve_input(const struct plan *plan, const char *named, struct error *error);
const char *plan_resolve_destination(const struct plan *plan, const char *named,
                                     struct error *error);
/* Like plan_resolve_destination, but it also refuses bx's own files. */
const char *plan_resolve_output(const struct plan *plan, const char *named, struct error *error);
/* Records that `named` leads to `real`, and which file is there now. */
void plan_add_judged_path(struct plan *plan, const char *named, const char *real);

/* A file that the user names for bx to read, such as a module or a certificate. A link in the
 * project is followed only to what the project or a grant holds, and otherwise fails with EXDEV. */
const char *plan_resolve_named(const struct plan *plan, const char *path, struct error *error);
/* Opens such a file of any type, or one of the caller's descriptors, before there is a policy. */
int plan_open_named(struct arena *arena, const char *path, struct error *error);
