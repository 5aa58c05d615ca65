/* bx discard: forgets a kept run. */
#include "backends/base/fd.h"
#include "cli/commands/review.h"
#include "cli/report/message.h"
#include "cli/store/changes/marker.h"
#include "cli/store/changes/shown.h"

static const char usage[] =
    "usage: bx discard [--all] [--force] [ID|NAME]\n\n"
    "Forgets a kept run. One that it continued becomes the latest again. --all forgets every kept\n"
    "run of the same project and session. After an apply that did not finish, a run may have the\n"
    "only copy of a file, and is forgotten only with --force.\n\n" REVIEW_FOOTER;

static struct kept_runs runs_to_discard(const struct kept *named, int runs, bool all)
{
    struct kept_runs chosen = {0};
    struct strings names = kept_names(named->arena, runs);
    for_each (name, &names) {
        if (!all && !text_ends_with(*name, named->id))
            continue;
        struct kept kept = kept_read(named->arena, runs, *name);
        if (!kept.forgotten && (text_equal(kept.id, named->id) ||
                                (!kept.running && kept_is_same_project(&kept, named))))
            vector_push(named->arena, &chosen, kept);
    }
    return chosen;
}

static bool check_finished(const struct kept_runs *chosen, int runs, struct error *error)
{
    for_each (kept, chosen) {
        if (marker_read_named(kept->arena, runs, kept->name).kind == MARKER_NONE)
            continue;
        error_set(error, "an apply of %s did not finish, so it may have the only copy of a file",
                  kept->id);
        return fail_advising(error, "finish it with `bx apply %s`, or pass --force", kept->id);
    }
    return true;
}

/* Says what `--from latest` and a bare `bx apply` mean from now on, if that has changed. */
static void print_new_latest(const struct kept *discarded, int runs)
{
    struct arena *arena = discarded->arena;
    struct kept_runs left = runs_to_discard(discarded, runs, true);
    const struct kept *latest = left.items;
    if (left.count == 0 || kept_order(latest->name) > kept_order(discarded->name))
        return;
    struct strings earlier = kept_earlier_names(discarded, runs);
    message_note(text_format(arena, "%s is now the latest: %s, %s; `bx discard` forgets that too",
                             strings_contain(&earlier, latest->name) ? "an earlier step"
                                                                     : "another kept run",
                             latest->id, tally_text(arena, &latest->tally)));
}

static int discard(const struct kept *named, bool all, bool force)
{
    struct arena *arena = named->arena;
    struct error error;
    auto_fd runs = kept_lock_store(arena, &error);
    if (runs < 0)
        return message_error(&error);
    struct kept_runs chosen = runs_to_discard(named, runs, all);
    if (!force && !check_finished(&chosen, runs, &error))
        return review_conflict(&error);
    for_each (kept, &chosen) {
        struct strings notes = {0};
        bool forgotten = kept_forget(arena, runs, kept->name, &notes, &error);
        for_each (note, &notes)
            message_note(*note);
        if (!forgotten)
            return message_error(&error);
        message_note(
            text_format(arena, "discarded %s: %s", kept->id, tally_text(arena, &kept->tally)));
    }
    print_new_latest(named, runs);
    kept_remove_unused(arena, runs);
    fd_close(&runs);
    shown_update(named, false);
    return 0;
}

int command_discard(const struct invocation *invocation)
{
    struct review review = {0};
    struct error error;
    struct kept *kept = &review.kept;
    const char *all = NULL;
    const char *force = NULL;
    const struct action_option options[] = {{"--all", false, &all},
                                            {"--force", false, &force},
                                            {"--session", true, &review.session},
                                            {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    /* A damaged run can still be discarded. */
    if (!review_open(&review, invocation, options, NULL, &error) && !(kept->id && kept->damaged))
        return message_error(&error);
    if (review.paths.count > 0) {
        error_set(&error, "a kept run is discarded whole");
        error_advise(&error, "first take what you want with: bx apply -- PATH...");
        return message_error(&error);
    }
    fd_close(&kept->directory);
    return discard(kept, all, force);
}
