/* The bridge's state. Private to this directory. */
#pragma once

#include "backends/microvm/bridge/emulator.h"
#include "backends/microvm/tunnel/endpoint.h"
#include "backends/microvm/tunnel/messages.h"
#include "backends/microvm/tunnel/tunnel.h"
#include "backends/runtime/guest/guest.h"

enum { MOST_PUBLISHED = 64 };

/* A command, from its order until the supervisor has been told of its end. */
struct bridge_command {
    struct bridge_command *next;
    struct arena arena;
    uint32_t number;
    int signal;              /* the last that has asked it to end, or 0 */
    bool must_end;           /* whatever its status, the supervisor will not wait for its reader */
    struct message finished; /* held back until the output is out, if its type is set */
    int64_t give_up_at;      /* on that reader */
};

struct bridge {
    struct arena *arena;
    struct guest guest; /* as the supervisor handed it over */
    struct emulator emulator;
    struct tunnel tunnel;
    bool booted;     /* the machine has said hello; one from a snapshot does not */
    bool configured; /* it has been sent its configuration, so orders can follow */
    bool ready;      /* the guest's init waits for commands */
    struct bridge_command *commands;
    struct message idle; /* held back behind the commands' reports, if its type is set */
    uint64_t last_stream, last_inbound; /* of the guest's sockets, and of the bridge's */
    int resolver;
    int published[MOST_PUBLISHED]; /* a listener for each published port */
};

/* exec.c */
bool bridge_send_config(struct bridge *bridge, struct error *error);
/* Sends an ORDER_EXEC with its process, and takes its streams out of `handles`. If that fails, the
 * supervisor is told why. */
void bridge_send_command(struct bridge *bridge, struct message *order, int *handles);

/* commands.c */
/* Takes note of an order that starts a command, or asks for the end of one. */
void bridge_note_order(struct bridge *bridge, const struct message *order);
/* Passes one of the guest's reports on, or holds it back. */
void bridge_take_report(struct bridge *bridge, const struct message *report);
/* Passes on the reports that need wait no longer. Returns when it next has something to do. */
int64_t bridge_release_reports(struct bridge *bridge);

/* network.c */
bool bridge_open_network(struct bridge *bridge, struct error *error);
void bridge_connect(struct bridge *bridge, const struct frame *frame);
void bridge_resolve(struct bridge *bridge, const struct frame *frame);
/* Accepts a connection to the published port with this index. */
void bridge_accept(struct bridge *bridge, size_t index);
