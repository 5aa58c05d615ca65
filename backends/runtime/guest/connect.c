/* The first exchange with the supervisor. */
#include "backends/base/fd.h"
#include "backends/runtime/engine.h"
#include "backends/runtime/guest/guest.h"

#include <sys/socket.h>
#include <sys/un.h>

struct guest guest_new(struct arena *arena)
{
    return (struct guest){.arena = arena,
                          .channel = -1,
                          .init_id = GUEST_INIT_ID,
                          .cgroup = -1,
                          .terminal = -1,
                          .input_file = -1,
                          .link = -1};
}

bool guest_await_config(struct guest *guest, enum message_type type, struct error *error)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (!channel_await(guest->channel, type, &order, handles))
        return fail(error, "the guest's init has lost its supervisor");
    guest->config_bytes =
        pack_read((struct packed){handles[HANDLE_DATA], order.count}, guest->arena);
    guest->config_size = order.count;
    channel_close_handles(handles);
    return guest_config_parse(&guest->config, guest->config_bytes, guest->config_size, guest->arena,
                              error);
}

bool guest_connect(struct guest *guest, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = GUEST_SOCKET};
    guest->channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (guest->channel < 0 ||
        connect(guest->channel, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "the guest's init cannot reach its supervisor");
    return guest_await_config(guest, ORDER_CONFIGURE, error);
}
