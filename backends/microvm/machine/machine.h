/* The machine: the first process of the guest's kernel. Private to this directory.
 *
 * It boots as far as it can without a configuration, and says hello. That is where the snapshot is
 * taken. Once configured, it starts the guest's init in namespaces of its own, and carries each
 * command's streams. */
#pragma once

#include "backends/microvm/protocol.h"
#include "backends/microvm/tunnel/endpoint.h"
#include "backends/microvm/tunnel/messages.h"
#include "backends/microvm/tunnel/tunnel.h"
#include "backends/runtime/guest/guest.h"
#include "backends/runtime/stdio/terminal.h"

/* In the initramfs: what becomes the command's /dev, its cgroup, and its granted sockets. */
#define STAGING_DEV "/staging/dev"
#define COMMAND_CGROUP "/cgroup/command"
#define SOCKET_DIRECTORY "/staging/sockets"

/* The hard limit on open files, for every process of the guest. */
enum { MOST_FILES = 524288 };

enum guest_socket_role { GUEST_LISTENER, GUEST_RESOLVER, GUEST_REFUSALS };

struct guest_socket {
    int fd;
    enum guest_socket_role role;
    const char *path; /* of an endpoint that has one */
};

/* How often the commands' cgroup has hit each of its limits. */
struct limit_hits {
    uint64_t memory, pids;
};

/* A command, from its order until init has reported its end. */
struct machine_command {
    struct machine_command *next;
    struct arena arena;
    uint32_t number;
    struct limit_hits before;
};

/* The terminal of a sandbox's only command. In a live sandbox, init makes one for each. */
struct machine_terminal {
    int master, slave;    /* or -1 */
    struct message shown; /* its state, as last reported */
    pid_t first_group;
    struct tty_reader reader;
};

struct machine {
    struct arena *arena;
    struct tunnel tunnel;
    struct builder pack; /* the pieces that FRAME_PACK has brought so far */
    struct arena pack_arena;
    struct guest guest; /* as its init will have it */
    pid_t init;
    int channel;        /* to that init */
    bool init_may_exit; /* it has reported the end of its only command */
    struct {
        VECTOR_OF(struct guest_socket);
    } sockets;
    int resolver;
    uint64_t last_stream;
    struct machine_command *commands;
    struct machine_terminal terminal;
    struct message
        finished; /* the only command's: held back until all is sent, if its type is set */
};

/* boot.c: returns the port that the wire runs over, or -1. */
int machine_boot(struct arena *arena, struct error *error);

/* launch.c */
bool machine_launch(struct machine *machine, const struct start *start, struct builder config,
                    struct error *error);

/* exec.c */
void machine_exec(struct machine *machine, const struct message *order, struct builder process);
/* Takes init's REPORT_FINISHED, and adds the limits that were hit while the command ran. */
void machine_end_command(struct machine *machine, struct message *finished);

/* cgroup.c */
bool machine_open_cgroup(struct guest *guest, struct error *error);
/* Leaves the command this much less than its memory limit. */
void machine_limit_memory(const struct machine *machine, uint64_t reserved);
struct limit_hits machine_limit_hits(void);

/* root.c: in the guest's init. Mounts what the host serves, and makes it the root. Sets
 * `input_file` to VM_INPUT, or -1. */
bool machine_enter_root(const struct guest_config *config, struct arena *arena, int *input_file,
                        struct error *error);

/* In the machine. Has the kernel forget every file that is not in use. */
void machine_drop_caches(void);

/* network.c */
bool machine_open_network(struct machine *machine, struct error *error);
void machine_serve_socket(struct machine *machine, const struct guest_socket *socket);
void machine_take_answer(struct machine *machine, const struct frame *frame);
/* Joins a stream that the bridge has opened to a published port. */
void machine_connect_inbound(struct machine *machine, const struct frame *frame);

/* terminal.c */
/* Makes a terminal with the modes and size of an ORDER_EXEC. `*inner` is the command's side. */
bool machine_open_terminal(struct machine *machine, const struct message *order, int *inner,
                           struct error *error);
/* Reports the terminal's state if it has changed, or if the supervisor has `asked` about input. */
void machine_report_terminal(struct machine *machine, bool asked);

static inline void machine_report(struct machine *machine, const struct message *report)
{
    wire_send_message(&machine->tunnel.wire, report);
}

static inline void machine_report_failure(struct machine *machine, uint32_t command,
                                          const struct error *error)
{
    const struct message failure = failure_of(command, error);
    machine_report(machine, &failure);
}
