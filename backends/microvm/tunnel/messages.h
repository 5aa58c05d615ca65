/* The orders and reports of runtime/protocol.h, as the two ends of the tunnel send them. */
#pragma once

#include "backends/microvm/tunnel/wire.h"
#include "backends/runtime/protocol.h"

#include <stdio.h>

static inline void wire_send_message(struct wire *wire, const struct message *message)
{
    wire_send(wire, FRAME_MESSAGE, 0, message, channel_size(message));
}

/* The report that a command has not run, or for command 0 that the sandbox has failed. */
static inline struct message failure_of(uint32_t command, const struct error *error)
{
    struct message failure = {.type = REPORT_FAILED, .number = STATUS_ERROR, .command = command};
    snprintf(failure.first, sizeof failure.first, "%s", error->message);
    return failure;
}

/* Takes the place of a live sandbox's command that has failed on the way. Init must hear of every
 * command, since its REPORT_IDLE names the last. It runs nothing for this one, and reports its end.
 */
static inline struct message empty_order(uint32_t command)
{
    return (struct message){
        .type = ORDER_EXEC, .command = command, .streams = {STREAM_NULL, STREAM_NULL, STREAM_NULL}};
}
