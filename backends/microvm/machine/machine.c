/* The machine's loop. If it ends, the kernel panics, and QEMU ends with it. */
#include "backends/microvm/machine/machine.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* No event tells of a change of the terminal's modes. */
#define LOOK_INTERVAL (30 * MILLISECOND)

static void report_failure(struct machine *machine, const struct error *error)
{
    struct message failure = {.type = REPORT_FAILED, .number = STATUS_ERROR};
    snprintf(failure.first, sizeof failure.first, "%s", error->message);
    machine_report(machine, &failure);
}

static struct builder take_pack(struct machine *machine)
{
    struct builder pack = machine->pack;
    machine->pack = (struct builder){.arena = machine->arena};
    return pack;
}

static void take_order(struct machine *machine, const struct message *order)
{
    struct error error;
    if (order->type == ORDER_RESIZE)
        ioctl(machine->current.master, TIOCSWINSZ, &order->size);
    else if (order->type == ORDER_SHOW_TERMINAL)
        machine_report_terminal(machine, true);
    else if (order->type == ORDER_DISK_USED)
        machine_limit_memory(machine, order->count);
    else if (order->type != ORDER_EXEC)
        channel_offer(machine->channel, order);
    else if (!machine_exec(machine, order, take_pack(machine), &error))
        report_failure(machine, &error);
}

static void take_frame(struct machine *machine, const struct frame *frame)
{
    struct start start;
    struct message order;
    struct error error;
    if (frame->type == FRAME_PACK)
        builder_append(&machine->pack, frame->bytes, frame->length);
    else if (frame->type == FRAME_QUERY)
        machine_take_answer(machine, frame);
    else if (frame->type == FRAME_OPEN)
        machine_connect_inbound(machine, frame);
    else if (frame->type == FRAME_MESSAGE && channel_parse(&order, frame->bytes, frame->length))
        take_order(machine, &order);
    else if (frame->type == FRAME_START &&
             wire_take(&machine->tunnel.wire, frame, &start, sizeof start) &&
             !machine_launch(machine, &start, take_pack(machine), &error))
        report_failure(machine, &error);
}

static void take_report(struct machine *machine)
{
    struct machine_command *current = &machine->current;
    struct message report;
    if (channel_receive(machine->channel, &report, NULL) <= 0) {
        fd_close(&machine->channel);
        if (!machine->init_may_exit)
            report_failure(machine, &(struct error){.message = "the guest's init has died"});
    } else if (report.type == REPORT_FINISHED) {
        current->finished = report;
        current->finished.limits_hit = machine_limits_hit();
        machine->init_may_exit = !machine->guest.config.settings.live;
        tunnel_end_input(&machine->tunnel);
        /* Without a slave, the terminal's stream ends once all its output has been read. */
        fd_close(&current->slave);
    } else {
        if (report.type == REPORT_STARTED)
            current->first_group = tcgetpgrp(current->master);
        machine_report(machine, &report);
    }
}

/* Nothing about the command's streams follows the report, so the next command can use their
 * numbers.
 */
static void finish_command(struct machine *machine)
{
    tunnel_drop_standard(&machine->tunnel);
    fd_close(&machine->current.master);
    machine_report(machine, &machine->current.finished);
    machine->current = (struct machine_command){.master = -1, .slave = -1};
}

static void turn(struct machine *machine, int signals)
{
    enum { SIGNALS, INIT, LISTENERS };
    struct pollfd waits[MOST_OWN_WAITS] = {{signals, POLLIN, 0}, {machine->channel, POLLIN, 0}};
    size_t endpoints = machine->tunnel.count < MOST_STREAMS ? machine->sockets.count : 0;
    for (size_t i = 0; i < endpoints; i++)
        waits[LISTENERS + i] = (struct pollfd){machine->sockets.items[i].fd, POLLIN, 0};
    tunnel_wait(&machine->tunnel, waits, LISTENERS + endpoints,
                machine->current.slave < 0 ? NEVER : clock_now() + LOOK_INTERVAL);
    struct signalfd_siginfo caught[4];
    if (waits[SIGNALS].revents && read(signals, caught, sizeof caught) < 0)
        wire_fail(&machine->tunnel.wire, "cannot be waited for");
    for (struct frame frame; tunnel_next(&machine->tunnel, &frame);)
        take_frame(machine, &frame);
    machine_report_terminal(machine, false);
    for (uint32_t i = 0; i < endpoints; i++)
        if (waits[LISTENERS + i].revents)
            machine_serve_socket(machine, &machine->sockets.items[i]);
    if (waits[INIT].revents)
        take_report(machine);
    if (machine->current.finished.type == REPORT_FINISHED && !tunnel_is_sending(&machine->tunnel))
        finish_command(machine);
}

int machine_main(struct arena *arena, char **arguments)
{
    struct error error;
    sigset_t all;
    (void)arguments;
    sigfillset(&all);
    /* It mounts over the root, so it must be a kernel's first process in an initramfs of bx's. */
    if (getpid() != 1 || access("/" MODULE_DIRECTORY, F_OK) < 0)
        return EXIT_BX_ERROR;
    int port = machine_boot(arena, &error);
    int signals = -1;
    if (port >= 0 && (!fd_raise_limit() || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
                      (signals = signalfd(-1, &all, SFD_CLOEXEC)) < 0))
        error_set_errno(&error, "cannot take over signals");
    if (signals < 0) {
        /* The console is slow, and a panic would bury this. */
        dprintf(STDERR_FILENO, "bx: %s\n", error.message);
        tcdrain(STDERR_FILENO);
        reboot(RB_AUTOBOOT);
        return EXIT_BX_ERROR;
    }
    struct machine *machine = arena_alloc(arena, sizeof *machine);
    machine->arena = machine->pack.arena = arena;
    machine->guest = guest_new(arena);
    machine->channel = machine->current.master = machine->current.slave = -1;
    machine->last_stream = TERMINAL_STREAM;
    wire_open(&machine->tunnel.wire, arena, port);
    wire_send(&machine->tunnel.wire, FRAME_HELLO, 0, NULL, 0);
    while (!machine->tunnel.wire.fault)
        turn(machine, signals);
    dprintf(STDERR_FILENO, "bx: the bridge %s\n", machine->tunnel.wire.fault);
    return EXIT_BX_ERROR;
}
