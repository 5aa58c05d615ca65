/* Boots a guest, and sends it its configuration and its commands. */
#include "backends/runtime/guest/host.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <sys/socket.h>

struct guest_config guest_config_for(const struct jail *jail)
{
    const struct plan *plan = jail->plan;
    const struct policy *policy = plan->policy;
    return (struct guest_config){.settings = {.uid = policy->uid,
                                              .gid = policy->gid,
                                              .pids = policy->pids,
                                              .memory_bytes = policy->memory_bytes,
                                              .live = !jail->options->only_command,
                                              .has_terminal = jail->has_terminal,
                                              .has_allowlist = policy->network == NETWORK_ALLOWLIST,
                                              .restricts_programs = plan->restricts_programs},
                                 .writable = plan_writable_places(plan),
                                 .runnable = plan_runnable_places(plan)};
}

bool guest_send_config(struct jail *jail, enum message_type type, struct guest_config *config,
                       struct error *error)
{
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    struct packed packed = guest_config_write(config, jail->arena);
    auto_fd file = handles[HANDLE_DATA] = packed.file;
    /* If the guest has gone, the next receive says why. */
    return (file >= 0 &&
            (channel_send_handles(jail->guest,
                                  &(struct message){.type = type, .count = packed.size}, handles) ||
             errno == EPIPE)) ||
           fail_errno(error, "cannot send the guest its configuration");
}

/* The first to connect is the guest's init, since nothing else runs there yet. The socket is closed
 * at once, so that nobody can be the second. */
static bool accept_guest(struct jail *jail, struct error *error)
{
    int *listener = &jail->handles[HANDLE_GUEST_SOCKET];
    jail->guest = accept4(*listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    fd_close(listener);
    return jail->guest >= 0 || fail_errno(error, "cannot accept the guest's connection");
}

bool guest_boot(struct jail *jail, struct process *engine, struct guest_config *config,
                struct result *result)
{
    jail->command_channel = &jail->guest;
    return jail_launch(jail, result) && jail_await_built(jail, result) &&
           jail_start_engine(jail, engine, result) &&
           jail_await(jail, jail->handles[HANDLE_GUEST_SOCKET], clock_now() + LONGEST_START,
                      jail_too_slow(jail), result) &&
           accept_guest(jail, &result->error) &&
           guest_send_config(jail, ORDER_CONFIGURE, config, &result->error);
}

bool guest_await_ready(struct jail *jail, int64_t timeout, struct result *result)
{
    struct message report;
    if (!jail_await(jail, jail->guest, clock_now() + timeout, jail_too_slow(jail), result))
        return false;
    /* If the guest has gone, the engine ends too, and its log has the reason. */
    if (channel_receive(jail->guest, &report, NULL) <= 0)
        return jail_await(jail, -1, clock_now() + GRACE,
                          text_format(jail->arena, "%s has lost its guest", jail->engine.name),
                          result);
    return report.type == REPORT_READY || fail(&result->error, "%s could not start the sandbox: %s",
                                               jail->engine.name, report.first);
}

bool guest_send_command(struct jail *jail, struct result *result)
{
    uint64_t timeout_ms = jail->plan->policy->timeout_ms;
    struct process process = jail_command_process(jail);
    process_inherit_ignored(&process);
    process_skip_in_path(&process, jail->handles[HANDLE_ROOT]);
    /* The jail's init needs a deadline even if bx is stopped before it hears of the start. */
    if (timeout_ms != NO_LIMIT)
        channel_offer(jail->channel,
                      &(struct message){.type = ORDER_SET_TIMEOUT,
                                        .timeout_ms = timeout_ms + LONGEST_START / MILLISECOND});
    return filter_for_guest(&process.filter, jail->arena, jail->plan->policy, &result->error) &&
           jail_send_process(jail, &process, 0, result);
}

bool guest_exec(struct jail *jail, const struct command *command, struct result *result)
{
    return jail_open_streams(jail, command, result) && guest_send_command(jail, result);
}
