/* Reads a client's configuration, wraps each server in it, and prints or saves the result. */
#include "cli/mcp/wrap.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/report/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_CONFIGURATION = 64 << 20, MOST_BACKUPS = 1000 };

/* Fails if a --profile or a --secret applies to no server. */
static bool check_choices(const struct wrapping *wrapping, const json_t *servers,
                          struct error *error)
{
    const struct strings *const lists[] = {&wrapping->profiles, &wrapping->secrets};
    for_each_in (list, lists) {
        for_each (given, *list) {
            const char *name = text_copy(wrapping->arena, *given, strcspn(*given, "="));
            const char *key = text_copy(wrapping->arena, *given, strcspn(*given, "@"));
            bool known = strchr(*given, '=') ? json_object_get(servers, name) != NULL
                                             : *list == &wrapping->profiles;
            for (void *at = json_object_iter((json_t *)servers); at;
                 at = json_object_iter_next((json_t *)servers, at))
                known |= json_object_get(json_object_get(json_object_iter_value(at), "env"), key) !=
                         NULL;
            if (!known)
                return fail(error,
                            strchr(*given, '=') ? "no server is named '%.100s'"
                                                : "no server has %.100s in its `env`",
                            strchr(*given, '=') ? name : key);
        }
    }
    return true;
}

static void find_server_lists(json_t *holder, json_t *lists)
{
    const char *const names[] = {"mcpServers", "servers"};
    for_each_in (name, names)
        if (json_is_object(json_object_get(holder, *name)))
            json_array_append(lists, json_object_get(holder, *name));
}

bool wrap_configuration(struct wrapping *wrapping, json_t *configuration, struct error *error)
{
    const char *self = path_real(wrapping->arena, "/proc/self/exe");
    json_t *projects = json_object_get(configuration, "projects");
    auto_json lists = json_array();
    auto_json all = json_object();
    find_server_lists(configuration, lists);
    for (void *at = json_object_iter(projects); at; at = json_object_iter_next(projects, at))
        find_server_lists(json_object_iter_value(at), lists);
    for (size_t i = 0; i < json_array_size(lists); i++)
        json_object_update(all, json_array_get(lists, i));
    if (json_array_size(lists) == 0)
        return fail(error, "it has no object `mcpServers`, nor `servers`");
    if (!self)
        return fail_errno(error, "cannot find bx itself");
    if (!check_choices(wrapping, all, error))
        return false;
    for (size_t i = 0; i < json_array_size(lists); i++) {
        json_t *servers = json_array_get(lists, i);
        for (void *at = json_object_iter(servers); at; at = json_object_iter_next(servers, at))
            if (!wrap_server(&(struct server_entry){wrapping, wrapping->arena,
                                                    json_object_iter_key(at),
                                                    json_object_iter_value(at), self},
                             error))
                return fail_within(error, "the server %.100s", json_object_iter_key(at));
    }
    return true;
}

/* Prints the JSON indented, with the fewest digits that keep every number unchanged. */
static const char *indented(struct arena *arena, const json_t *value)
{
    for (size_t digits = 15;; digits++) {
        char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
        auto_json again = text ? json_loads(text, 0, NULL) : NULL;
        const char *kept = text ? text_format(arena, "%s\n", text) : NULL;
        free(text);
        if (json_equal(value, again) || digits == 17)
            return kept;
    }
}

static bool replace_file(struct arena *arena, const char *path, const char *text,
                         struct error *error)
{
    struct stat info;
    const char *real = path_real(arena, path);
    if (!real || stat(real, &info) < 0)
        return fail_errno(error, "cannot find it");
    char *temporary = text_format(arena, "%s.XXXXXX", real);
    auto_fd file = mkostemp(temporary, O_CLOEXEC);
    bool written = file >= 0 && fd_write_all(file, text, strlen(text)) &&
                   (geteuid() != 0 || fchown(file, info.st_uid, info.st_gid) == 0) &&
                   fchmod(file, info.st_mode & 0777) == 0 && fsync(file) == 0;
    /* The old file itself becomes the backup, and no earlier backup is lost. */
    const char *backup = text_format(arena, "%s.bak", real);
    for (int number = 2; written && link(real, backup) < 0; number++) {
        written = errno == EEXIST && number <= MOST_BACKUPS;
        backup = text_format(arena, "%s.bak%d", real, number);
    }
    if (written && rename(temporary, real) == 0) {
        message_note(text_format(arena, "wrote %s; the old one is %s", path, backup));
        return true;
    }
    error_set_errno(error, "cannot replace it");
    unlink(temporary);
    return false;
}

bool wrap_file(struct wrapping *wrapping, const char *path, bool write, struct error *error)
{
    struct arena *arena = wrapping->arena;
    json_error_t parse_error;
    size_t length;
    auto_fd file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    const char *text = file < 0 ? NULL : fd_read_all(arena, file, LARGEST_CONFIGURATION, &length);
    if (!text)
        return fail_errno(error, "cannot read it");
    size_t mark = text_after(text, "\ufeff") ? strlen("\ufeff") : 0;
    auto_json before = json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &parse_error);
    auto_json after = json_deep_copy(before);
    /* jansson quotes the text after " near ", which may be an API key, so that part is left out. */
    if (!before)
        return fail(error, "line %d, column %d: %.*s", parse_error.line, parse_error.column,
                    (int)(strstr(parse_error.text, " near ")
                              ? strstr(parse_error.text, " near ") - parse_error.text
                              : JSON_ERROR_TEXT_LENGTH),
                    parse_error.text);
    if (!wrap_configuration(wrapping, after, error) || !(text = indented(arena, after)))
        return false;
    for_each (line, &wrapping->notes)
        message_note(*line);
    if (!write)
        return fd_write_all(STDOUT_FILENO, text, strlen(text)) ||
               fail_errno(error, "cannot print it");
    return json_equal(before, after) || replace_file(arena, path, text, error);
}
