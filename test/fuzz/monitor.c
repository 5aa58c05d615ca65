/* The messages that a live sandbox's monitor takes from its clients and from a guest. The target
 * plays both, over sockets of its own, and no process is started. */
#include "backends/base/fd.h"
#include "backends/runtime/live/internal.h"
#include "backends/runtime/live/outcome.h"
#include "test/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PEERS = 4, MOST_STEPS = 64 };

/* The input is a series of steps: the action, the peer, two bytes of length, and as many bytes. */
enum action {
    CONNECT,       /* the bytes are the request */
    ORDER,         /* they are the start of a message, which has streams and a valid process */
    ORDER_PROCESS, /* they are the process of a valid ORDER_EXEC */
    ORDER_RAW,     /* they are sent as they are */
    HANG_UP,
    REPORT, /* the same two, from the guest */
    REPORT_RAW,
    ACTIONS,
};

struct stage {
    struct live_hooks hooks;
    struct arena *arena;
    struct monitor monitor;
    int guest, peers[PEERS];
    struct client *clients[PEERS];
    uint64_t ends, confirmed;
};

static void count_end(struct live_hooks *hooks, const char *id, const char *const *argv,
                      const struct result *result)
{
    REQUIRE(strlen(id) <= 32 && result->status <= STATUS_DENIED && result_exit_code(result) >= 0);
    for (; argv && *argv; argv++)
        REQUIRE(strlen(*argv) <= LARGEST_PACK);
    ((struct stage *)hooks)->ends++;
}

static void begin_job(struct live_hooks *hooks, const struct live_job *job)
{
    REQUIRE(hooks && job->key != 0);
}

static void send_job(struct live_hooks *hooks, uint64_t key, bool detached, bool sees_old_files)
{
    (void)detached, (void)sees_old_files;
    REQUIRE(hooks && key != 0);
}

static bool end_job(struct live_hooks *hooks, uint64_t key)
{
    REQUIRE(hooks && key != 0);
    return false;
}

static void open_pair(int *ours, int *theirs)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *ours = ends[0];
    *theirs = ends[1];
}

static void deliver(struct stage *stage, size_t peer)
{
    struct client *client = stage->clients[peer];
    while (client && client->socket >= 0 && client->state != CLIENT_QUEUED &&
           fd_is_readable(client->socket)) {
        const bool was_recorded = client->recorded;
        const uint64_t ends = stage->ends;
        client_read(&stage->monitor, client);
        stage->confirmed += client->recorded && !was_recorded && stage->ends == ends;
    }
    if (client && (client->socket < 0 || stage->peers[peer] < 0)) {
        fd_close(&client->socket);
        stage->clients[peer] = NULL;
    }
}

static void hang_up(struct stage *stage, size_t peer)
{
    fd_close(&stage->peers[peer]);
    deliver(stage, peer);
}

static void connect_peer(struct stage *stage, size_t peer, const char *request, size_t length)
{
    struct arena arena = {0};
    struct client *client = arena_alloc(&arena, sizeof *client);
    hang_up(stage, peer);
    *client = (struct client){.next = stage->monitor.clients, .arena = arena, .terminal = {-1, -1}};
    open_pair(&stage->peers[peer], &client->socket);
    stage->clients[peer] = stage->monitor.clients = client;
    stage->monitor.client_count++;
    send(stage->peers[peer], request, length, MSG_NOSIGNAL);
}

static void send_order(struct stage *stage, int socket, struct message *order, struct packed *data)
{
    int handles[HANDLE_COUNT];
    int ends[2];
    struct process process = {.cwd = "~/sub",
                              .argv = text_split(stage->arena, "true word", " "),
                              .environment = text_split(stage->arena, "A=1 BX_SANDBOX=no", " ")};
    const uint32_t type = order->type;
    channel_no_handles(handles);
    REQUIRE(pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0);
    auto_fd reading = handles[STDIN_FILENO] = ends[0];
    auto_fd writing = handles[STDOUT_FILENO] = handles[STDERR_FILENO] = ends[1];
    auto_fd file = handles[HANDLE_DATA] = data ? data->file : -1;
    order->count = data ? data->size : order->count;
    if (type == ORDER_EXEC && !data)
        process_send(&process, socket, order, handles, stage->arena, &(struct error){0});
    else
        channel_send_handles(socket, order, handles);
}

static void take_step(struct stage *stage, enum action action, size_t peer, const char *bytes,
                      size_t length)
{
    const bool from_guest = action == REPORT || action == REPORT_RAW;
    const int socket = from_guest ? stage->guest : stage->peers[peer];
    struct message message;
    channel_parse(&message, bytes, length);
    if (action == CONNECT) {
        connect_peer(stage, peer, bytes, length);
    } else if (action == HANG_UP) {
        hang_up(stage, peer);
    } else if (action == ORDER) {
        send_order(stage, socket, &message, NULL);
    } else if (action == ORDER_PROCESS) {
        struct packed data = pack_from_bytes(bytes, length);
        send_order(stage, socket, &(struct message){.type = ORDER_EXEC}, &data);
    } else if (action == REPORT) {
        channel_send(socket, &message);
    } else {
        send(socket, bytes, length, MSG_NOSIGNAL);
    }
    if (!from_guest)
        deliver(stage, peer);
    else if (stage->monitor.jail->guest >= 0)
        reports_receive(&stage->monitor);
}

