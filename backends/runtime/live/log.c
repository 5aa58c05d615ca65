/* Both sides of the log: the monitor fills it, and a client copies it. */
#include "backends/runtime/live/log.h"

#include "backends/api/live.h"
#include "backends/base/fd.h"
#include "backends/runtime/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { RING_SIZE = LOG_SIZE + LOG_CHUNK, FOLLOW_INTERVAL_MS = 20 };

static bool create(struct live_log *log)
{
    auto_fd file = memfd_create("log", MFD_CLOEXEC);
    void *ring = file >= 0 && ftruncate(file, sizeof *log->ring) == 0
                     ? mmap(NULL, sizeof *log->ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
    if (ring == MAP_FAILED)
        return false;
    log->ring = ring;
    log->file = fd_take(&file);
    return true;
}

bool log_add(struct live_log *log, int stream, struct error *error)
{
    auto_fd owned = stream;
    if (log->count == MOST_LOG_STREAMS)
        return fail(error, "%d processes write to the sandbox's log already", MOST_LOG_STREAMS);
    if ((!log->ring && !create(log)) || fcntl(owned, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(error, "cannot keep the command's output");
    log->streams[log->count++] = fd_take(&owned);
    log->ring->streams = log->count;
    return true;
}

void log_prepare(const struct live_log *log, struct pollfd *waits)
{
    for (size_t i = 0; i < log->count; i++)
        waits[i] = (struct pollfd){log->streams[i], POLLIN, 0};
}

bool log_take(struct live_log *log, int stream)
{
    char lost[LOG_CHUNK];
    if (!log->ring && !create(log))
        return read(stream, lost, sizeof lost) > 0;
    size_t at = log->ring->total % RING_SIZE;
    ssize_t got = read(stream, log->ring->bytes + at, MIN(RING_SIZE - at, LOG_CHUNK));
    log->ring->total += (uint64_t)MAX(got, 0);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

void log_read(struct live_log *log, const struct pollfd *waits, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        if (!waits[i].revents || log_take(log, log->streams[i]))
            continue;
        close(log->streams[i]);
        log->streams[i] = log->streams[--log->count];
        log->ring->streams = log->count;
    }
}

void log_close(struct live_log *log)
{
    while (log->count > 0)
        close(log->streams[--log->count]);
    if (log->ring)
        munmap(log->ring, sizeof *log->ring);
    log->ring = NULL;
    fd_close(&log->file);
}

static uint64_t oldest_of(const struct log_ring *ring)
{
    uint64_t total = ring->total;
    return total - MIN(total, LOG_SIZE);
}

/* Writes what the ring has from `*next` up to `end`. */
static bool copy_until(const struct log_ring *ring, uint64_t *next, uint64_t end, int out,
                       uint64_t *dropped)
{
    char chunk[LOG_CHUNK];
    while (*next < end) {
        uint64_t start = MIN(MAX(*next, oldest_of(ring)), end);
        size_t at = start % RING_SIZE;
        size_t length = MIN(MIN(end - start, RING_SIZE - at), sizeof chunk);
        memcpy(chunk, ring->bytes + at, length);
        atomic_thread_fence(memory_order_acquire);
        /* The monitor may have overwritten the first of those bytes meanwhile. */
        size_t stale = MIN(MAX(oldest_of(ring), start) - start, length);
        if (!fd_write_all(out, chunk + stale, length - stale))
            return false;
        *dropped += start - *next + stale;
        *next = start + length;
    }
    return true;
}

bool live_copy_log(int connection, int out, bool follow, uint64_t *dropped, struct error *error)
{
    struct pollfd monitor = {connection, POLLIN, 0};
    struct message answer;
    int handles[HANDLE_COUNT];
    channel_no_handles(handles);
    if (poll(&monitor, 1, -1) < 0 || channel_receive(connection, &answer, handles) <= 0)
        return fail(error, "the sandbox has ended");
    auto_fd file = handles[HANDLE_DATA];
    if (file < 0)
        return true;
    struct log_ring *ring = mmap(NULL, sizeof *ring, PROT_READ, MAP_SHARED, file, 0);
    if (ring == MAP_FAILED)
        return fail_errno(error, "cannot read the sandbox's log");
    bool copied = true;
    uint64_t next = 0;
    /* The end is seen before the last copy, so that nothing written in between is missed. */
    for (bool more = true; more && copied;) {
        more = follow && ring->streams > 0 &&
               poll(&monitor, 1, next < ring->total ? 0 : FOLLOW_INTERVAL_MS) == 0;
        copied = copy_until(ring, &next, ring->total, out, dropped) ||
                 fail_errno(error, "cannot write to standard output");
    }
    munmap(ring, sizeof *ring);
    return copied;
}
