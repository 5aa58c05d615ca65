/* Holds back the report of a command's end until its output has reached the host's pipes. Only an
 * order adds a command here, so the guest cannot make the list grow. */
#include "backends/microvm/bridge/bridge.h"

#include <sys/param.h>

static bool has_finished(const struct bridge_command *command)
{
    return command->finished.type == REPORT_FINISHED;
}

static void add_command(struct bridge *bridge, uint32_t number)
{
    struct arena arena = {0};
    struct bridge_command *command = arena_alloc(&arena, sizeof *command);
    *command = (struct bridge_command){
        .next = bridge->commands, .arena = arena, .number = number, .give_up_at = NEVER};
    bridge->commands = command;
}

/* Returns the signal with which the order asks a command to end, or 0. */
static int ending_signal(const struct message *order)
{
    const int number = order->number;
    if (order->type == ORDER_TERMINATE)
        return SIGTERM;
    bool signals = order->type == ORDER_SIGNAL || order->type == ORDER_SIGNAL_GROUP ||
                   order->type == ORDER_SIGNAL_ALL;
    bool ends = number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM ||
                number == SIGKILL;
    return signals && ends ? number : 0;
}

void bridge_note_order(struct bridge *bridge, const struct message *order)
{
    /* The supervisor of a single command gives up on a reader by itself. */
    const int number = bridge->guest.config.settings.live ? ending_signal(order) : 0;
    if (order->type == ORDER_EXEC)
        add_command(bridge, order->command);
    for (struct bridge_command *command = bridge->commands; command; command = command->next) {
        if (number == 0 || (order->command != 0 && order->command != command->number))
            continue;
        command->signal = number;
        command->must_end |=
            order->type == ORDER_TERMINATE || number == SIGKILL || has_finished(command);
    }
}

static void hold_finished(struct bridge *bridge, const struct message *report)
{
    struct bridge_command *command = bridge->commands;
    while (command && command->number != report->command)
        command = command->next;
    if (command && !has_finished(command)) {
        command->finished = *report;
        tunnel_close_input(&bridge->tunnel, command->number);
    }
}

void bridge_take_report(struct bridge *bridge, const struct message *report)
{
    bridge->ready |= report->type == REPORT_READY;
    if (report->type == REPORT_FINISHED)
        hold_finished(bridge, report);
    else if (report->type == REPORT_IDLE)
        bridge->idle = *report;
    else
        channel_send(bridge->guest.channel, report);
}

/* Sends the report if the output is out, or if the command was to end and its reader is too slow.
 */
static bool release(struct bridge *bridge, struct bridge_command *command, int64_t now)
{
    struct message *finished = &command->finished;
    enum output_state output = tunnel_output_state(&bridge->tunnel, command->number);
    if (command->must_end || (command->signal != 0 && finished->number != 0))
        command->give_up_at = MIN(command->give_up_at, now + GRACE);
    if (output == OUTPUT_ON_THE_WAY ||
        (output == OUTPUT_AWAITS_READER && now < command->give_up_at))
        return false;
    /* Output that is cut short must not pass for a success. */
    if (output != OUTPUT_WRITTEN && finished->number == 0)
        finished->number = command->signal;
    channel_send(bridge->guest.channel, finished);
    return true;
}

int64_t bridge_release_reports(struct bridge *bridge)
{
    const int64_t now = clock_now();
    int64_t wake = NEVER;
    for (struct bridge_command **at = &bridge->commands; *at;) {
        struct bridge_command *command = *at;
        if (has_finished(command) && release(bridge, command, now)) {
            struct arena arena = command->arena;
            *at = command->next;
            arena_free(&arena);
            continue;
        }
        if (command->give_up_at > now)
            wake = MIN(wake, command->give_up_at);
        at = &command->next;
    }
    /* The monitor disregards it while it knows of a command that runs. */
    if (bridge->idle.type == REPORT_IDLE && !bridge->commands) {
        channel_send(bridge->guest.channel, &bridge->idle);
        bridge->idle = (struct message){0};
    }
    return wake;
}
