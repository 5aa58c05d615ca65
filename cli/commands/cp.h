/* `bx cp` asks a worker of the sandbox's monitor to make the copy, since that has the sandbox's
 * plan and its files. After the request LIVE_COPY:
 *
 *     client                              worker
 *     the order, as a pack  ------------->
 *     a pipe, if one side is "-"  ------->
 *                           <------------ one byte, as a receipt
 *                           <------------ {"left_out": [...], "failure": ..., "hint": ...}
 */
#pragma once

#include "backends/api/live.h"

struct copy_order {
    struct copy_flags {
        bool into_sandbox, has_stream, to_terminal;
        mode_t umask;
    } flags;
    const char *id;
    const char *inside, *host; /* as the user has written them */
    const char *cwd;           /* "" if it no longer exists */
    struct strings argv;       /* for the log */
    /* From the gate; see struct gated_copy. */
    struct judged_path judged;
    struct plan_masks masks;
};

/* cp_worker.c. `stream` is -1 if there is none. */
bool copy_order_send(struct copy_order *order, int connection, int stream, struct arena *arena);
/* Takes an order from the client, and carries it out. */
void copy_answer(struct live_hooks *hooks, const struct live_view *view, int client);
