/* The bridge's state. Private to this directory. */
#pragma once

#include "backends/microvm/bridge/emulator.h"
#include "backends/microvm/tunnel/endpoint.h"
#include "backends/microvm/tunnel/tunnel.h"
#include "backends/runtime/guest/guest.h"

enum { MOST_PUBLISHED = 64 };

struct bridge {
    struct arena *arena;
    struct guest guest; /* as the supervisor handed it over */
    struct emulator emulator;
    struct tunnel tunnel;
    bool booted;             /* the machine has said hello; one from a snapshot does not */
    bool configured;         /* it has been sent its configuration, so orders can follow */
    bool ready;              /* the guest's init waits for commands */
    struct message finished; /* held back until the output is out, if its type is set */
    uint32_t last_stream,
        last_inbound; /* of those that the guest opens, and that the bridge does */
    int resolver;
    int published[MOST_PUBLISHED]; /* a listener for each published port */
};

/* exec.c */
bool bridge_send_config(struct bridge *bridge, struct error *error);
/* Sends what must precede an ORDER_EXEC, and takes the streams out of `handles`. It adds the
 * terminal's modes and size to the order. */
bool bridge_send_command(struct bridge *bridge, struct message *order, int *handles,
                         struct error *error);

/* network.c */
bool bridge_open_network(struct bridge *bridge, struct error *error);
void bridge_connect(struct bridge *bridge, const struct frame *frame);
void bridge_resolve(struct bridge *bridge, const struct frame *frame);
/* Accepts a connection to the published port with this index. */
void bridge_accept(struct bridge *bridge, size_t index);
