#include "backends/base/socket.h"

#include "backends/base/fd.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Names the socket through the directory's descriptor, since a socket's path may have only 107
 * bytes. */
static int open_socket(int directory, const char *name, bool listening)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%.64s", fd_name(directory).path, name);
    auto_fd end = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool opened =
        end >= 0 && (listening ? bind(end, (struct sockaddr *)&address, sizeof address) == 0 &&
                                     listen(end, SOMAXCONN) == 0
                               : connect(end, (struct sockaddr *)&address, sizeof address) == 0);
    return opened ? fd_take(&end) : -1;
}

int socket_listen_at(int directory, const char *name)
{
    return open_socket(directory, name, true);
}

int socket_connect_at(int directory, const char *name)
{
    return open_socket(directory, name, false);
}

bool socket_peer_is_own(int connection)
{
    struct ucred peer;
    const char *const kinds[] = {"pid", "user"};
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid())
        return false;
    for_each_in (kind, kinds) {
        char theirs[64];
        char ours[64];
        struct stat both[2];
        snprintf(theirs, sizeof theirs, "/proc/%d/ns/%s", peer.pid, *kind);
        snprintf(ours, sizeof ours, "/proc/self/ns/%s", *kind);
        if (stat(theirs, &both[0]) < 0 || stat(ours, &both[1]) < 0 ||
            !same_file(&both[0], &both[1]))
            return false;
    }
    return true;
}
