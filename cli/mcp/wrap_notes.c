/* Tells the user what a wrapped server may still need in order to work. */
#include "backends/base/path.h"
#include "cli/mcp/wrap.h"

void wrap_note(const struct server_entry *entry, const char *text)
{
    vector_push(entry->arena, &entry->wrapping->notes,
                text_format(entry->arena, "%s: %s", entry->name, text));
}

void wrap_advise(const struct server_entry *entry)
{
    const struct policy *policy = &entry->resolved.policy;
    const char *program = path_name(entry->command.count ? entry->command.items[0] : "");
    bool npx = text_in_list(program, "npx bunx pnpx", ' ');
    if (npx || text_in_list(program, "uvx pipx", ' '))
        wrap_note(entry,
                  text_format(entry->arena,
                              "%s downloads the server when it starts. Either install it, and "
                              "name its program; or in its profile put %s in "
                              "network.egress_allowlist, and set filesystem.cache = %s:%s",
                              program,
                              npx ? "the host that `npm config get registry` prints"
                                  : "your Python index's hosts",
                              program, npx ? "~/.npm" : "~/.cache"));
    if (text_in_list(program, "docker podman", ' '))
        wrap_note(entry,
                  "it needs a container engine, which a sandbox has not; import its image and "
                  "run that, as in bx-image(1)");
    if (json_object_get(entry->server, "cwd") && policy->workspace == WORKSPACE_NONE)
        wrap_note(entry, "it starts in an empty /work, not in its `cwd`; name that as "
                         "filesystem.workspace in a profile");
    if (json_object_get(entry->server, "envFile"))
        wrap_note(entry,
                  "the variables of its `envFile` are passed in only if its profile names them");
    for_each (word, &entry->command) {
        const char *named = path_expand_home(
            entry->arena, **word == '-' && strchr(*word, '=') ? strchr(*word, '=') + 1 : *word);
        const char *cwd = json_text_at(entry->server, "cwd");
        const char *real =
            named && *named && (*named == '/' || *cwd)
                ? path_real(entry->arena, path_join(entry->arena, *cwd ? cwd : "/", named))
                : NULL;
        bool granted =
            !real || path_below(real, "/usr") ||
            (policy->workspace == WORKSPACE_NAMED && path_below(real, policy->workspace_path));
        for_each (grant, &policy->grants) {
            const char *source =
                grant->source ? path_expand_home(entry->arena, grant->source) : NULL;
            granted |= real && source && (source = path_real(entry->arena, source)) &&
                       path_below(real, source);
        }
        if (!granted)
            wrap_note(entry, text_format(entry->arena,
                                         "%s is not granted; unless it is a toolchain's, add it to "
                                         "filesystem.ro or filesystem.rw in a profile",
                                         real));
    }
}
