/* Which changes are applied only on request: those that a tool would later run on the host without
 * being asked to, and those to hidden files. Names are compared as a case-blind file system would.
 */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/kept.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

/* What a git directory holds that is only data. */
#define GIT_DATA                                                                                   \
    "objects refs logs reftable index head orig_head fetch_head merge_head merge_msg merge_mode "  \
    "auto_merge commit_editmsg packed-refs shallow description"
/* What makes a submodule's or a worktree's part of it more than that. */
#define GIT_CONTROL "hooks config config.worktree commondir gitdir info rebase-merge sequencer"

static struct strings components(struct arena *arena, const char *path)
{
    char *lower = text_format(arena, "%s", path);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text_split(arena, lower, "/");
}

bool is_in_git_directory(const char *path)
{
    auto_arena arena = {0};
    struct strings names = components(&arena, path);
    return strings_contain(&names, ".git");
}

/* `names` follow ".git", and end with a NULL. */
static bool is_git_data(const char *const *names)
{
    if (!names[0])
        return false;
    if (text_in_list(names[0], "modules worktrees", ' ')) {
        for (; *names; names++)
            if (text_in_list(*names, GIT_CONTROL, ' '))
                return false;
        return true;
    }
    if (text_equal(names[0], "objects") && names[1] && text_equal(names[1], "info"))
        return !names[2] || !strstr(names[2], "alternates");
    if (names[1] && !names[2] &&
        (text_equal(names[0], "hooks")
             ? text_ends_with(names[1], ".sample")
             : text_equal(names[0], "info") && text_equal(names[1], "exclude")))
        return true;
    return text_in_list(names[0], GIT_DATA, ' ');
}

enum guard guard_by_name(const char *path)
{
    auto_arena arena = {0};
    struct strings names = components(&arena, path);
    for_each (name, &names) {
        if (text_equal(*name, ".git"))
            return is_git_data(name + 1) ? GUARD_NONE : GUARD_RUNS_CODE;
        if (text_in_list(*name, RUN_BY_TOOLS, ' ') ||
            (text_equal(*name, ".cargo") && (!name[1] || text_after(name[1], "config"))))
            return GUARD_RUNS_CODE;
    }
    return GUARD_NONE;
}

/* Any directory with these is a repository to git, which then reads the configuration there. */
static bool is_bare_config(const struct stage *stage, const char *path)
{
    auto_arena arena = {0};
    if (!text_in_list(path_name(path), "config commondir", ' '))
        return false;
    const char *head = path_join(&arena, path_parent(&arena, path), "HEAD");
    auto_fd file = fd_open_beneath(stage->root, path_join(&arena, &WORK_DIRECTORY[1], head),
                                   O_PATH | O_NOFOLLOW);
    return file >= 0;
}

enum guard guard_of_path(const struct view *view, int top, const char *host_path, bool directory)
{
    const char *relative = view->workspace ? path_below(host_path, view->workspace) : NULL;
    if (view_is_own_path(view, host_path) || (relative && guard_by_name(relative)))
        return GUARD_RUNS_CODE;
    for_each (mask, &view->masks) {
        bool covered =
            path_below(host_path, mask->path) || (!directory && path_below(mask->path, host_path));
        if (covered && !text_ends_with(host_path, ".sample"))
            return mask->kind == MASK_FREEZE ? GUARD_RUNS_CODE : GUARD_HIDDEN;
    }
    return relative && view_would_hide(view, top, relative) ? GUARD_HIDDEN : GUARD_NONE;
}

enum guard guard_of(const struct stage *stage, const struct change *change)
{
    auto_arena arena = {0};
    /* A new directory does nothing. What is put in it is judged by itself. */
    if (!change->old.mode && S_ISDIR(change->new.mode))
        return GUARD_NONE;
    if (is_bare_config(stage, change->path) ||
        (S_ISLNK(change->new.mode) && is_in_git_directory(change->path)))
        return GUARD_RUNS_CODE;
    return guard_of_path(stage->view, stage->layer,
                         path_join(&arena, stage->view->workspace, change->path),
                         S_ISDIR(change->new.mode));
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return ntohl(word);
}

/* Even `git status` rewrites the index. See gitformat-index(5); another version counts as changed.
 */
bool same_git_index(int a, int b)
{
    enum {
        HEADER = 12,
        MODE = 24,
        HASH = 40,
        FLAGS = 60,
        NAME = 62,
        EXTENDED = 0x40,
        CHECKSUM = 20
    };
    auto_arena arena = {0};
    size_t size = 0;
    size_t other_size = 0;
    const char *first = fd_read_all(&arena, a, 1U << 30, &size);
    const char *second = fd_read_all(&arena, b, 1U << 30, &other_size);
    bool same = lseek(a, 0, SEEK_SET) == 0 && lseek(b, 0, SEEK_SET) == 0 && first && second &&
                size == other_size && size >= HEADER + CHECKSUM &&
                memcmp(first, second, HEADER) == 0 && word_at(first + 4) <= 3;
    size_t at = HEADER;
    for (uint32_t left = same ? word_at(first + 8) : 0; same && left > 0; left--) {
        if (at + NAME + 2 > size)
            return false;
        size_t name = NAME + (first[at + FLAGS] & EXTENDED ? 2U : 0U);
        size_t length = (name + strlen(first + at + name) + 8) / 8 * 8;
        same = at + length <= size - CHECKSUM &&
               memcmp(first + at + MODE, second + at + MODE, 4) == 0 &&
               memcmp(first + at + HASH, second + at + HASH, length - HASH) == 0;
        at += length;
    }
    return same && memcmp(first + at, second + at, size - CHECKSUM - at) == 0;
}
