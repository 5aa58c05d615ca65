/* Unix sockets in bx's own directories, over which one bx talks to another. They keep the messages'
 * boundaries, and do not block. */
#pragma once

#include <stdbool.h>

/* Both return -1 with errno set. */
int socket_listen_at(int directory, const char *name);
int socket_connect_at(int directory, const char *name);
/* Whether the peer is the caller's own: the same user, and in the same pid and user namespaces. A
 * command in a sandbox may be that user, and is never in those. */
bool socket_peer_is_own(int connection);
