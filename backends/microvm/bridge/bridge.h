/* The bridge's state. Private to this directory. */
#pragma once

#include "backends/microvm/bridge/emulator.h"
#include "backends/microvm/tunnel/tunnel.h"
#include "backends/runtime/guest/guest.h"

enum { MOST_VISITED = 64 };

struct bridge {
    struct arena *arena;
    struct guest guest; /* as the supervisor handed it over */
    struct emulator emulator;
    struct tunnel tunnel;
    bool greeted, running;
    struct message finished;          /* held back until the output is out, if its type is set */
    uint32_t last_lane, last_visitor; /* of those that the guest opens, and that the bridge does */
    int resolver;
    int published[MOST_VISITED]; /* a listener for each of the job's */
};

/* network.c */
bool bridge_open_network(struct bridge *bridge, struct error *error);
void bridge_connect(struct bridge *bridge, const struct frame *frame);
void bridge_ask(struct bridge *bridge, const struct frame *frame);
/* Takes a caller at the published port in this place of the job's list. */
void bridge_admit(struct bridge *bridge, size_t place);
