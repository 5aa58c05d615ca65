/* Sockets for doors. */
#include "backends/guest/door.h"

#include "backends/base/address.h"
#include "backends/base/fd.h"
#include "backends/jail/engine.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/un.h>

static int open_local(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int door_listen(const char *door)
{
    union address address;
    struct sockaddr_un local;
    if (!door_is_path(door))
        return address_parse_endpoint(door, &address) ? address_listen(&address, SOCK_STREAM) : -1;
    auto_fd listener = open_local(door, &local);
    return listener >= 0 && bind(listener, (struct sockaddr *)&local, sizeof local) == 0 &&
                   listen(listener, SOMAXCONN) == 0
               ? fd_take(&listener)
               : -1;
}

int door_connect(const char *door)
{
    union address address;
    struct sockaddr_un local;
    if (!door_is_path(door))
        return address_parse_endpoint(door, &address) ? address_connect(&address, 0) : -1;
    /* By descriptor, since a path can be longer than an address. */
    auto_fd root = open(GUEST_ROOT, O_PATH | O_CLOEXEC);
    auto_fd file = root < 0 ? -1 : fd_open(root, door, O_PATH, RESOLVE_IN_ROOT);
    auto_fd caller = file < 0 ? -1 : open_local(fd_name(file).path, &local);
    return caller >= 0 && connect(caller, (struct sockaddr *)&local, sizeof local) == 0
               ? fd_take(&caller)
               : -1;
}