/* A client cannot choose the filter, the name of the backend, or what only init may set. */
static void check_exec(const struct stage *stage, const struct message *order, const int *handles)
{
    struct process process;
    const struct filter *filter = &stage->monitor.filter;
    REQUIRE(process_read(&process, order, handles, stage->arena, &(struct error){0}));
    REQUIRE(!(order->number & (EXEC_THE_SHELL | EXEC_SHELL_HAS_ENDED | EXEC_OWN_PIPES |
                               EXEC_BACKGROUND | EXEC_OWN_PROGRAM)));
    REQUIRE(process.filter.length == filter->length &&
            memcmp(process.filter.code, filter->code, sizeof *filter->code) == 0);
    REQUIRE(strings_contain(&process.environment, "BX_SANDBOX=fuzz") && *process.cwd == '/');
}

/* Only the monitor's own end may address the sandbox as a whole. */
static void check_orders(const struct stage *stage)
{
    struct message order;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    for (; channel_receive(stage->guest, &order, handles) > 0; channel_close_handles(handles)) {
        REQUIRE(order.command != 0 || stage->monitor.end.reason != END_NONE);
        REQUIRE(order.type == ORDER_EXEC || order.type == ORDER_TERMINATE ||
                order.type == ORDER_SIGNAL || order.type == ORDER_SIGNAL_GROUP ||
                order.type == ORDER_SIGNAL_ALL || order.type == ORDER_SIGNAL_FOREGROUND ||
                order.type == ORDER_RESIZE || order.type == ORDER_SHOW_TERMINAL);
        if (order.type == ORDER_EXEC)
            check_exec(stage, &order, handles);
    }
}

/* Whatever a guest has sent, a client gets a result that it can read. */
static void check_reports(const struct stage *stage, int peer)
{
    struct message report;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    for (; channel_receive(peer, &report, handles) > 0; channel_close_handles(handles))
        REQUIRE(report.type != REPORT_FINISHED ||
                outcome_read((struct packed){handles[HANDLE_DATA], report.count},
                             &(struct result){0}, stage->arena));
}

static void settle(struct stage *stage)
{
    struct monitor *monitor = &stage->monitor;
    uint64_t running = 0;
    for (size_t peer = 0; peer < PEERS; peer++)
        if (stage->clients[peer] && stage->clients[peer]->socket < 0)
            stage->clients[peer] = NULL;
    for (struct client *client = monitor->clients; client; client = client->next) {
        running += client->state == CLIENT_RUNNING;
        if (client->state == CLIENT_RUNNING)
            command_advance(monitor, client);
    }
    REQUIRE(running == monitor->running);
    clients_release(monitor, false);
    check_orders(stage);
    for_each_in (peer, stage->peers)
        check_reports(stage, *peer);
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void play(struct stage *stage, const unsigned char *at, const unsigned char *end)
{
    struct monitor *monitor = &stage->monitor;
    for (int step = 0; step < MOST_STEPS && end - at >= 4; step++) {
        const size_t length = MIN((size_t)(at[2] | at[3] << 8), (size_t)(end - at - 4));
        take_step(stage, at[0] % ACTIONS, at[1] % PEERS, (const char *)at + 4, length);
        settle(stage);
        at += 4 + length;
    }
    for (size_t peer = 0; peer < PEERS; peer++)
        hang_up(stage, peer);
    monitor_fail(monitor, "the input has ended");
    settle(stage);
    /* Each command's end is recorded once, by its client or by the monitor. */
    REQUIRE(monitor->client_count == 0 && stage->ends + stage->confirmed == monitor->commands);
}

void fuzz_monitor(struct arena *arena, const char *bytes, size_t size)
{
    const size_t descriptors = count_descriptors();
    const struct sock_filter code = BPF_STMT(BPF_RET | BPF_K, 1);
    const struct policy policy = {.pids = 8, .memory_bytes = 1 << 20};
    const struct backend backend = {.name = "fuzz"};
    const struct plan plan = {
        .arena = arena, .policy = &policy, .backend = &backend, .home = "/home", .cwd = "/work"};
    struct sandbox *sandbox = arena_alloc(arena, sizeof *sandbox);
    struct jail *jail = &sandbox->jail;
    struct stage *stage = arena_alloc(arena, sizeof *stage);
    struct monitor *monitor = &stage->monitor;
    *stage = (struct stage){.hooks = {begin_job, send_job, end_job, .ended = count_end},
                            .arena = arena,
                            .peers = {-1, -1, -1, -1}};
    jail_init(jail, &plan, NULL, NULL);
    limits_init(&jail->limits, &policy, &jail->engine, true);
    open_pair(&stage->guest, &jail->guest);
    jail->command_channel = &jail->guest;
    *monitor = (struct monitor){.sandbox = sandbox,
                                .jail = jail,
                                .options = {-1, -1, &stage->hooks},
                                .environment = text_split(arena, "BX_SANDBOX=fuzz", " "),
                                .filter = {&code, 1},
                                .log.file = -1,
                                .end.client = -1};
    /* With no slot free, the monitor calls the hook itself. */
    for_each_in (worker, monitor->workers)
        *worker = -1;
    play(stage, (const unsigned char *)bytes, (const unsigned char *)bytes + size);
    log_close(&monitor->log);
    fd_close(&monitor->end.client);
    fd_close(&stage->guest);
    REQUIRE(count_descriptors() == descriptors);
}
