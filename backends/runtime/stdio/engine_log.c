/* The log is an output stream that is only captured. */
#include "backends/runtime/stdio/engine_log.h"

#include "backends/base/fd.h"

#include <fcntl.h>

enum { LOG_SIZE = 1024, MOST_READS = 16 };

void engine_log_init(struct engine_log *log, struct arena *arena)
{
    *log =
        (struct engine_log){.output = {.arena = arena, .pipe = -1, .writer.fd = -1}, .inner = -1};
}

bool engine_log_open(struct engine_log *log, struct error *error)
{
    capture_open(&log->output.capture, log->output.arena, LOG_SIZE);
    return output_open_pipe(&log->output, &log->inner, error);
}

void engine_log_redirect(struct engine_log *log, int source)
{
    if (!log->output.capture.bytes)
        capture_open(&log->output.capture, log->output.arena, LOG_SIZE);
    fd_close(&log->output.pipe);
    log->output.pipe = fcntl(source, F_DUPFD_CLOEXEC, 3);
}

const char *engine_log_text(struct engine_log *log)
{
    for (int reads = 0; reads < MOST_READS && log->output.pipe >= 0; reads++)
        output_relay(&log->output, (const struct pollfd[]){{.revents = POLLIN}, {0}});
    struct captured text = capture_finish(&log->output.capture);
    return text.bytes ? text_trim(log->output.arena, text.bytes, text.length) : "";
}

void engine_log_close(struct engine_log *log)
{
    fd_close(&log->inner);
    fd_close(&log->output.pipe);
}
