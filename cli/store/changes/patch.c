/* Shows a kept run as a patch. git writes the patch, since git is to read it: both sides go into a
 * temporary repository as two commits. That git runs without the user's and the project's
 * settings. */
#include "cli/store/changes/patch.h"

#include "backends/base/fd.h"
#include "backends/base/program.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "cli/store/changes/worktrees.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The caller's PATH is not used, because it may lead into the project. */
#define GIT_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin"

/* git holds a file in memory to count its lines, so --stat shows only the size of a larger file. */
#define LARGEST_COUNTED (2 * MIB)

struct patch {
    const struct kept *kept;
    const struct patch_request *request;
    struct arena *arena;
    const struct project *project;
    int repository;
    const char *git;
    struct changes parts[2]; /* what `git apply` can take, and what is only to be read */
    struct changes large;    /* files that are too large to give to git */
};

static void show_line(const struct patch *patch, const char *line)
{
    patch->request->line(patch->request->context, line, strlen(line));
}

/* Shows a comment line. `git apply` ignores everything before the first file. */
static void show_comment(const struct patch *patch, const char *what, const char *path)
{
    show_line(patch,
              text_format(patch->arena, "# %s%s\n", what, text_printable(patch->arena, path)));
}

static bool has_content(const struct side *side)
{
    return S_ISREG(side->mode) || S_ISLNK(side->mode);
}

static int open_old(const struct patch *patch, const struct change *change)
{
    return change->old.blob ? kept_open_bytes(patch->kept, change, &change->old)
                            : project_read_file(patch->project, change->path);
}

/* Comments on what a patch cannot express: empty directories and most changes of mode. */
static void comment_on_modes(const struct patch *patch, const struct change *change,
                             const struct change *next)
{
    const mode_t old = change->old.mode;
    const mode_t new = change->new.mode;
    bool leaf = !next || !path_below(next->path, change->path);
    if (leaf && S_ISDIR(old) != S_ISDIR(new))
        show_comment(patch, S_ISDIR(new) ? "new empty directory: " : "deleted empty directory: ",
                     change->path);
    if (!old && !S_ISLNK(new) && new &(S_IWGRP | S_IWOTH))
        show_comment(patch, text_format(patch->arena, "new with mode %04o: ", new & 07777),
                     change->path);
    mode_t executable = S_ISREG(new) && (old ^ new) & S_IXUSR ? 0111 : 0;
    if ((old & S_IFMT) == (new &S_IFMT) && (old ^ new) & 07777 & ~executable)
        show_comment(
            patch, text_format(patch->arena, "mode %04o becomes %04o: ", old & 07777, new & 07777),
            change->path);
}

/* git refuses a link named .gitmodules, and prints a link's target without escaping it. */
static bool is_unsafe_link(const struct change *change, const struct side *side)
{
    struct text_scan scan = {0};
    return S_ISLNK(side->mode) && (strcasecmp(path_name(change->path), ".gitmodules") == 0 ||
                                   text_scan_for_controls(&scan, side->link, strlen(side->link)) ||
                                   text_scan_is_unfinished(&scan));
}

/* Returns whether `git apply` must not make this change, which is then shown as a comment. A stale
 * change would undo the host's own edit. */
static bool is_withheld(const struct patch *patch, const struct change *change)
{
    return patch->request->style == PATCH_EXACT &&
           (change->stale || change->held_back ||
            (change->guard && !patch->request->include_guarded));
}

static void partition_changes(struct patch *patch)
{
    const struct changes *changes = &patch->kept->changes;
    enum marker_kind marker = marker_read(patch->kept).kind;
    uint64_t git_data = 0;
    for_each (change, changes) {
        if (!change_kind(change) || !change_is_among(change, &patch->request->paths))
            continue;
        enum change_state state = change_state_on_host(patch->project, change, marker);
        auto_fd old = S_ISREG(change->old.mode) && (change->old.blob || state == CHANGE_PENDING)
                          ? open_old(patch, change)
                          : -1;
        bool in_git = change_is_in_git(change);
        if (state == CHANGE_CONFLICT)
            show_comment(patch, "conflict, changed on the host since: ", change->path);
        if (change->held_back)
            show_comment(
                patch,
                "held back, since its bytes may be under a name that was left out: ", change->path);
        if (change->guard != PATH_UNGUARDED)
            show_comment(patch,
                         change->guard == PATH_HIDDEN ? "guarded, a hidden file: "
                                                      : "guarded, could run code on the host: ",
                         change->path);
        const char *record = worktree_removed_by(change, patch->arena);
        if (record)
            show_comment(patch, "removes the HEAD, index and reflog of a worktree: ", record);
        if (in_git && change->guard == PATH_UNGUARDED) {
            git_data++;
            continue;
        }
        comment_on_modes(patch, change,
                         change + 1 < changes->items + changes->count ? change + 1 : NULL);
        if (S_ISREG(change->old.mode) && old < 0)
            show_comment(patch, "not shown, since its old bytes cannot be read: ", change->path);
        else if (patch->request->style == PATCH_STAT &&
                 (change->old.size > LARGEST_COUNTED || change->new.size > LARGEST_COUNTED))
            vector_push(patch->arena, &patch->large, *change);
        else if (has_content(&change->old) || has_content(&change->new))
            vector_push(patch->arena,
                        &patch->parts[in_git || is_withheld(patch, change) ||
                                      is_unsafe_link(change, &change->old) ||
                                      is_unsafe_link(change, &change->new)],
                        *change);
    }
    if (git_data > 0)
        show_comment(patch, "changes to git's own data, which only `bx apply` makes: ",
                     units_count(patch->arena, git_data));
}

