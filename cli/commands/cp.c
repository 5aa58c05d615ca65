/* bx cp: copies between the host and a live sandbox. */
#include "cli/commands/cp.h"
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "cli/commands/actions.h"
#include "cli/gate/exec.h"
#include "cli/gate/records.h"
#include "cli/report/message.h"
#include "cli/store/checkpoint/client.h"
#include "cli/store/transfer_live.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx cp SRC NAME:PATH\n"
    "       bx cp NAME:PATH DST\n\n"
    "Copies a file or a directory into the live sandbox NAME, or out of it, as cp -R would.\n"
    "As SRC or DST, - is a stream: the bytes of a file, or a directory as a tar archive.\n"
    "--token and --ceiling are as for bx exec. See bx-cp(1).\n";

struct cp {
    struct copy_order order;
    const char *name;
    struct live_entry entry;
    struct sandbox_use use;
    struct gate gate;
    bool reader_has_left;
};

/* Returns the PATH of NAME:PATH, or NULL for a host path. */
static const char *split_operand(struct arena *arena, const char *operand, const char **name)
{
    const size_t length = strcspn(operand, ":/");
    if (operand[length] != ':' || length == 0 || *operand == '.')
        return NULL;
    *name = text_copy(arena, operand, length);
    return operand + length + 1;
}

static bool parse(struct cp *cp, const struct invocation *invocation, struct error *error)
{
    struct arena *arena = invocation->arena;
    struct copy_order *order = &cp->order;
    struct action_syntax syntax = {
        (const struct action_option[]){SANDBOX_USE_OPTIONS(cp->use), {0}}, 2, 2};
    char cwd[PATH_MAX];
    if (!actions_parse(invocation, &syntax, error))
        return false;
    const char *const *words = syntax.words.items;
    const char *from = split_operand(arena, words[0], &cp->name);
    const char *to = split_operand(arena, words[1], &cp->name);
    if (!from == !to) {
        error_set(error, from ? "both sides name a sandbox" : "neither side names a sandbox");
        return fail_advising(error, "%s",
                             from ? "write a host path with a colon as ./PATH, and copy between "
                                    "sandboxes with: bx cp A:PATH - | bx cp - B:PATH"
                                  : "write the sandbox's side as NAME:PATH");
    }
    order->inside = from ? from : to;
    order->host = words[from != NULL];
    order->cwd = text_format(arena, "%s", getcwd(cwd, sizeof cwd) ? cwd : "");
    order->flags = (struct copy_flags){.into_sandbox = to,
                                       .has_stream = text_equal(order->host, "-"),
                                       .to_terminal = isatty(STDOUT_FILENO),
                                       .umask = umask(0)};
    umask(order->flags.umask);
    const char *const argv[] = {"bx", "cp", words[0], words[1]};
    for_each_in (word, argv)
        vector_push(arena, &order->argv, *word);
    if (*order->host != '/' && !*order->cwd && !order->flags.has_stream)
        return fail(error, "the current directory no longer exists");
    /* The worker would find its own descriptors at /dev/stdout and the like. */
    if (is_kernel_path(order->host)) {
        error_set(error, "%.200s is the kernel's", order->host);
        return fail_advising(error, "name - in its place, and redirect standard %s",
                             to ? "input" : "output");
    }
    return *order->host || fail(error, "the host's path is empty");
}

static bool write_output(const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = write(STDOUT_FILENO, bytes, length);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
            continue;
        }
        bytes += written;
        length -= (size_t)written;
    }
    return true;
}

static bool relay_output(struct cp *cp, int stream, struct error *error)
{
    char chunk[65536];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(stream, chunk, sizeof chunk))) > 0;) {
        if (write_output(chunk, (size_t)got))
            continue;
        cp->reader_has_left = errno == EPIPE;
        return fail_errno(error, "cannot write to standard output");
    }
    return true;
}

/* If the worker stops reading, its answer says why. */
static bool relay_input(int stream, int connection, struct error *error)
{
    char chunk[65536];
    for (;;) {
        struct pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {connection, POLLIN, 0}};
        if (poll(waits, COUNT_OF(waits), -1) < 0 && errno != EINTR)
            return fail_errno(error, "cannot wait for standard input");
        if (waits[1].revents)
            return true;
        ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);
        if (got < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno(error, "cannot read standard input");
        if (got == 0)
            shutdown(connection, SHUT_WR);
        if (got == 0 || (got > 0 && !fd_write_all(stream, chunk, (size_t)got)))
            return true;
    }
}

