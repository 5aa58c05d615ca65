/* Makes the streams for one command, joins them to the tunnel, and passes the order on to init. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The pipes are the command's, so that it can open them again as /dev/stdout and its like. */
static bool open_pipe(struct machine *machine, const struct message *order, uint32_t stream,
                      int *handles)
{
    const struct guest_settings *settings = &machine->guest.config.settings;
    int ends[2];
    if (stream == 2 && (order->number & EXEC_ONE_OUTPUT))
        return (handles[2] = fcntl(handles[1], F_DUPFD_CLOEXEC, 3)) >= 0;
    if (pipe2(ends, O_CLOEXEC) < 0 || fchown(ends[0], settings->uid, settings->gid) < 0)
        return false;
    handles[stream] = ends[stream > 0];
    if (stream > 0) {
        tunnel_add(&machine->tunnel, stream, TUNNEL_PLAIN, ends[0], -1);
        return true;
    }
    /* SIGIO tells of every read. */
    tunnel_add(&machine->tunnel, stream, TUNNEL_AWAITS_READ, -1, ends[1]);
    return fcntl(ends[1], F_SETOWN, getpid()) == 0 &&
           fcntl(ends[1], F_SETFL, O_NONBLOCK | O_ASYNC) == 0;
}

static bool send_order(struct machine *machine, const struct message *order, int *handles,
                       struct error *error)
{
    if (order_uses_terminal(order) &&
        !machine_open_terminal(machine, order, &handles[HANDLE_TERMINAL], error))
        return false;
    for (uint32_t stream = 0; stream < 3; stream++)
        if (order->streams[stream] == STREAM_PIPE && !open_pipe(machine, order, stream, handles))
            return fail_errno(error, "the guest cannot make a pipe");
    /* An init that has gone has sent the reason itself. */
    return (handles[HANDLE_DATA] >= 0 &&
            (channel_send_handles(machine->channel, order, handles) || errno == EPIPE)) ||
           fail_errno(error, "the guest cannot start the command");
}

bool machine_exec(struct machine *machine, const struct message *order, struct builder process,
                  struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    handles[HANDLE_DATA] = pack_from_bytes(process.data, process.length).file;
    bool sent = send_order(machine, order, handles, error);
    channel_close_handles(handles);
    return sent;
}
