/* The lanes. */
#include "backends/microvm/tunnel/tunnel.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* Lanes are not read while the wire has this much to send. */
enum { FULL_WIRE = 256 << 10 };

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static void unblock(int fd)
{
    if (fd >= 0)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void tunnel_add(struct tunnel *tunnel, uint32_t id, enum lane_manner manner, int from, int to)
{
    if (tunnel->count == MOST_LANES || (from < 0 && to < 0)) {
        fd_close(&from);
        fd_close(&to);
        wire_send(&tunnel->wire, FRAME_END, id, NULL, 0);
        wire_send(&tunnel->wire, FRAME_BROKEN, id, NULL, 0);
        return;
    }
    unblock(from);
    unblock(to);
    tunnel->lanes[tunnel->count++] =
        (struct lane){.id = id, .manner = manner, .from = from, .to = to};
}

void tunnel_add_socket(struct tunnel *tunnel, uint32_t id, int socket)
{
    int twin = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 3);
    if (twin < 0)
        fd_close(&socket);
    tunnel_add(tunnel, id, LANE_PLAIN, socket, twin);
}

static ssize_t peek(int source, char *into, size_t size)
{
    off_t offset = lseek(source, 0, SEEK_CUR);
    int ends[2];
    if (offset >= 0)
        return pread(source, into, size, offset);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    auto_fd reading = ends[0];
    auto_fd writing = ends[1];
    ssize_t copied = tee(source, writing, size, SPLICE_F_NONBLOCK);
    return copied <= 0 ? copied : read(reading, into, size);
}

static bool may_send(const struct lane *lane)
{
    return lane->from >= 0 && lane->in_flight < (lane->manner == LANE_PEEKS ? 1 : LANE_WINDOW);
}

static void send_some(struct tunnel *tunnel, struct lane *lane)
{
    char chunk[LARGEST_FRAME];
    size_t room = MIN(sizeof chunk, LANE_WINDOW - lane->in_flight);
    ssize_t got =
        lane->manner == LANE_PEEKS ? peek(lane->from, chunk, room) : read(lane->from, chunk, room);
    if (got > 0) {
        lane->in_flight += (size_t)got;
        wire_send(&tunnel->wire, FRAME_DATA, lane->id, chunk, (size_t)got);
    } else if (got == 0 || !would_block()) {
        fd_close(&lane->from);
        wire_send(&tunnel->wire, FRAME_END, lane->id, NULL, 0);
    }
}

/* Each report is a trip through the emulator, so a plain lane saves them up. */
static void report_taken(struct tunnel *tunnel, struct lane *lane, bool final)
{
    int left = 0;
    if (lane->manner != LANE_AWAITS_READ
            ? lane->unread < LANE_WINDOW / 4
            : lane->unread == 0 || ioctl(lane->to, FIONREAD, &left) < 0 || (left > 0 && !final))
        return;
    uint32_t taken = (uint32_t)(lane->unread - MIN((size_t)left, lane->unread));
    lane->unread = 0;
    wire_send(&tunnel->wire, FRAME_TAKEN, lane->id, &taken, sizeof taken);
}

static void stop_writing(struct tunnel *tunnel, struct lane *lane, bool broken)
{
    report_taken(tunnel, lane, true);
    if (broken)
        wire_send(&tunnel->wire, FRAME_BROKEN, lane->id, NULL, 0);
    shutdown(lane->to, SHUT_WR);
    fd_close(&lane->to);
    free(lane->pending);
    lane->pending = NULL;
    lane->pending_length = 0;
}

static void write_some(struct tunnel *tunnel, struct lane *lane)
{
    ssize_t written =
        lane->pending_length ? write(lane->to, lane->pending, lane->pending_length) : 0;
    if (written > 0) {
        lane->pending_length -= (size_t)written;
        lane->unread += (size_t)written;
        memmove(lane->pending, lane->pending + written, lane->pending_length);
    }
    bool broken = written < 0 && !would_block();
    if (broken || (lane->ending && lane->pending_length == 0))
        stop_writing(tunnel, lane, broken);
    else
        report_taken(tunnel, lane, false);
}

static void take_data(struct tunnel *tunnel, struct lane *lane, const struct frame *frame)
{
    if (lane->to < 0)
        return;
    if (frame->length > LANE_WINDOW - lane->pending_length) {
        wire_fail(&tunnel->wire, "sent more than its window");
    } else if (!lane->pending && !(lane->pending = malloc(LANE_WINDOW))) {
        stop_writing(tunnel, lane, true);
    } else {
        memcpy(lane->pending + lane->pending_length, frame->bytes, frame->length);
        lane->pending_length += frame->length;
        /* The news of a terminal's modes comes just after the output, and must be passed on first.
         */
        if (lane->id != LANE_TERMINAL)
            write_some(tunnel, lane);
    }
}

