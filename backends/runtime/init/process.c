/* Packs a process for an ORDER_EXEC, and unpacks it. */
#include "backends/runtime/init/process.h"

#include "backends/base/fd.h"
#include "backends/base/pack.h"
#include "backends/base/units.h"

#include <errno.h>

static struct pack pack_of(struct process *process, struct strings *cwd)
{
    return (struct pack){.header = &process->settings,
                         .header_size = sizeof process->settings,
                         .blob = process->filter.code,
                         .blob_size = process->filter.length * sizeof *process->filter.code,
                         .lists = {cwd, &process->argv, &process->environment}};
}

void process_inherit(struct process *process, const sigset_t *caller_mask)
{
    process->settings.blocked = *caller_mask;
    process->settings.umask = umask(0);
    umask(process->settings.umask);
}

void process_inherit_ignored(struct process *process)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&process->settings.ignored, number);
    }
}

bool process_send(struct process *process, int channel, struct message *order, int *handles,
                  struct arena *arena, struct error *error)
{
    struct pack pack = pack_of(process, &(struct strings){&process->cwd, 1, 1});
    struct packed packed = pack_write(&pack, arena);
    auto_fd file = handles[HANDLE_DATA] = packed.file;
    order->type = ORDER_EXEC;
    order->count = packed.size;
    return (file >= 0 && (channel_send_handles(channel, order, handles) || errno == EPIPE ||
                          errno == ECONNRESET)) ||
           fail_errno(error, "cannot send the command to the sandbox");
}

bool process_parse(struct process *process, const char *bytes, size_t size, struct arena *arena,
                   struct error *error)
{
    struct strings cwd = {0};
    *process = (struct process){0};
    struct pack pack = pack_of(process, &cwd);
    if (!pack_parse(&pack, bytes, size, arena) || cwd.count != 1 || process->argv.count == 0)
        return fail(error, "the command did not arrive whole in the sandbox");
    process->cwd = cwd.items[0];
    process->filter = (struct filter){pack.blob, pack.blob_size / sizeof *process->filter.code};
    return true;
}

bool process_read(struct process *process, const struct message *order, const int *handles,
                  struct arena *arena, struct error *error)
{
    struct packed packed = {handles[HANDLE_DATA], order->count};
    return process_parse(process, pack_read(packed, arena), packed.size, arena, error);
}

struct message process_finished(int status, const struct rusage *used)
{
    return (struct message){.type = REPORT_FINISHED,
                            .number = status,
                            .input_offset = -1,
                            .cpu_us = (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND +
                                      used->ru_utime.tv_usec + used->ru_stime.tv_usec,
                            .peak_bytes = (uint64_t)used->ru_maxrss * KIB};
}
