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

static void clear_pack(struct machine *machine)
{
    arena_free(&machine->pack_arena);
    machine->pack = (struct builder){.arena = &machine->pack_arena};
}

static void take_order(struct machine *machine, const struct message *order)
{
    const bool own_terminal = !machine->guest.config.settings.live;
    if (order->type == ORDER_RESIZE && own_terminal) {
        ioctl(machine->terminal.master, TIOCSWINSZ, &order->size);
    } else if (order->type == ORDER_SHOW_TERMINAL && own_terminal) {
        machine_report_terminal(machine, true);
    } else if (order->type == ORDER_DISK_USED) {
        machine_limit_memory(machine, order->count);
    } else if (order->type == ORDER_DROP_CACHES) {
        machine_drop_caches();
    } else if (order->type == ORDER_EXEC) {
        machine_exec(machine, order, machine->pack);
        clear_pack(machine);
    } else {
        channel_offer(machine->channel, order);
    }
}

static void take_start(struct machine *machine, const struct frame *frame)
{
    struct start start;
    struct error error;
    if (wire_take(&machine->tunnel.wire, frame, &start, sizeof start) &&
        !machine_launch(machine, &start, machine->pack, &error))
        machine_report_failure(machine, 0, &error);
    clear_pack(machine);
}

static void take_frame(struct machine *machine, const struct frame *frame)
{
    struct message order;
    if (frame->type == FRAME_PACK)
        builder_append(&machine->pack, frame->bytes, frame->length);
    else if (frame->type == FRAME_QUERY)
        machine_take_answer(machine, frame);
    else if (frame->type == FRAME_OPEN)
        machine_connect_inbound(machine, frame);
    else if (frame->type == FRAME_MESSAGE && channel_parse(&order, frame->bytes, frame->length))
        take_order(machine, &order);
    else if (frame->type == FRAME_START)
        take_start(machine, frame);
}

static void take_report(struct machine *machine)
{
    struct machine_terminal *terminal = &machine->terminal;
    struct message report;
    if (channel_receive(machine->channel, &report, NULL) <= 0) {
        fd_close(&machine->channel);
        if (!machine->init_may_exit)
            machine_report_failure(machine, 0,
                                   &(struct error){.message = "the guest's init has died"});
        return;
    }
    if (report.type == REPORT_STARTED && terminal->master >= 0)
        terminal->first_group = tcgetpgrp(terminal->master);
    if (report.type == REPORT_FINISHED)
        machine_end_command(machine, &report);
    if (report.type != REPORT_FINISHED || machine->guest.config.settings.live) {
        machine_report(machine, &report);
        return;
    }
    /* The machine ends with this report, so all that its streams and sockets hold goes first. */
    machine->finished = report;
    machine->init_may_exit = true;
    /* Without a slave, the terminal's stream ends once all its output has been read. */
    fd_close(&terminal->slave);
}

/* SIGIO tells of every read from a command's input. The reads are counted after the signal is
 * taken, so that none is missed. */
static void take_signals(struct machine *machine, int signals)
{
    struct signalfd_siginfo caught[4];
    if (read(signals, caught, sizeof caught) < 0)
        wire_fail(&machine->tunnel.wire, "cannot be waited for");
    tunnel_count_input(&machine->tunnel);
}

static void turn(struct machine *machine, int signals)
{
    enum { SIGNALS, INIT, LISTENERS };
    struct pollfd waits[MOST_OWN_WAITS] = {{signals, POLLIN, 0}, {machine->channel, POLLIN, 0}};
    size_t endpoints = tunnel_has_room_for_socket(&machine->tunnel) ? machine->sockets.count : 0;
    for (size_t i = 0; i < endpoints; i++)
        waits[LISTENERS + i] = (struct pollfd){machine->sockets.items[i].fd, POLLIN, 0};
    tunnel_wait(&machine->tunnel, waits, LISTENERS + endpoints,
                machine->terminal.slave < 0 ? NEVER : clock_now() + LOOK_INTERVAL);
    if (waits[SIGNALS].revents)
        take_signals(machine, signals);
    for (struct frame frame; tunnel_next(&machine->tunnel, &frame);)
        take_frame(machine, &frame);
    machine_report_terminal(machine, false);
    for (uint32_t i = 0; i < endpoints; i++)
        if (waits[LISTENERS + i].revents)
            machine_serve_socket(machine, &machine->sockets.items[i]);
    if (waits[INIT].revents)
        take_report(machine);
    /* A terminal's modes must travel with the output that init has written after reporting them. */
    while (machine->guest.config.settings.live && fd_is_readable(machine->channel))
        take_report(machine);
    if (machine->finished.type == REPORT_FINISHED && !tunnel_is_sending(&machine->tunnel)) {
        machine_report(machine, &machine->finished);
        machine->finished = (struct message){0};
    }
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
    if (port >= 0 && (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_FILES, MOST_FILES}) < 0 ||
                      sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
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
    machine->arena = arena;
    clear_pack(machine);
    machine->guest = guest_new(arena);
    machine->channel = machine->terminal.master = machine->terminal.slave = -1;
    machine->last_stream = FIRST_SOCKET_STREAM;
    wire_open(&machine->tunnel.wire, arena, port);
    wire_send(&machine->tunnel.wire, FRAME_HELLO, 0, NULL, 0);
    while (!machine->tunnel.wire.fault)
        turn(machine, signals);
    dprintf(STDERR_FILENO, "bx: the bridge %s\n", machine->tunnel.wire.fault);
    return EXIT_BX_ERROR;
}
