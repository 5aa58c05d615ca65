/* --copy-in and --copy-out. */
#pragma once

#include "backends/api/sandbox_fs.h"

/* Fills the workspace. `input` is what "-" stands for. */
bool transfer_in(const struct sandbox_fs *fs, const char *source, int input, struct error *error);

/* Checks a destination before the run. Returns its real path, or NULL. */
const char *transfer_destination(const struct plan *plan, const char *named, struct error *error);
/* `left_out` gets a line for each guarded file that was not copied. */
bool transfer_out(const struct sandbox_fs *fs, const char *path, const char *destination,
                  struct strings *left_out, struct error *error);
