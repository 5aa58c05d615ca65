/* Listens on an endpoint, or connects to one. */
#include "backends/microvm/tunnel/endpoint.h"

#include "backends/base/address.h"
#include "backends/base/fd.h"
#include "backends/base/links.h"
#include "backends/runtime/engine.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>

static int open_local(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int endpoint_listen(const char *endpoint)
{
    union address address;
    struct sockaddr_un local;
    if (!endpoint_is_path(endpoint))
        return address_parse_endpoint(endpoint, &address) ? address_listen(&address, SOCK_STREAM)
                                                          : -1;
    auto_fd listener = open_local(endpoint, &local);
    return listener >= 0 && bind(listener, (struct sockaddr *)&local, sizeof local) == 0 &&
                   listen(listener, SOMAXCONN) == 0
               ? fd_take(&listener)
               : -1;
}

/* Follows links as the guest would. The engine's filter has no openat2 to do that. */
static int open_in_guest_root(const char *path)
{
    auto_fd root = open(GUEST_ROOT, O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : links_open_in_root(root, path);
}

int endpoint_connect(const char *endpoint)
{
    union address address;
    struct sockaddr_un local;
    if (!endpoint_is_path(endpoint))
        return address_parse_endpoint(endpoint, &address) ? address_connect(&address, 0) : -1;
    /* By descriptor, since a path can be longer than an address. */
    auto_fd file = open_in_guest_root(endpoint);
    auto_fd caller = file < 0 ? -1 : open_local(fd_name(file).path, &local);
    return caller >= 0 && connect(caller, (struct sockaddr *)&local, sizeof local) == 0
               ? fd_take(&caller)
               : -1;
}
