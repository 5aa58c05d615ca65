/* The first exchange with the supervisor. */
#include "backends/base/fd.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/guest/guest.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LARGEST_JOB = 64 << 20 };

void guest_init(struct guest *guest)
{
    *guest = (struct guest){.channel = -1, .terminal = -1, .input = -1, .cgroup = -1, .gate = -1};
    channel_no_handles(guest->handles);
}

static bool take_streams(struct guest *guest, const struct message *order, struct error *error)
{
    guest->start = *order;
    for (unsigned stream = 0; stream < 3; stream++)
        guest->kinds[stream] = (enum stream_kind)(order->count >> (CHAR_BIT * stream) & UCHAR_MAX);
    if (order->input_offset >= 0 &&
        (lseek(guest->handles[0], order->input_offset, SEEK_SET) < 0 ||
         (guest->input = fcntl(guest->handles[0], F_DUPFD_CLOEXEC, 3)) < 0))
        return fail_errno(error, "the guest cannot seek in its input");
    guest->terminal = guest->job.settings.has_terminal ? fcntl(0, F_DUPFD_CLOEXEC, 3) : -1;
    return true;
}

bool guest_take_order(struct guest *guest, int channel, struct message *order, struct arena *arena,
                      struct error *error)
{
    int *file = &guest->handles[HANDLE_GUEST_JOB];
    size_t size = 0;
    if (channel_receive(channel, order, guest->handles) <= 0)
        return fail(error, "the guest's init has lost its supervisor");
    if (order->handles & 1U << HANDLE_GUEST_JOB) {
        const char *bytes =
            lseek(*file, 0, SEEK_SET) < 0 ? NULL : fd_read_all(arena, *file, LARGEST_JOB, &size);
        if (!guest_job_parse(&guest->job, bytes, size, arena, error))
            return false;
    }
    /* A run's job is still to be passed to the process that stands by. */
    if (!guest->late)
        fd_close(file);
    return order->type != ORDER_PROCEED || take_streams(guest, order, error);
}

bool guest_call_supervisor(struct guest *guest, struct arena *arena, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GUEST_SOCKET};
    struct message order;
    guest_init(guest);
    guest->channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (guest->channel < 0 ||
        connect(guest->channel, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "the guest's init cannot reach its supervisor");
    if (!guest_take_order(guest, guest->channel, &order, arena, error))
        return false;
    guest->late = order.type == ORDER_PARK;
    return !guest->late || (guest_park(guest, arena, error) &&
                            guest_take_order(guest, guest->channel, &order, arena, error));
}