/* Quotes a path as a C string. git refuses a path through ".git" or "..", so `escape_dot_git` puts
 * "_" before those. `pattern` escapes the path for an attributes file, where it is a pattern. */
static const char *quoted(struct arena *arena, const char *path, bool escape_dot_git, bool pattern)
{
    struct builder text = {.arena = arena};
    builder_format(&text, "\"%s", pattern ? "/" : "");
    for (const char *at = path; *at; at++) {
        if (escape_dot_git && (at == path || at[-1] == '/') &&
            (strncasecmp(at, ".git", 4) == 0 || text_after(at, "../")))
            builder_format(&text, "_");
        builder_format(&text, "%s\\%03o", pattern && strchr("*?[\\", *at) ? "\\\\" : "",
                       (unsigned char)*at);
    }
    return text_format(arena, "%s\"", text.data);
}

/* Copies a file to the stream, and clears `*harmless` if it has terminal control characters. */
static bool write_file(FILE *stream, int file, uint64_t size, bool *harmless)
{
    struct text_scan scan = {0};
    char chunk[65536];
    for (ssize_t got; size > 0; size -= (uint64_t)got) {
        if ((got = read(file, chunk, size < sizeof chunk ? size : sizeof chunk)) <= 0)
            return false;
        *harmless &= !text_scan_for_controls(&scan, chunk, (size_t)got);
        fwrite(chunk, 1, (size_t)got, stream);
    }
    *harmless &= !text_scan_is_unfinished(&scan);
    return true;
}

static bool write_side(const struct patch *patch, FILE *stream, const struct change *change,
                       bool is_new, bool escape_dot_git, struct builder *attributes)
{
    auto_arena arena = {0};
    const struct side *side = is_new ? &change->new : &change->old;
    bool link = S_ISLNK(side->mode);
    bool harmless = true;
    auto_fd file = link     ? -1
                   : is_new ? kept_open_bytes(patch->kept, change, side)
                            : open_old(patch, change);
    struct stat info = {.st_size = link ? (off_t)strlen(side->link) : 0};
    if (!link && fstat(file, &info) < 0)
        return false;
    fprintf(stream, "M %s inline %s\ndata %jd\n%s",
            link                   ? "120000"
            : side->mode & S_IXUSR ? "100755"
                                   : "100644",
            quoted(&arena, change->path, escape_dot_git, false), (intmax_t)info.st_size,
            link ? side->link : "");
    if (!link && !write_file(stream, file, (uint64_t)info.st_size, &harmless))
        return false;
    fputc('\n', stream);
    if (!harmless && !escape_dot_git && patch->request->style == PATCH_EXACT)
        builder_format(attributes, "%s -diff\n", quoted(&arena, change->path, false, true));
    return true;
}

/* Returns the input for git-fast-import(1). It has the branches 00 and 01 for the old and new sides
 * of the first part, and 10 and 11 for the second. */
static int write_commits(const struct patch *patch)
{
    struct builder attributes = {.arena = patch->arena};
    auto_fd file = store_draft(patch->repository);
    FILE *stream = file < 0 ? NULL : fdopen(fcntl(file, F_DUPFD_CLOEXEC, 3), "w");
    bool written = stream != NULL;
    for (int branch = 0; written && branch < 4; branch++) {
        int part = branch / 2;
        bool is_new = branch % 2;
        fprintf(stream, "commit refs/heads/%d%d\ncommitter bx <> 0 +0000\ndata 0\n", part, is_new);
        for_each (change, &patch->parts[part])
            if (has_content(is_new ? &change->new : &change->old))
                written = written && write_side(patch, stream, change, is_new, part, &attributes);
    }
    written = stream && !ferror(stream) & (fclose(stream) == 0) && written;
    bool initialized =
        written && mkdirat(patch->repository, "objects", 0700) == 0 &&
        mkdirat(patch->repository, "refs", 0700) == 0 &&
        store_put(patch->repository, "HEAD", "ref: refs/heads/00\n",
                  strlen("ref: refs/heads/00\n")) &&
        store_put(patch->repository, "attributes", builder_text(&attributes), attributes.length);
    return initialized && lseek(file, 0, SEEK_SET) == 0 ? fd_take(&file) : -1;
}

