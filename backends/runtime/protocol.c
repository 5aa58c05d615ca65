/* Sends and receives messages, and the descriptors that travel with them. */
#include "backends/runtime/protocol.h"

#include "backends/base/fd.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

union attachments {
    struct cmsghdr header;
    char space[CMSG_SPACE(HANDLE_COUNT * sizeof(int))];
};

void channel_no_handles(int *handles)
{
    for (int handle = 0; handle < HANDLE_COUNT; handle++)
        handles[handle] = -1;
}

void channel_close_handles(int *handles)
{
    for (int handle = 0; handle < HANDLE_COUNT; handle++)
        fd_close(&handles[handle]);
}

bool channel_open(int *outer, int *inner, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a channel to the sandbox");
    *outer = ends[0];
    *inner = ends[1];
    return true;
}

/* Most messages have no texts, and go without the room for them. */
size_t channel_size(const struct message *message)
{
    return *message->first ? sizeof *message : offsetof(struct message, first);
}

bool channel_send(int channel, const struct message *message)
{
    return channel_send_handles(channel, message, NULL);
}

void channel_offer(int channel, const struct message *message)
{
    send(channel, message, channel_size(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool channel_send_handles(int channel, const struct message *message, const int *handles)
{
    struct message marked = *message;
    int attached[HANDLE_COUNT];
    size_t count = 0;
    marked.handles = 0;
    for (unsigned handle = 0; handles && handle < HANDLE_COUNT; handle++) {
        if (handles[handle] >= 0) {
            marked.handles |= UINT64_C(1) << handle;
            attached[count++] = handles[handle];
        }
    }
    return fd_send(channel, &marked, channel_size(&marked), attached, count);
}

static void send_texts(int channel, struct message *message, const char *first, const char *second)
{
    snprintf(message->first, sizeof message->first, "%s", first);
    snprintf(message->second, sizeof message->second, "%s", second ? second : "");
    channel_send(channel, message);
}

void channel_send_failure(int channel, enum status status, const struct error *error)
{
    struct message failure = {.type = REPORT_FAILED, .number = (int32_t)status};
    send_texts(channel, &failure, error->message, error->remedy);
}

void channel_send_text(int channel, enum message_type type, const char *text)
{
    send_texts(channel, &(struct message){.type = type}, text, NULL);
}

void channel_send_denial(int channel, const struct denial *denial)
{
    struct message denied = {
        .type = REPORT_DENIED, .number = denial->routine, .count = denial->count};
    send_texts(channel, &denied, denial->what, denial->hint);
}

static void take_handles(struct msghdr *packet, uint64_t marks, int *handles)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(packet);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    unsigned slot = 0;
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int), slot++) {
        auto_fd fd = -1;
        memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
        while (slot < HANDLE_COUNT && !(marks & 1U << slot))
            slot++;
        if (handles && slot < HANDLE_COUNT && handles[slot] < 0)
            handles[slot] = fd_take(&fd);
    }
}

static bool finish(struct message *message, size_t size)
{
    message->first[sizeof message->first - 1] = message->second[sizeof message->second - 1] = '\0';
    return size == sizeof *message || size == offsetof(struct message, first);
}

bool channel_parse(struct message *message, const void *bytes, size_t size)
{
    *message = (struct message){0};
    memcpy(message, bytes, size < sizeof *message ? size : sizeof *message);
    return finish(message, size);
}

int channel_receive(int channel, struct message *message, int *handles)
{
    union attachments attached;
    struct iovec body = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &attached,
                            .msg_controllen = sizeof attached};
    *message = (struct message){0};
    /* A peer that closes with messages unread causes one ECONNRESET, ahead of what it had sent. */
    ssize_t size;
    do
        size = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return 0;
    take_handles(&packet, message->handles, handles);
    return finish(message, (size_t)size) && !(packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) ? 1 : -1;
}

bool channel_await(int channel, enum message_type type, struct message *order, int *handles)
{
    while (channel_receive(channel, order, handles) > 0)
        if (order->type == type)
            return true;
    return false;
}
