/* The error value: what failed and why, and what the user can do about it.
 *
 * A function that can fail returns bool and takes a `struct error *` last. The macros here all
 * evaluate to false, so that `return fail(...)` reads as one step. */
#pragma once

#include <stdbool.h>

enum { EXIT_BX_ERROR = 125 };

struct error {
    char message[1536];
    char remedy[768];
    int number; /* the errno behind it, or 0 */
};

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Each sets a new error. fail_errno appends errno's text. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
/* fail_within puts context in front of an existing error, and fail_advising gives it a remedy. */
#define fail_within(...) (error_prefix(__VA_ARGS__), false)
#define fail_advising(...) (error_advise(__VA_ARGS__), false)
