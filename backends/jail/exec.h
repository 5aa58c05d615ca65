/* The last steps before a command runs, which the jail and a guest share. */
#pragma once

#include "backends/result.h"

bool exec_enter_directory(const char *directory, struct error *error);
/* Sets the outcome's status and error for an exec that failed with the errno `number`. */
void exec_explain(const char *program, const char *cwd, const char *search_path, int number,
                  struct result *outcome);