static bool run_git(const struct patch *patch, const char *arguments, int input, int output,
                    struct error *error)
{
    static const char *const environment[] = {"GIT_DIR=.", "GIT_CONFIG_NOSYSTEM=1",
                                              "GIT_ATTR_NOSYSTEM=1", NULL};
    struct arena *arena = patch->arena;
    struct strings argv =
        text_split(arena,
                   text_format(arena,
                               "%s -c core.bare=true -c core.attributesFile=attributes -c "
                               "core.fsync=none -c core.compression=1 "
                               "-c core.packedGitWindowSize=1m -c core.packedGitLimit=16m "
                               "-c core.deltaBaseCacheLimit=16m "
                               "-c core.protectNTFS=false -c fastimport.unpackLimit=0 %s",
                               patch->git, arguments),
                   " ");
    struct program_call call = {.argv = argv.items,
                                .environment = environment,
                                .directory =
                                    text_format(arena, "%s", fd_name(patch->repository).path),
                                .input = input,
                                .output = output};
    const char *messages = program_output(arena, &call);
    return (messages && call.status == 0) ||
           fail(error, "git cannot make the diff: %s",
                messages ? text_trim(arena, messages, strlen(messages)) : "it does not run");
}

/* Shows the large files in the form that git uses for a binary file. */
static void show_large(const struct patch *patch)
{
    for_each (change, &patch->large)
        show_line(patch, text_format(patch->arena, " %s | Bin %ju -> %ju bytes\n",
                                     text_printable(patch->arena, change->path),
                                     (uintmax_t)change->old.size, (uintmax_t)change->new.size));
    if (patch->large.count > 0 && patch->parts[0].count == 0)
        show_line(patch, text_format(patch->arena, " %zu file%s changed\n", patch->large.count,
                                     patch->large.count == 1 ? "" : "s"));
}

/* If the line is git's total, shows it with the large files added and returns true. */
static bool show_totals(const struct patch *patch, const char *line)
{
    char *after;
    size_t files = strtoul(line, &after, 10) + patch->large.count;
    const char *rest = text_after(after, " file changed");
    rest = rest ? rest : text_after(after, " files changed");
    if (patch->large.count == 0 || !rest || strchr(line, '|'))
        return false;
    show_line(patch, text_format(patch->arena, " %zu files changed%s", files, rest));
    return true;
}

static bool show_part(const struct patch *patch, int part, struct error *error)
{
    enum patch_style style = patch->request->style;
    const char *format = style == PATCH_STAT             ? "--stat=100 --summary"
                         : style == PATCH_EXACT && !part ? "-p --binary"
                                                         : "-p";
    auto_fd file = store_draft(patch->repository);
    if (patch->parts[part].count == 0)
        return true;
    if (file < 0)
        return fail_errno(error, "cannot make room for the diff");
    if (!run_git(patch,
                 text_format(patch->arena, "diff-tree -r -M %s refs/heads/%d0 refs/heads/%d1 --",
                             format, part, part),
                 0, file, error))
        return false;
    FILE *stream = lseek(file, 0, SEEK_SET) < 0 ? NULL : fdopen(fd_take(&file), "r");
    if (!stream)
        return fail_errno(error, "cannot read the diff");
    char *line = NULL;
    size_t capacity = 0;
    bool going = true;
    for (ssize_t length; going && (length = getline(&line, &capacity, stream)) > 0;) {
        if (part)
            show_comment(
                patch, "  ",
                text_copy(patch->arena, line, (size_t)length - (line[length - 1] == '\n')));
        else if (!show_totals(patch, line))
            going = patch->request->line(patch->request->context, line, (size_t)length);
    }
    free(line);
    fclose(stream);
    return true;
}

bool kept_patch(const struct kept *kept, const struct patch_request *request, struct error *error)
{
    auto_arena arena = {0};
    struct patch patch = {.kept = kept,
                          .request = request,
                          .arena = &arena,
                          .git = path_search(&arena, "git", GIT_SEARCH_PATH)};
    const char *draft;
    if (!patch.git) {
        error_set(error, "a diff is made with git, which is not installed");
        return fail_advising(error, "install it; `bx changes %s` lists the paths without it",
                             kept->id);
    }
    auto_fd store = kept_store(&arena, "drafts", error);
    if (store < 0)
        return false;
    /* A project that is gone makes every change a conflict, but they can still be read. */
    auto_project project = project_open(kept, error);
    patch.project = &project;
    auto_fd repository = patch.repository = store_draft_directory(&arena, store, &draft);
    partition_changes(&patch);
    auto_fd commits = repository < 0 ? -1 : write_commits(&patch);
    bool shown = (commits >= 0 || fail_errno(error, "cannot gather the files for the diff")) &&
                 run_git(&patch, "fast-import --quiet", commits, 0, error) &&
                 show_part(&patch, 1, error);
    if (shown)
        show_large(&patch);
    shown = shown && show_part(&patch, 0, error);
    if (repository >= 0)
        store_remove_directory(store, draft);
    return shown;
}
