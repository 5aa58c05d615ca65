/* Reads a client's configuration, and prints or saves it with its servers wrapped. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/mcp/wrap/internal.h"
#include "cli/report/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_CONFIGURATION = 64 << 20, MOST_BACKUPS = 1000 };

/* The name decides. Without a known suffix, as for a pipe, the first character does. */
static enum syntax syntax_of(const char *path, const char *text)
{
    if (text_ends_with(path, ".toml"))
        return SYNTAX_TOML;
    if (text_ends_with(path, ".json") || text_ends_with(path, ".jsonc"))
        return SYNTAX_JSON;
    return strspn(text + strspn(text, "\ufeff \t\r\n"), "{/") > 0 ? SYNTAX_JSON : SYNTAX_TOML;
}

static bool is_unchanged(const char *path, const struct stat *read)
{
    struct stat now;
    return stat(path, &now) == 0 && same_file(&now, read) && now.st_size == read->st_size &&
           now.st_mtim.tv_sec == read->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == read->st_mtim.tv_nsec;
}

/* The file may hold keys, so a group that it did not have gets no access. */
static bool copy_access(int file, const struct stat *info)
{
    if (fchown(file, geteuid() == 0 ? info->st_uid : (uid_t)-1, info->st_gid) == 0)
        return fchmod(file, info->st_mode & 0777) == 0;
    return geteuid() != 0 && fchmod(file, info->st_mode & 0707) == 0;
}

/* The old file itself becomes the backup, and no earlier backup is lost. Returns its path. */
static const char *link_backup(struct arena *arena, const char *real)
{
    const char *backup = text_format(arena, "%s.bak", real);
    for (int number = 2; link(real, backup) < 0; number++) {
        if (errno != EEXIST || number > MOST_BACKUPS)
            return NULL;
        backup = text_format(arena, "%s.bak%d", real, number);
    }
    return backup;
}

static bool replace_file(const struct document *document, const char *path, const struct stat *info,
                         struct error *error)
{
    struct arena *arena = document->arena;
    const char *real = path_real(arena, path);
    const char *backup = NULL;
    if (!real)
        return fail_errno(error, "cannot find it");
    char *temporary = text_format(arena, "%s.XXXXXX", real);
    auto_fd file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return fail_errno(error, "cannot replace it");
    bool written = fd_write_all(file, document->text, document->length) &&
                   copy_access(file, info) && fsync(file) == 0;
    if (written && !is_unchanged(real, info)) {
        error_set(error, "another program has saved it meanwhile, so it is left as it is");
        error_advise(error, "close the client, and try again");
    } else if (written && (backup = link_backup(arena, real)) && rename(temporary, real) == 0) {
        message_note(text_format(arena, "wrote %s; the old one is %s", path, backup));
        return true;
    } else {
        error_set_errno(error, "cannot replace it");
    }
    unlink(temporary);
    return false;
}

bool wrap_file(struct wrapping *wrapping, const char *path, bool write, struct error *error)
{
    struct document document = {.arena = wrapping->arena};
    struct stat info;
    if (text_ends_with(path, ".yaml") || text_ends_with(path, ".yml")) {
        error_set(error, "bx reads JSON and TOML, and not YAML");
        return fail_advising(error, "put `bx run -p mcp --` before each server's command by hand");
    }
    auto_fd file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0 ||
        !(document.text =
              fd_read_all(document.arena, file, LARGEST_CONFIGURATION, &document.length)))
        return fail_errno(error, "cannot read it");
    if (write && !S_ISREG(info.st_mode))
        return fail(error, "it is not a regular file, so --write cannot replace it");
    const char *before = document.text;
    document.syntax = syntax_of(path, before);
    const char *here = path_real(document.arena, ".");
    if (!wrap_document(wrapping, &document, path_join(document.arena, here ? here : "/", path),
                       error))
        return false;
    for_each (line, &wrapping->notes)
        message_note(*line);
    if (!write)
        return fd_write_all(STDOUT_FILENO, document.text, document.length) ||
               fail_errno(error, "cannot print it");
    return text_equal(before, document.text) || replace_file(&document, path, &info, error);
}
