/* Wraps each server of a configuration. */
#include "backends/base/path.h"
#include "cli/mcp/wrap/internal.h"

/* Adds each --profile and --secret that this server is a match for to `used`. */
static void note_used_choices(const struct server_entry *entry, struct strings *used)
{
    struct wrapping *wrapping = entry->wrapping;
    const struct strings *const lists[] = {&wrapping->profiles, &wrapping->secrets};
    for_each_in (list, lists) {
        for_each (given, *list) {
            bool named = strchr(*given, '=');
            const char *name = text_copy(entry->arena, *given, strcspn(*given, named ? "=" : "@"));
            if ((named ? text_equal(name, entry->name) : find_variable(entry, name) != NULL) &&
                !strings_contain(used, *given))
                vector_push(wrapping->arena, used, *given);
        }
    }
}

/* Fails if a --profile or a --secret applies to no server. */
static bool check_choices(const struct wrapping *wrapping, const struct strings *used,
                          struct error *error)
{
    const struct strings *const lists[] = {&wrapping->profiles, &wrapping->secrets};
    for_each_in (list, lists) {
        for_each (given, *list) {
            if (strings_contain(used, *given))
                continue;
            if (strchr(*given, '='))
                return fail(error, "no server is named '%.*s'", (int)strcspn(*given, "="), *given);
            if (*list == &wrapping->secrets)
                return fail(error, "no server has %.*s in its `env`", (int)strcspn(*given, "@"),
                            *given);
        }
    }
    return true;
}

bool wrap_document(struct wrapping *wrapping, struct document *document, const char *path,
                   struct error *error)
{
    const char *self = path_real(wrapping->arena, "/proc/self/exe");
    struct found_servers servers = {0};
    struct strings used = {0};
    if (!self)
        return fail_errno(error, "cannot find bx itself");
    if (!document_parse(document, error) || !find_servers(document, &servers, error))
        return false;
    if (servers.count == 0)
        vector_push(wrapping->arena, &wrapping->notes, "the file lists no server");
    const char *project = path ? project_of_file(wrapping->arena, path) : NULL;
    for_each (found, &servers) {
        auto_arena arena = {0};
        struct server_entry entry = {.wrapping = wrapping,
                                     .document = document,
                                     .arena = &arena,
                                     .name = found->node->key,
                                     .server = found->node,
                                     .project = found->project ? found->project : project,
                                     .self = self};
        if (!read_server(&entry, error) || (entry.words.count > 0 && !wrap_server(&entry, error)))
            return fail_within(error, "the server %.100s", entry.name);
        note_used_choices(&entry, &used);
        if (path && entry.options.count + entry.command.count > 0)
            note_unseen_paths(&entry);
    }
    if (!check_choices(wrapping, &used, error))
        return false;
    if (document->edits.count == 0)
        return true;
    *document = document_edited(document);
    /* This parse is only a check, so its tree is not kept. */
    auto_arena scratch = {0};
    struct document result = *document;
    result.arena = &scratch;
    return document_parse(&result, error) || fail_within(error, "the result would not be valid");
}
