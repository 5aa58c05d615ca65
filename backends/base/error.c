/* Formatting of error values. */
#include "backends/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Sets the message to "HEAD: tail". If that is too long the head is truncated, since the tail gives
 * the cause. */
static void __attribute__((format(printf, 3, 0)))
compose(struct error *error, const char *tail, const char *format, va_list arguments)
{
    char head[sizeof error->message];
    char joined[sizeof error->message];
    vsnprintf(head, sizeof head, format, arguments);
    int tail_length = (int)strnlen(tail, sizeof joined - 256);
    int room = (int)sizeof joined - 8 - tail_length;
    if (snprintf(joined, sizeof joined, "%.*s%s%s%.*s", room, head,
                 (int)strlen(head) > room ? "..." : "", *tail ? ": " : "", tail_length, tail) >= 0)
        memcpy(error->message, joined, strlen(joined) + 1);
}

void error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, "", format, arguments);
    va_end(arguments);
    error->remedy[0] = '\0';
    error->number = 0;
}

void error_set_errno(struct error *error, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(number), format, arguments);
    va_end(arguments);
    error->remedy[0] = '\0';
    error->number = number;
}

void error_prefix(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->message, format, arguments);
    va_end(arguments);
}

void error_advise(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->remedy, sizeof error->remedy, format, arguments);
    va_end(arguments);
}
