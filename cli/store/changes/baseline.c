/* Records what bx itself has put in a run's layers, so that it is not counted as the command's
 * change. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/store/changes/step.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { MOST_SLEEPS = 200, SLEEP_US = 250 };

/* Adds a directory tree to the baseline. Returns the latest ctime among its files. */
static int64_t note_directory(struct step *step, int layer, int host, const char *path)
{
    struct arena *arena = step->kept.arena;
    int64_t latest = 0;
    auto_dir dir = dir_open(layer, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        const char *name = entry->d_name;
        struct change seen = {.path = entry_path(arena, path, name),
                              .old = side_of(arena, host, name),
                              .new = side_of(arena, layer, name)};
        int64_t changed = seen.new.changed_ns;
        vector_push(arena, &step->baseline, seen);
        if (S_ISDIR(seen.new.mode)) {
            auto_fd inside = fd_open_beneath(layer, name, O_PATH);
            auto_fd outside = S_ISDIR(seen.old.mode) ? fd_open_beneath(host, name, O_PATH) : -1;
            changed = note_directory(step, inside, outside, seen.path);
        }
        latest = changed > latest ? changed : latest;
    }
    return latest;
}

/* Files get their times from a clock that moves in ticks, so a change just after `moment` can seem
 * to be from before it. Once any file has been given a later time, none gets an earlier one. From
 * Linux 6.13 on that takes no wait, since a file whose times were just read gets an exact one. */
static void wait_for_file_clock(int layer, int64_t moment)
{
    struct stat info;
    for (int tries = 0;
         tries < MOST_SLEEPS && fstat(layer, &info) == 0 && nanoseconds_of(info.st_ctim) <= moment;
         tries++) {
        if (tries > 1)
            usleep(SLEEP_US);
        chmod(fd_name(layer).path, info.st_mode & 07777);
    }
}

/* git replaces its index by a rename, so an open descriptor keeps this version of it. */
static void open_git_index(struct step *step, const struct sandbox_fs *fs,
                           const struct project *project)
{
    struct arena *arena = step->kept.arena;
    const struct plan_mount *mount = step->trees[ROOT_GIT].mount;
    auto_fd work = mount ? fd_open_beneath(fs->root, &WORK_DIRECTORY[1], O_PATH) : -1;
    auto_fd pointer = project_open_file(work, ".git");
    const char *text = !mount || pointer < 0 ? NULL : fd_read_all(arena, pointer, PATH_MAX, NULL);
    const char *named = text ? text_after(text, "gitdir:") : NULL;
    const char *own =
        named ? path_below(text_trim(arena, named, strlen(named)), mount->target) : NULL;
    step->git_index_path =
        path_join(arena, own ? path_join(arena, step->kept.git_path, own) : ".git", "index");
    auto_fd parent = project_open_parent(project, step->git_index_path);
    step->git_index = project_open_file(parent, "index");
    step->git_index_was = side_of(arena, parent, "index");
    if (step->git_index_was.changed_ns > step->kept.started_ns)
        fd_close(&step->git_index);
}

void step_begin(struct step *step, const struct sandbox_fs *fs)
{
    const struct kept *kept = &step->kept;
    auto_project project = project_open(kept, &(struct error){0});
    int64_t latest = kept->started_ns;
    for_each (mount, &fs->plan->mounts) {
        enum root root = mount->git_dir ? ROOT_GIT : ROOT_WORKSPACE;
        if (!mount->workspace && !mount->git_dir)
            continue;
        struct step_tree *tree = &step->trees[root];
        tree->mount = mount;
        step->layers[root] = sandbox_fs_open_layer(fs, mount, &tree->is_copy);
        int64_t changed =
            note_directory(step, step->layers[root], tree->is_copy ? project.roots[root] : -1,
                           root == ROOT_GIT ? kept->git_path : "");
        latest = changed > latest ? changed : latest;
    }
    changes_sort(&step->baseline);
    open_git_index(step, fs, &project);
    wait_for_file_clock(step->layers[ROOT_WORKSPACE], latest);
}

void step_close(struct step *step)
{
    for_each_in (layer, step->layers)
        fd_close(layer);
    fd_close(&step->git_index);
    fd_close(&step->kept.directory);
}
