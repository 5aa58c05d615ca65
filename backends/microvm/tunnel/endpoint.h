/* An endpoint is an address that is listened on inside a guest, and stands for the same address in
 * the jail: the path of a Unix stream socket, or ADDRESS:PORT. */
#pragma once

#include <stdbool.h>

enum { MOST_LISTENERS = 1100 };

static inline bool endpoint_is_path(const char *endpoint)
{
    return *endpoint == '/';
}

/* Each returns a socket that does not block, or -1 with errno set. */
int endpoint_listen(const char *endpoint);
int endpoint_connect(const char *endpoint);
