/* The order of `bx cp`, and the worker that carries it out. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/pack.h"
#include "cli/commands/cp.h"
#include "cli/commands/live_server.h"
#include "cli/gate/records.h"
#include "cli/store/live/registry.h"
#include "cli/store/transfer_live.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ID, INSIDE, HOST, CWD, JUDGED, TEXTS };

struct order_header {
    struct copy_flags flags;
    struct stat judged;
};

/* A mask travels as the digit of its kind, and then its path. */
bool copy_order_send(struct copy_order *order, int connection, int stream, struct arena *arena)
{
    const char *texts[] = {[ID] = order->id,
                           [INSIDE] = order->inside,
                           [HOST] = order->host,
                           [CWD] = order->cwd,
                           [JUDGED] = order->judged.real ? order->judged.real : ""};
    struct order_header header = {order->flags, order->judged.info};
    struct strings list = {texts, TEXTS};
    struct strings masks = {0};
    for_each (mask, &order->masks)
        vector_push(arena, &masks, text_format(arena, "%d%s", mask->kind, mask->path));
    struct packed packed = pack_write(
        &(struct pack){&header, sizeof header, .lists = {&list, &order->argv, &masks}}, arena);
    auto_fd file = packed.file;
    if (file < 0 || !fd_send(connection, &packed.size, sizeof packed.size, &file, 1) ||
        (stream >= 0 && !fd_send(connection, "", 1, &stream, 1)))
        return false;
    /* The monitor drops a client that has exited before it is accepted, and then nobody would log
     * the end. So this waits for the worker's receipt. If none comes, neither does an answer. */
    TEMP_FAILURE_RETRY(recv(connection, &(char){0}, 1, 0));
    return true;
}

static bool receive_order(struct copy_order *order, int client, int *stream, struct arena *arena)
{
    struct strings texts = {0};
    struct strings masks = {0};
    struct order_header header;
    struct pack pack = {&header, sizeof header, .lists = {&texts, &order->argv, &masks}};
    size_t size;
    auto_fd file = -1;
    if (!fd_receive(client, &size, sizeof size, &file) ||
        !pack_parse(&pack, pack_read((struct packed){file, size}, arena), size, arena) ||
        texts.count != TEXTS)
        return false;
    order->id = texts.items[ID];
    order->inside = texts.items[INSIDE];
    order->host = texts.items[HOST];
    order->cwd = texts.items[CWD];
    order->flags = header.flags;
    order->judged = (struct judged_path){order->host, texts.items[JUDGED], header.judged};
    for_each (mask, &masks) {
        if (**mask < '0' || **mask >= '0' + MASK_KINDS)
            return false;
        vector_push(arena, &order->masks,
                    {.kind = (enum mask_kind)(**mask - '0'), .path = *mask + 1});
    }
    return !order->flags.has_stream || (fd_receive(client, &(char){0}, 1, stream) && *stream >= 0);
}

/* `failure` is NULL if there was none. */
static bool send_outcome(struct live_copy *copy, const struct error *failure)
{
    json_t *left_out = json_array();
    for_each (line, &copy->left_out)
        json_array_append_new(left_out, json_from_text(*line));
    if (copy->left_out.count >= MOST_LEFT_OUT)
        json_array_append_new(left_out, json_sprintf("perhaps more than these %d", MOST_LEFT_OUT));
    return live_send_answer(copy->client,
                            json_pack("{so so so}", "left_out", left_out, "failure",
                                      json_from_text(failure ? failure->message : NULL), "hint",
                                      json_from_text(failure ? failure->remedy : NULL)));
}

void copy_answer(struct live_hooks *hooks, const struct live_view *view, int client)
{
    const struct plan *plan = view->fs->plan;
    const int64_t began = clock_now();
    struct copy_order order = {0};
    struct result result = {.backend = plan->backend->name};
    struct live_copy copy = {.fs = view->fs, .stream = -1, .client = client};
    if (!receive_order(&order, client, &copy.stream, plan->arena))
        return;
    fd_send(client, "", 1, NULL, 0);
    copy.inside = order.inside;
    copy.host = order.flags.has_stream ? NULL : order.host;
    copy.host_cwd = *order.cwd ? order.cwd : NULL;
    copy.judged = order.judged;
    copy.imposed = order.masks;
    copy.to_terminal = order.flags.to_terminal;
    umask(order.flags.umask);
    signal(SIGPIPE, SIG_IGN);
    if (view->unprotected)
        result.error = *view->unprotected;
    bool copied =
        !view->unprotected && (order.flags.into_sandbox ? live_copy_in(&copy, &result.error)
                                                        : live_copy_out(&copy, &result.error));
    fd_close(&copy.stream);
    if (copy.written_in)
        live_note_copy(view, copy.written_in);
    if (send_outcome(&copy, copied ? NULL : &result.error))
        return;
    /* The client is not there to record the end. */
    result.status = copied ? STATUS_EXITED : STATUS_ERROR;
    result.elapsed_us = clock_now() - began;
    error_set(&result.error, "the copy was interrupted");
    if (live_copy_act_as(&copy, false, &result.error))
        record_unattended(((struct live_server *)hooks)->gate, "cp", order.id, order.argv.items,
                          &result);
}
