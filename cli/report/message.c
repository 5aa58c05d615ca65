/* Prints errors, notes, and the summary of a finished run. */
#include "cli/report/message.h"

#include "backends/base/fd.h"

#include <inttypes.h>
#include <unistd.h>

enum { MOST_PRINTED = 3 };

static void print_error(const struct error *error, const char *before_remedy)
{
    auto_arena arena = {0};
    const char *line =
        text_format(&arena, "bx: %s%s%s\n", text_printable(&arena, error->message),
                    *error->remedy ? before_remedy : "", text_printable(&arena, error->remedy));
    /* If standard error is broken there is nowhere left to say so. */
    fd_write_all(STDERR_FILENO, line, strlen(line));
}

int message_error(const struct error *error)
{
    print_error(error, "\n    ");
    return EXIT_BX_ERROR;
}

int message_refusal(const struct result *result)
{
    message_error(&result->error);
    return result_exit_code(result);
}

void message_note(const char *text)
{
    struct error line;
    error_set(&line, "%s", text);
    print_error(&line, "");
}

int message_output(const char *text)
{
    struct error error;
    if (fd_write_all(STDOUT_FILENO, text, strlen(text)))
        return 0;
    error_set_errno(&error, "cannot write to standard output");
    return message_error(&error);
}

/* Prints `line` with the option that would allow what was refused, if there is one. */
static void print_denial(struct error *line, const struct denial *denial)
{
    if (denial->hint)
        error_advise(line, "allow it with %s", denial->hint);
    print_error(line, "; ");
}

/* The command cannot tell a refused connection from any other network failure, so bx names it. */
static bool report_network(const struct result *result)
{
    struct error line;
    int count = 0;
    for_each (denial, &result->denials) {
        if (!text_equal(denial->kind, "network") || count++ >= MOST_PRINTED)
            continue;
        error_set(&line, "refused %s: %s", denial->what, denial->reason ? denial->reason : "");
        print_denial(&line, denial);
    }
    for_each (traffic, &result->traffic) {
        if (!traffic->failure || count++ >= MOST_PRINTED)
            continue;
        error_set(&line, "cannot reach %s: %s", traffic->host, traffic->failure);
        print_error(&line, "");
    }
    return count > 0;
}

/* A limit that the command reached is always reported. A refused connection or system call is
 * reported only if the command then failed. */
static void report_denials(const struct result *result)
{
    struct error line;
    bool explained = result_has_message(result);
    for_each (denial, &result->denials) {
        /* In a live sandbox, the process that was killed need not be the command's first. */
        if (!explained && text_equal(denial->kind, "limit") &&
            text_equal(denial->what, limit_name(LIMIT_MEMORY))) {
            struct error limit;
            result_explain_limit(result, LIMIT_MEMORY, &limit);
            error_set(&line, "a process of the sandbox was %s", limit.message);
            error_advise(&line, "%s", limit.remedy);
            print_error(&line, "; ");
            explained = true;
        }
        for (int limit = LIMIT_PIDS; limit <= LIMIT_DISK; limit++) {
            if (text_equal(denial->kind, "limit") && text_equal(denial->what, limit_name(limit))) {
                result_explain_limit(result, limit, &line);
                print_error(&line, "; ");
                explained = true;
            }
        }
    }
    explained |= result_exit_code(result) != 0 && report_network(result);
    for_each (denial, &result->denials) {
        if (explained || denial->routine || result_exit_code(result) == 0)
            continue;
        error_set(&line, "refused the system call %s", denial->what);
        print_denial(&line, denial);
        explained = true;
    }
}

void message_result(const struct result *result, bool mention_changes)
{
    if (result->status == STATUS_ERROR)
        message_error(&result->error);
    else if (result_has_message(result))
        print_error(&result->error, "; ");
    if (result->trap) {
        struct error line;
        error_set(&line, "the module trapped: %s", result->trap);
        print_error(&line, "");
    }
    report_denials(result);
    for_each (notice, &result->notices) {
        struct error line;
        error_set(&line, "%s", notice->what);
        error_advise(&line, "%s", notice->hint ? notice->hint : "");
        if (text_in_list(notice->kind, NOTICE_NEW_SHELL " " NOTICE_HOST_CHANGE, ' ') ||
            (mention_changes && text_equal(notice->kind, NOTICE_LIFETIME)))
            print_error(&line, "; ");
    }
    if (mention_changes && result->discarded_changes > 0) {
        struct error line;
        bool one = result->discarded_changes == 1;
        error_set(&line, "discarded %" PRIu64 " %s to the project", result->discarded_changes,
                  one ? "change" : "changes");
        error_advise(&line, "--keep or --write keeps %s", one ? "it" : "them");
        print_error(&line, "; ");
    }
}

void message_timings(const struct result *result)
{
    auto_arena arena = {0};
    struct builder line = {.arena = &arena};
    int64_t total = 0;
    for_each_in (lap, result->laps) {
        if (lap->name)
            builder_format(&line, "%s %.2f, ", lap->name, (double)lap->us / 1000);
        total += lap->us;
    }
    message_note(text_format(&arena, "%sin all %.2f ms%s", builder_text(&line),
                             (double)total / 1000, result->warm ? ", warm" : ""));
}
