/* Repeats in the jail's network what happens in the guest's. That network is empty but for the
 * relay, which decides; so the guest may name any address, though no path but those of its job. */
#include "backends/api/hosts.h"
#include "backends/base/address.h"
#include "backends/base/fd.h"
#include "backends/microvm/bridge/bridge.h"

#include <unistd.h>

enum { ANSWER_MS = 2000, LARGEST_ANSWER = 1500 };

bool bridge_open_network(struct bridge *bridge, struct error *error)
{
    const struct guest_job *job = &bridge->guest.job;
    union address resolver;
    address_parse(RESOLVER_ADDRESS, RESOLVER_PORT, &resolver);
    if (job->settings.has_allowlist &&
        ((bridge->resolver = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
         connect(bridge->resolver, &resolver.any, address_size(&resolver)) < 0))
        return fail_errno(error, "cannot reach the resolver");
    for (size_t i = 0; i < job->published.count && i < MOST_VISITED; i++)
        if ((bridge->published[i] = endpoint_listen(job->published.items[i])) < 0)
            return fail_errno(error, "cannot listen on %s", job->published.items[i]);
    return true;
}

void bridge_connect(struct bridge *bridge, const struct frame *frame)
{
    auto_arena arena = {0};
    const struct guest_job *job = &bridge->guest.job;
    const char *endpoint = text_copy(&arena, frame->bytes, frame->length);
    if ((endpoint_is_path(endpoint) ? !strings_contain(&job->endpoints, endpoint)
                                    : !job->settings.has_allowlist) ||
        frame->lane <= bridge->last_lane || frame->lane >= FIRST_VISITOR_LANE) {
        wire_fail(&bridge->tunnel.wire, "asked for a socket that it was not granted");
        return;
    }
    bridge->last_lane = frame->lane;
    /* A published port here leads back into the guest. */
    tunnel_add_socket(&bridge->tunnel, frame->lane,
                      strings_contain(&job->published, endpoint) ? -1 : endpoint_connect(endpoint));
}

/* The relay answers at once, from its own table. */
void bridge_ask(struct bridge *bridge, const struct frame *frame)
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

void bridge_admit(struct bridge *bridge, size_t place)
{
    union address address;
    auto_fd caller = accept4(bridge->published[place], NULL, NULL, SOCK_CLOEXEC);
    if (caller < 0 || !address_parse_endpoint(bridge->guest.job.published.items[place], &address))
        return;
    uint16_t port = address_port(&address);
    wire_send(&bridge->tunnel.wire, FRAME_OPEN, ++bridge->last_visitor, &port, sizeof port);
    tunnel_add_socket(&bridge->tunnel, bridge->last_visitor, fd_take(&caller));
}
