/* Saves and restores a machine through QMP, QEMU's control protocol. Its memory is in a file that
 * QEMU maps, so only the state of the devices is migrated. No guest has run yet. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/microvm/bridge/emulator.h"

#include <errno.h>
#include <jansson.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define STREAM "{\"uri\":\"fd:state\"}"

enum { LARGEST_STATE = 32 << 20 };

static bool await(struct emulator *emulator, int fd, short events, struct error *error)
{
    struct pollfd waits[] = {{fd, events, 0}, {emulator->console, POLLIN, 0}};
    while (!waits[0].revents) {
        waits[1].fd = emulator->console;
        if (clock_now() >= emulator->deadline ||
            poll(waits, COUNT_OF(waits), clock_poll_timeout(emulator->deadline)) <= 0)
            return fail(error, "it does not answer");
        if (waits[1].revents)
            emulator_read_console(emulator);
    }
    return true;
}

/* The next line as JSON. It is read no further than its end, so that nothing need be kept. */
static json_t *read_reply(struct emulator *emulator, struct error *error)
{
    char line[4096];
    for (size_t length = 0; length < sizeof line;) {
        if (!await(emulator, emulator->monitor, POLLIN, error))
            return NULL;
        ssize_t got = recv(emulator->monitor, line + length, sizeof line - length, MSG_PEEK);
        const char *end = got > 0 ? memchr(line + length, '\n', (size_t)got) : NULL;
        got = end ? end + 1 - (line + length) : got;
        if (got <= 0 || read(emulator->monitor, line + length, (size_t)got) != got)
            break;
        length += (size_t)got;
        json_t *reply = end ? json_loadb(line, length, 0, NULL) : NULL;
        if (reply)
            return reply;
    }
    error_set(error, "it has stopped");
    return NULL;
}

/* Waits for the answer to a command, or for the end of a migration. */
static bool expect(struct emulator *emulator, bool migration, struct error *error)
{
    for (json_t *reply; (reply = read_reply(emulator, error));) {
        const char *complaint = NULL;
        const char *status = "";
        json_unpack(reply, "{s?{ss} s?{s?s}}", "error", "desc", &complaint, "data", "status",
                    &status);
        bool done =
            migration ? text_equal(status, "completed") : !!json_object_get(reply, "return");
        bool failed = complaint || text_equal(status, "failed");
        if (failed)
            error_set(error, "%s", complaint ? complaint : "the snapshot's migration failed");
        json_decref(reply);
        if (done || failed)
            return done;
    }
    return false;
}

/* `attached` is a descriptor to send along, or -1. */
static bool command(struct emulator *emulator, const char *name, const char *arguments,
                    int attached, struct error *error)
{
    auto_arena arena = {0};
    char *text = text_format(&arena, "{\"execute\":\"%s\",\"arguments\":%s}", name, arguments);
    if (!fd_send(emulator->monitor, text, strlen(text), &attached, attached >= 0))
        return fail(error, "it has stopped");
    return expect(emulator, false, error);
}

/* Returns the bridge's end of the stream that the next migration will use. */
static int open_stream(struct emulator *emulator, struct error *error)
{
    static const char capabilities[] =
        "{\"capabilities\":[{\"capability\":\"x-ignore-shared\",\"state\":true},"
        "{\"capability\":\"events\",\"state\":true}]}";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(error, "cannot make a stream for its state");
        return -1;
    }
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    bool ready = command(emulator, "qmp_capabilities", "{}", -1, error) &&
                 command(emulator, "migrate-set-capabilities", capabilities, -1, error) &&
                 command(emulator, "getfd", "{\"fdname\":\"state\"}", theirs, error);
    return ready ? fd_take(&ours) : -1;
}

bool emulator_save(struct emulator *emulator, int file, off_t offset, struct error *error)
{
    auto_arena arena = {0};
    auto_fd stream = open_stream(emulator, error);
    if (stream < 0 || !command(emulator, "stop", "{}", -1, error) ||
        !command(emulator, "migrate", STREAM, -1, error))
        return false;
    size_t size = 0;
    const char *state = fd_read_all(&arena, stream, LARGEST_STATE, &size);
    if (!state || lseek(file, offset, SEEK_SET) < 0 || !fd_write_all(file, state, size))
        return fail_errno(error, "cannot keep its state");
    return expect(emulator, true, error);
}

bool emulator_restore(struct emulator *emulator, int file, off_t offset, struct error *error)
{
    auto_arena arena = {0};
    size_t size = 0;
    const char *state =
        lseek(file, offset, SEEK_SET) < 0 ? NULL : fd_read_all(&arena, file, LARGEST_STATE, &size);
    if (!state)
        return fail_errno(error, "cannot read the snapshot");
    auto_fd stream = open_stream(emulator, error);
    if (stream < 0 || !command(emulator, "migrate-incoming", STREAM, -1, error))
        return false;
    for (ssize_t sent = 0; size > 0 && sent >= 0; state += sent, size -= (size_t)sent) {
        if (!await(emulator, stream, POLLOUT, error))
            return false;
        if ((sent = send(stream, state, size, MSG_DONTWAIT | MSG_NOSIGNAL)) < 0)
            break; /* QEMU says why */
    }
    shutdown(stream, SHUT_WR);
    return expect(emulator, true, error) && command(emulator, "cont", "{}", -1, error);
}
