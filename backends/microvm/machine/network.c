/* The guest's network is its loopback, with the same endpoints as the jail's. The bridge repeats in
 * the jail each connection to one of them, each DNS query, and each connection that was refused. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"
#include "backends/runtime/network/relay/netns.h"

enum { LARGEST_DATAGRAM = 1500 };

static bool add_socket(struct machine *machine, int fd, enum guest_socket_role role,
                       const char *path)
{
    if (fd >= 0)
        vector_push(machine->arena, &machine->sockets, {fd, role, path});
    return fd >= 0;
}

bool machine_open_network(struct machine *machine, struct error *error)
{
    const struct guest_config *config = &machine->guest.config;
    if (config->settings.has_allowlist) {
        if (!netns_route_all(error))
            return false;
        if (!add_socket(machine, machine->resolver = netns_open_resolver(), GUEST_RESOLVER, NULL) ||
            !add_socket(machine, netns_watch_refusals(AF_INET), GUEST_REFUSALS, NULL))
            return fail_errno(error, "the guest cannot set up its network");
        add_socket(machine, netns_watch_refusals(AF_INET6), GUEST_REFUSALS, NULL);
    }
    for (size_t i = 0; i < config->endpoints.count; i++) {
        const char *endpoint = config->endpoints.items[i];
        bool path = endpoint_is_path(endpoint);
        if (!add_socket(
                machine,
                endpoint_listen(path ? text_format(machine->arena, SOCKET_DIRECTORY "/%zu", i)
                                     : endpoint),
                GUEST_LISTENER, path ? endpoint : NULL) &&
            !text_after(endpoint, "[::1]"))
            return fail_errno(error, "the guest cannot offer %s", endpoint);
    }
    return true;
}

/* `client` is -1 for a connection that the guest's kernel has refused. The jail's will refuse it
 * too, which is how the relay learns of it. */
static void open_stream(struct machine *machine, const char *path, const union address *address,
                        int client)
{
    auto_arena arena = {0};
    const char *endpoint =
        path ? path : address_endpoint(&arena, address_text(address).text, address_port(address));
    wire_send(&machine->tunnel.wire, FRAME_OPEN, ++machine->last_stream, endpoint,
              strlen(endpoint));
    tunnel_add_duplex(&machine->tunnel, machine->last_stream, TUNNEL_PLAIN, client);
}

void machine_serve_socket(struct machine *machine, const struct guest_socket *socket)
{
    struct {
        union address address;
        char bytes[LARGEST_DATAGRAM];
    } query = {0};
    union address *address = &query.address;
    socklen_t size = sizeof *address;
    if (socket->role == GUEST_RESOLVER) {
        ssize_t got =
            recvfrom(socket->fd, query.bytes, sizeof query.bytes, 0, &address->any, &size);
        if (got > 0)
            wire_send(&machine->tunnel.wire, FRAME_QUERY, 0, &query, sizeof *address + (size_t)got);
    } else if (socket->role == GUEST_REFUSALS) {
        if (netns_next_refusal(socket->fd, address))
            open_stream(machine, NULL, address, -1);
    } else {
        auto_fd client = accept4(socket->fd, NULL, NULL, SOCK_CLOEXEC);
        if (client >= 0 && (socket->path || getsockname(client, &address->any, &size) == 0))
            open_stream(machine, socket->path, address, fd_take(&client));
    }
}

void machine_take_answer(struct machine *machine, const struct frame *frame)
{
    union address asker;
    memcpy(&asker, frame->bytes, sizeof asker);
    sendto(machine->resolver, frame->bytes + sizeof asker, frame->length - sizeof asker, 0,
           &asker.any, address_size(&asker));
}

void machine_connect_inbound(struct machine *machine, const struct frame *frame)
{
    const char *const loopbacks[] = {"127.0.0.1", "::1"};
    uint16_t port;
    int connection = -1;
    for_each_in (loopback, loopbacks) {
        union address address;
        if (connection < 0 && wire_take(&machine->tunnel.wire, frame, &port, sizeof port) &&
            address_parse(*loopback, port, &address))
            connection = address_connect(&address, 1000);
    }
    tunnel_add_duplex(&machine->tunnel, frame->stream, TUNNEL_PLAIN, connection);
}
