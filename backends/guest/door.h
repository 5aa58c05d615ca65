/* A door is an address that is listened on inside a guest, and stands for the same address in the
 * jail: the path of a Unix stream socket, or ADDRESS:PORT. */
#pragma once

#include <stdbool.h>

enum { MOST_DOORS = 1100 };

static inline bool door_is_path(const char *door)
{
    return *door == '/';
}

/* Each returns a socket that does not block, or -1 with errno set. */
int door_listen(const char *door);
int door_connect(const char *door);
