/* Repeats in the jail's network what happens in the guest's. That network is empty but for the
 * relay, which decides. So the guest may name any address, but only the paths of granted sockets.
 */
#include "backends/api/hosts.h"
#include "backends/base/address.h"
#include "backends/base/fd.h"
#include "backends/microvm/bridge/bridge.h"

#include <unistd.h>

enum { ANSWER_MS = 2000, LARGEST_ANSWER = 1500 };

bool bridge_open_network(struct bridge *bridge, struct error *error)
{
    const struct guest_config *config = &bridge->guest.config;
    union address resolver;
    address_parse(RESOLVER_ADDRESS, RESOLVER_PORT, &resolver);
    if (config->settings.has_allowlist &&
        ((bridge->resolver = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
         connect(bridge->resolver, &resolver.any, address_size(&resolver)) < 0))
        return fail_errno(error, "cannot reach the resolver");
    for (size_t i = 0; i < config->published.count && i < MOST_PUBLISHED; i++)
        if ((bridge->published[i] = endpoint_listen(config->published.items[i])) < 0)
            return fail_errno(error, "cannot listen on %s", config->published.items[i]);
    return true;
}

void bridge_connect(struct bridge *bridge, const struct frame *frame)
{
    auto_arena arena = {0};
    const struct guest_config *config = &bridge->guest.config;
    const char *endpoint = text_copy(&arena, frame->bytes, frame->length);
    if ((endpoint_is_path(endpoint) ? !strings_contain(&config->endpoints, endpoint)
                                    : !config->settings.has_allowlist) ||
        frame->stream <= bridge->last_stream || frame->stream >= FIRST_INBOUND_STREAM) {
        wire_fail(&bridge->tunnel.wire, "asked for a socket that it was not granted");
        return;
    }
    bridge->last_stream = frame->stream;
    /* A published port here leads back into the guest. */
    tunnel_add_duplex(&bridge->tunnel, frame->stream, TUNNEL_PLAIN,
                      strings_contain(&config->published, endpoint) ? -1
                                                                    : endpoint_connect(endpoint));
}

/* The relay answers at once, from its own table. */
void bridge_resolve(struct bridge *bridge, const struct frame *frame)
{
    const size_t asker = sizeof(union address);
    char reply[sizeof(union address) + LARGEST_ANSWER];
    while (read(bridge->resolver, reply, sizeof reply) > 0)
        continue;
    if (frame->length <= asker ||
        write(bridge->resolver, frame->bytes + asker, frame->length - asker) < 0 ||
        poll(&(struct pollfd){bridge->resolver, POLLIN, 0}, 1, ANSWER_MS) <= 0)
        return;
    ssize_t got = read(bridge->resolver, mempcpy(reply, frame->bytes, asker), LARGEST_ANSWER);
    if (got > 0)
        wire_send(&bridge->tunnel.wire, FRAME_QUERY, 0, reply, asker + (size_t)got);
}

void bridge_accept(struct bridge *bridge, size_t index)
{
    union address address;
    auto_fd connection = accept4(bridge->published[index], NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0 ||
        !address_parse_endpoint(bridge->guest.config.published.items[index], &address))
        return;
    uint16_t port = address_port(&address);
    wire_send(&bridge->tunnel.wire, FRAME_OPEN, ++bridge->last_inbound, &port, sizeof port);
    tunnel_add_duplex(&bridge->tunnel, bridge->last_inbound, TUNNEL_PLAIN, fd_take(&connection));
}