static bool send_order(struct cp *cp, int connection, struct error *error)
{
    const struct copy_flags *wanted = &cp->order.flags;
    int ends[2] = {-1, -1};
    if (wanted->has_stream && pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    auto_fd own = ends[wanted->into_sandbox];
    auto_fd theirs = ends[!wanted->into_sandbox];
    if (!copy_order_send(&cp->order, connection, theirs, cp->gate.arena))
        return fail_errno(error, "cannot reach the sandbox %s", cp->name);
    fd_close(&theirs);
    signal(SIGPIPE, SIG_IGN);
    return own < 0 || (wanted->into_sandbox ? relay_input(own, connection, error)
                                            : relay_output(cp, own, error));
}

static bool take_answer(const struct cp *cp, int connection, struct error *error)
{
    struct arena *arena = cp->gate.arena;
    const char *const *operands = cp->order.argv.items + 2;
    auto_json answer = live_await_answer(&cp->entry, connection, -1, error);
    struct strings left_out = json_leading_texts(arena, json_object_get(answer, "left_out"));
    for_each (line, &left_out)
        message_note(text_format(arena, "not copied: %s", *line));
    if (answer && !*json_text_at(answer, "failure"))
        return true;
    if (answer) {
        error_set(error, "%s", json_text_at(answer, "failure"));
        error_advise(error, "%s", json_text_at(answer, "hint"));
    }
    return fail_within(error, "cannot copy %.200s to %.200s", operands[0], operands[1]);
}

/* Ends the copy, and returns whether the worker had answered. One that cannot records the end. */
static bool cancel(const struct cp *cp, int connection)
{
    shutdown(connection, SHUT_RDWR);
    auto_json answer = live_read_answer(&cp->entry, connection, -1, &(struct error){0});
    return answer != NULL;
}

static void run_admitted(struct cp *cp, struct result *result)
{
    struct gate *gate = &cp->gate;
    struct error error;
    const int64_t began = clock_now();
    auto_fd connection = live_request(&cp->entry, LIVE_COPY, &result->error);
    if (connection < 0 || !record_exec(gate, &(struct command){0}, &result->error))
        return;
    const bool sent = send_order(cp, connection, &result->error);
    if (!sent && !cancel(cp, connection))
        return;
    if (sent && take_answer(cp, connection, &result->error))
        result->status = STATUS_EXITED;
    result->backend = json_text_at(cp->entry.record, "backend");
    result->elapsed_us = clock_now() - began;
    if (!record_end(gate, result, &error))
        message_error(&error);
    if (result->status == STATUS_EXITED && cp->order.flags.into_sandbox)
        live_await_save(&cp->entry);
}

static bool pass_gate(struct cp *cp, struct result *result)
{
    struct copy_order *order = &cp->order;
    struct gated_copy copy = {order->flags.into_sandbox, order->inside,
                              order->flags.has_stream ? NULL : order->host};
    const bool passed = gate_pass_copy(&cp->gate, &cp->entry, &cp->use, &copy, result);
    /* These words are for the log, and no tool rule is to judge them. */
    cp->gate.argv = order->argv.items;
    order->judged = copy.judged;
    order->masks = copy.masks;
    /* The monitor may have been started with other XDG variables. */
    const struct plan_masks own = live_copy_own_masks(cp->gate.arena);
    for_each (mask, &own)
        vector_push(cp->gate.arena, &order->masks, *mask);
    return passed;
}

int command_cp(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct result result = {.status = STATUS_ERROR, .level = -1};
    struct error *error = &result.error;
    struct cp cp = {.entry = LIVE_ENTRY_CLOSED};
    struct gate *gate = &cp.gate;
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!parse(&cp, invocation, error))
        return message_error(error);
    *gate = (struct gate){.arena = arena,
                          .id = cp.order.id = text_unique_id(arena),
                          .subcommand = "cp",
                          .level = -1,
                          .rules.audit = AUDIT_ON};
    if (sandbox_may_start(error) && live_find(&cp.entry, arena, cp.name, error) &&
        pass_gate(&cp, &result))
        run_admitted(&cp, &result);
    else
        gate_record_refused_use(gate, &result);
    live_entry_close(&cp.entry);
    if (result.status == STATUS_EXITED)
        return 0;
    /* Like cat, it says nothing when its reader has had enough. */
    return cp.reader_has_left ? 128 + SIGPIPE : message_refusal(&result);
}
