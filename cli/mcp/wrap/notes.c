/* Tells the user what a wrapped server may still need in order to work. */
#include "backends/base/path.h"
#include "cli/mcp/wrap/internal.h"

#include <stdarg.h>
#include <stdio.h>

void wrap_note(const struct server_entry *entry, const char *format, ...)
{
    struct arena *arena = entry->wrapping->arena;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(entry->arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    vector_push(arena, &entry->wrapping->notes,
                text_format(arena, "%.200s: %s", entry->name, text));
}

void note_needs(const struct server_entry *entry)
{
    const char *program = path_name(entry->command.count ? entry->command.items[0] : "");
    bool npx = text_in_list(program, "npx bunx pnpx", ' ');
    if (npx || text_in_list(program, "uvx pipx", ' '))
        wrap_note(entry,
                  "%s downloads the server when it starts. Either install it, and name its "
                  "program; or in its profile put %s in network.egress_allowlist, and set "
                  "filesystem.cache = %s:%s",
                  program,
                  npx ? "the host that `npm config get registry` prints"
                      : "your Python index's hosts",
                  program, npx ? "~/.npm" : "~/.cache");
    if (text_in_list(program, "docker podman", ' '))
        wrap_note(entry,
                  "it needs a container engine, which a sandbox has not; import its image and "
                  "run that, as in bx-image(1)");
    if (text_equal(node_text_at(entry->server, "sandboxEnabled"), "true"))
        wrap_note(entry, "warning: bx may not start in the client's own sandbox; turn "
                         "`sandboxEnabled` off");
    if (text_equal(node_text_at(entry->server, "remote"), "true"))
        wrap_note(entry, "warning: with `remote`, it may start on another machine, which then "
                         "needs bx at the same path");
    if (node_get(node_get(entry->server, "dev"), "debug"))
        wrap_note(entry, "warning: the client's debugger cannot reach it; remove `dev.debug`");
}
