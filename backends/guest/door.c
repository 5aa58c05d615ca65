/* Sockets for doors. */
#include "backends/guest/door.h"

#include "backends/base/fd.h"
#include "backends/jail/engine.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_in inet;
};

static int open_socket(const char *door, union address *address, socklen_t *size)
{
    char host[INET_ADDRSTRLEN];
    const char *colon = strrchr(door, ':');
    memset(address, 0, sizeof *address);
    if (door_is_path(door)) {
        address->local.sun_family = AF_UNIX;
        snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s", door);
        *size = sizeof address->local;
    } else {
        snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - door) : 0, door);
        errno = EINVAL;
        if (!colon || inet_pton(AF_INET, host, &address->inet.sin_addr) != 1)
            return -1;
        address->inet.sin_family = AF_INET;
        address->inet.sin_port = htons((uint16_t)strtol(colon + 1, NULL, 10));
        *size = sizeof address->inet;
    }
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int door_listen(const char *door)
{
    union address address;
    socklen_t size;
    auto_fd listener = open_socket(door, &address, &size);
    return listener >= 0 && bind(listener, &address.any, size) == 0 &&
                   listen(listener, SOMAXCONN) == 0
               ? fd_take(&listener)
               : -1;
}

int door_connect(const char *door)
{
    union address address;
    socklen_t size;
    /* By descriptor, since a path can be longer than an address. */
    auto_fd root = door_is_path(door) ? open(GUEST_ROOT, O_PATH | O_CLOEXEC) : -1;
    auto_fd file = root < 0 ? -1 : fd_open(root, door, O_PATH, RESOLVE_IN_ROOT);
    auto_fd caller = open_socket(door_is_path(door) ? fd_name(file).path : door, &address, &size);
    return caller >= 0 && (connect(caller, &address.any, size) == 0 || errno == EINPROGRESS)
               ? fd_take(&caller)
               : -1;
}
