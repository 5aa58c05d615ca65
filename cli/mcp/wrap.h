/* bx mcp wrap: rewrites an MCP client's configuration so that each local server starts under bx.
 * wrap/internal.h lists the steps. */
#pragma once

#include "backends/base/text.h"

struct wrapping {
    struct arena *arena;
    struct strings profiles; /* [SERVER=]PROFILE */
    struct strings secrets;  /* [SERVER=]NAME@HOST */
    struct strings notes;    /* lines for the user */
};

/* Prints the wrapped configuration, or with `write`, replaces the file and keeps a backup. */
bool wrap_file(struct wrapping *wrapping, const char *path, bool write, struct error *error);
