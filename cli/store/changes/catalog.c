/* Lists and finds kept runs. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/store/changes/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum { SHORTEST_ID = 4, ORDER_LENGTH = 19, NAME_LENGTH = ORDER_LENGTH + 1 + 16 };

int kept_store(struct arena *arena, const char *part, struct error *error)
{
    return store_require(arena, USER_STATE, path_join(arena, KEPT_STORE, part), "changes", error);
}

int kept_lock_store(struct arena *arena, struct error *error)
{
    auto_fd runs = kept_store(arena, "runs", error);
    if (runs >= 0 && TEMP_FAILURE_RETRY(flock(runs, LOCK_EX)) < 0) {
        error_set_errno(error, "cannot lock the kept runs");
        return -1;
    }
    return fd_take(&runs);
}

struct strings kept_names(struct arena *arena, int runs)
{
    struct strings names = {0};
    auto_dir dir = runs < 0 ? NULL : dir_open(runs, ".");
    struct strings all = dir ? dir_sorted_names(arena, dir) : names;
    for (size_t i = all.count; i-- > 0;)
        if (strlen(all.items[i]) == NAME_LENGTH && all.items[i][ORDER_LENGTH] == '-')
            vector_push(arena, &names, all.items[i]);
    return names;
}

/* Opens runs/ for a reader, which must not create the store: `*runs` stays -1 if there is none. */
static bool open_if_there(struct arena *arena, int *runs, struct error *error)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" KEPT_STORE);
    return kept_migrate(arena, error) &&
           (!path || !path_exists(path) || (*runs = kept_store(arena, "runs", error)) >= 0);
}

/* A sandbox may have been killed before it could forget its previous checkpoint. */
static bool is_superseded(const struct kept *kept, const struct kept_runs *later)
{
    for (size_t i = 0; kept->role == ROLE_CHECKPOINT && i < later->count; i++)
        if (text_equal(later->items[i].id, kept->id))
            return true;
    return false;
}

bool kept_list(struct arena *arena, struct kept_runs *list, struct error *error)
{
    auto_fd runs = -1;
    *list = (struct kept_runs){0};
    if (!open_if_there(arena, &runs, error))
        return false;
    struct strings names = kept_names(arena, runs);
    for_each (name, &names) {
        struct kept kept = kept_read(arena, runs, *name);
        if (!kept.forgotten && !kept.running && !is_superseded(&kept, list))
            vector_push(arena, list, kept);
    }
    return true;
}

static bool is_in_workspace(const struct kept *kept, const char *cwd)
{
    return cwd && *kept->workspace &&
           (text_equal(kept->cwd, cwd) || path_below(cwd, kept->workspace));
}

const char *kept_id_of_sandbox(struct arena *arena, const char *name)
{
    struct kept_runs runs;
    const char *cwd = path_real(arena, ".");
    kept_list(arena, &runs, &(struct error){0});
    for_each (kept, &runs)
        if (kept->sandbox && text_equal(kept->sandbox, name) &&
            text_equal(kept->id, kept->sandbox_id) && is_in_workspace(kept, cwd))
            return kept->id;
    return NULL;
}

bool kept_is_of_cwd(const struct kept *kept, const char *cwd, const char *session)
{
    return is_in_workspace(kept, cwd) && text_equal(kept->session, session ? session : "");
}

bool kept_is_same_project(const struct kept *a, const struct kept *b)
{
    return text_equal(a->workspace, b->workspace) && text_equal(a->session, b->session);
}

bool kept_lock(struct kept *kept, int runs)
{
    kept->directory = openat(runs, kept->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (kept->directory >= 0 && TEMP_FAILURE_RETRY(flock(kept->directory, LOCK_SH)) == 0 &&
        faccessat(runs, kept->name, F_OK, 0) == 0)
        return true;
    fd_close(&kept->directory);
    return false;
}

static void explain_absence(const char *id, const char *session, bool any, struct error *error)
{
    if (!text_equal(id, LATEST))
        error_set(error, "there is no kept run '%.40s'", id);
    else if (session)
        error_set(error, "there is no kept run of this directory in the session %s", session);
    else
        error_set(error, "there is no kept run of this directory");
    error_advise(error, any ? "`bx changes` lists those that there are"
                            : "make one with: bx run --keep -- COMMAND");
}

/* Finds a run by its id, or the latest. Every step of a chain calls this, so it reads as few
 * records as it can. */
static bool choose(struct kept *chosen, int runs, const char *id, const char *session,
                   struct error *error)
{
    struct strings names = kept_names(chosen->arena, runs);
    const char *cwd = path_real(chosen->arena, ".");
    bool latest = text_equal(id, LATEST);
    for_each (name, &names) {
        if (!latest && (strlen(id) < SHORTEST_ID || !text_after(*name + ORDER_LENGTH + 1, id)))
            continue;
        struct kept kept = kept_read(chosen->arena, runs, *name);
        /* A running sandbox's checkpoints change, so nothing may be built on them. */
        if (kept.forgotten || (kept.running && (latest || kept.role != ROLE_APPLY)) ||
            (latest && !kept_is_of_cwd(&kept, cwd, session)))
            continue;
        /* A killed apply may have left both a run and its remainder, which have the same id. */
        if (chosen->id && !text_equal(chosen->id, kept.id))
            return fail(error, "'%s' starts both %s and %s", id, chosen->id, kept.id);
        if (!chosen->id)
            *chosen = kept;
        if (latest)
            break;
    }
    if (!chosen->id)
        explain_absence(id, session, names.count > 0, error);
    return true;
}

bool kept_open(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error)
{
    auto_fd runs = -1;
    *kept = (struct kept){.arena = arena, .directory = -1};
    *found = false;
    if (!open_if_there(arena, &runs, error))
        return false;
    for (;; *kept = (struct kept){.arena = arena, .directory = -1}) {
        if (!choose(kept, runs, id, session, error))
            return false;
        if (!(*found = kept->id != NULL))
            return true;
        if (kept_lock(kept, runs))
            return !kept->damaged || kept_refuse_damaged(kept, error);
        if (faccessat(runs, kept->name, F_OK, 0) == 0)
            return fail(error, "cannot open the kept run %s", kept->id);
    }
}

bool kept_find(struct kept *kept, struct arena *arena, const char *id, const char *session,
               bool *found, struct error *error)
{
    return kept_open(kept, arena, id, session, found, error) &&
           (!*found || kept_load_changes(kept, error));
}
