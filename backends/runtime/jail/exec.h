/* The last steps before a command runs, which the jail and a guest share. */
#pragma once

#include "backends/api/result.h"

bool exec_enter_directory(const char *directory, struct error *error);
/* Sets the outcome's status and error for an exec that failed with the errno `number`. */
void exec_explain(const char *program, const char *cwd, const char *search_path, int number,
                  struct result *outcome);
/* How many bytes of PATH can be passed over, since the program is in none of those directories of
 * `root`. A guest pays a hundred times as much to find that out. */
int exec_skip_in_path(int root, const char *program, const char *const *environment);
