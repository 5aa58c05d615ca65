#include "cli/commands/outcome.h"

#include "backends/base/fd.h"
#include "cli/report/changes.h"
#include "cli/report/json.h"
#include "cli/report/message.h"

#include <signal.h>
#include <unistd.h>

/* A shell abandons its loop only if the command died of the interrupt, not if it exited with 130.
 */
static void pass_on_interrupt(const struct result *result)
{
    if (result->status == STATUS_SIGNALED && result->interrupt != INTERRUPT_NOBODY)
        kill(result->interrupt == INTERRUPT_GROUP ? 0 : getpid(), SIGINT);
}

int outcome_report(const struct options *options, const struct result *result,
                   const struct workspace_io *io, json_t *object, int file)
{
    int status = result_exit_code(result);
    if (object && options->timings)
        json_object_set_new(object, "timings", json_timings(result));
    const char *json = object ? json_line(options->arena, object) : "";
    if (file >= 0 && !fd_write_all(file, json, strlen(json))) {
        struct error error;
        error_set_errno(&error, "cannot write the result to %s", options->result_file);
        status = message_error(&error);
    }
    if (!options->json) {
        message_result(result, !options->quiet && isatty(STDERR_FILENO));
        message_workspace_io(io, result, options->quiet);
        if (options->timings)
            message_timings(result);
    } else if (message_output(json) != 0) {
        status = EXIT_BX_ERROR;
    }
    pass_on_interrupt(result);
    return status;
}