static void take_receipt(struct tunnel *tunnel, struct lane *lane, const struct frame *frame)
{
    char discarded[LARGEST_FRAME];
    uint32_t taken;
    if (!wire_take(&tunnel->wire, frame, &taken, sizeof taken))
        return;
    if (taken > lane->in_flight) {
        wire_fail(&tunnel->wire, "took more than it was sent");
        return;
    }
    lane->in_flight -= taken;
    if (lane->manner == LANE_PEEKS && lane->from >= 0 &&
        read(lane->from, discarded, MIN(taken, sizeof discarded)) < 0)
        fd_close(&lane->from);
}

static void take_frame(struct tunnel *tunnel, struct lane *lane, const struct frame *frame)
{
    if (frame->type == FRAME_DATA) {
        take_data(tunnel, lane, frame);
    } else if (frame->type == FRAME_TAKEN) {
        take_receipt(tunnel, lane, frame);
    } else if (frame->type == FRAME_BROKEN) {
        shutdown(lane->from, SHUT_RD);
        fd_close(&lane->from);
    } else if (lane->to >= 0) {
        lane->ending = true;
        write_some(tunnel, lane);
    }
}

bool tunnel_next(struct tunnel *tunnel, struct frame *frame)
{
    while (wire_next(&tunnel->wire, frame)) {
        if (frame->type > FRAME_BROKEN)
            return true;
        /* A frame may cross the end of its lane on the way. */
        for (size_t i = 0; i < tunnel->count; i++) {
            if (tunnel->lanes[i].id == frame->lane) {
                take_frame(tunnel, &tunnel->lanes[i], frame);
                break;
            }
        }
    }
    return false;
}

static void drop_finished(struct tunnel *tunnel)
{
    size_t kept = 0;
    for (size_t i = 0; i < tunnel->count; i++)
        if (tunnel->lanes[i].from >= 0 || tunnel->lanes[i].to >= 0)
            tunnel->lanes[kept++] = tunnel->lanes[i];
    tunnel->count = kept;
}

static void move_lanes(struct tunnel *tunnel, const struct pollfd *waits)
{
    for (struct lane *lane = tunnel->lanes; lane < tunnel->lanes + tunnel->count;
         lane++, waits += 2) {
        if (waits[0].revents && wire_backlog(&tunnel->wire) < FULL_WIRE)
            send_some(tunnel, lane);
        /* A hang-up with nothing to write would wake the loop for ever. */
        if (waits[1].revents & (POLLERR | POLLHUP))
            stop_writing(tunnel, lane, true);
        else if (lane->to >= 0 && (waits[1].revents || lane->manner == LANE_AWAITS_READ))
            write_some(tunnel, lane);
    }
}

void tunnel_wait(struct tunnel *tunnel, struct pollfd *own, size_t own_count, int64_t until)
{
    struct wire *wire = &tunnel->wire;
    struct pollfd waits[MOST_OWN_WAITS + 1 + 2 * MOST_LANES];
    struct pollfd *next = mempcpy(waits, own, own_count * sizeof *own);
    wire_flush(wire);
    drop_finished(tunnel);
    *next++ = (struct pollfd){wire->fd, (short)(POLLIN | (wire_backlog(wire) ? POLLOUT : 0)), 0};
    for (const struct lane *lane = tunnel->lanes; lane < tunnel->lanes + tunnel->count; lane++) {
        bool reading = may_send(lane) && wire_backlog(wire) < FULL_WIRE;
        *next++ = (struct pollfd){reading ? lane->from : -1, POLLIN, 0};
        *next++ = (struct pollfd){lane->to, lane->pending_length ? POLLOUT : 0, 0};
    }
    if (poll(waits, (nfds_t)(next - waits), clock_poll_timeout(until)) < 0 && errno != EINTR)
        wire_fail(wire, "cannot be waited for");
    memcpy(own, waits, own_count * sizeof *own);
    if (waits[own_count].revents & ~POLLOUT)
        wire_fill(wire);
    move_lanes(tunnel, waits + own_count + 1);
}

void tunnel_settle(struct tunnel *tunnel)
{
    for (struct lane *lane = tunnel->lanes; lane < tunnel->lanes + tunnel->count; lane++)
        if (lane->manner == LANE_AWAITS_READ && lane->to >= 0)
            stop_writing(tunnel, lane, true);
}

bool tunnel_is_sending(const struct tunnel *tunnel)
{
    for (const struct lane *lane = tunnel->lanes; lane < tunnel->lanes + tunnel->count; lane++)
        if (lane->id < FIRST_SOCKET_LANE ? lane->from >= 0 : may_send(lane))
            return true;
    return false;
}

bool tunnel_is_writing(const struct tunnel *tunnel)
{
    for (const struct lane *lane = tunnel->lanes; lane < tunnel->lanes + tunnel->count; lane++)
        if (lane->id < FIRST_SOCKET_LANE && lane->pending_length > 0)
            return true;
    return false;
}
