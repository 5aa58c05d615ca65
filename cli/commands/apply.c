/* bx apply: writes a kept run's changes to the project. */
#include "cli/store/changes/apply.h"
#include "backends/base/fd.h"
#include "cli/commands/review.h"
#include "cli/report/message.h"
#include "cli/store/changes/shown.h"

enum { MOST_PRINTED = 20 };

static const char usage[] =
    "usage: bx apply [--include-guarded] [ID|NAME] [-- PATH...]\n\n"
    "Makes a kept run's changes in the project. If one of those files has changed since the run\n"
    "began, it changes nothing and exits 1. Hidden files, and those that could run code on the "
    "host,\n"
    "are applied only with --include-guarded.\n\n" REVIEW_FOOTER;

/* Prints each path after `what`, or after `what_hidden` if it is a hidden file. */
static void print_paths(struct arena *arena, const struct changes *changes, const char *what,
                        const char *what_hidden)
{
    for (size_t i = 0; i < changes->count && i < MOST_PRINTED; i++)
        message_note(text_format(arena, "%s: %s",
                                 changes->items[i].guard == PATH_HIDDEN ? what_hidden : what,
                                 changes->items[i].path));
    if (changes->count > MOST_PRINTED)
        message_note(text_format(arena, "and %zu more, which `bx diff` names",
                                 changes->count - MOST_PRINTED));
}

static int report_conflicts(struct arena *arena, const char *id, const struct apply_state *apply)
{
    const char *changed = "conflict, changed on the host since the run began";
    const char *busy = "conflict, a process on the host has it open for writing";
    struct error error;
    print_paths(arena, &apply->conflicts, changed, changed);
    print_paths(arena, &apply->busy, busy, busy);
    error_set(&error, apply->unfinished
                          ? "the apply stopped there; the host's version stays, and the run is "
                            "still kept whole"
                          : "nothing was applied");
    error_advise(&error,
                 "apply other paths with `bx apply %s -- PATH...`; `bx diff %s` shows what is "
                 "left to merge",
                 id, id);
    return review_conflict(&error);
}

static void report_applied(struct arena *arena, const char *id, const struct apply_state *apply)
{
    struct tally tally = changes_tally(&apply->applied);
    const char *held = "held back, since its bytes may be under a name that was left out";
    print_paths(arena, &apply->guarded, "held back, since it could run code on the host",
                "held back, since it is a hidden file");
    print_paths(arena, &apply->held_back, held, held);
    tally.guarded = 0;
    const char *rest =
        apply->guarded.count > 0
            ? text_format(arena, "; to apply the guarded ones: bx apply --include-guarded %s", id)
        : apply->held_back.count > 0
            ? text_format(
                  arena,
                  "; to apply those too, name them and any new names: bx apply %s -- PATH...", id)
        : apply->remaining > 0 ? text_format(arena, "; the rest is still kept as %s", id)
                               : "";
    message_note(text_format(arena, "applied %s%s", tally_text(arena, &tally), rest));
}

/* Lists the project's other kept runs that no later run continues. */
static void print_other_branches(const struct kept *applied)
{
    struct arena *arena = applied->arena;
    struct kept_runs runs;
    struct strings continued = {0};
    size_t count = 0;
    kept_list(arena, &runs, &(struct error){0});
    for_each (kept, &runs) {
        if (!kept_is_same_project(kept, applied) || text_equal(kept->id, applied->id))
            continue;
        const struct tally *tally = &kept->tally;
        bool last = true;
        for_each (name, &continued) {
            last &= !text_equal(*name, kept->name);
            *name = text_equal(*name, kept->name) ? "" : *name;
        }
        continued.count -= continued.count > 0 && !*continued.items[continued.count - 1];
        if (kept->from)
            vector_push(arena, &continued, kept->from);
        if (last && tally_total(tally) > 0 && count++ < MOST_PRINTED)
            message_note(text_format(arena,
                                     "not applied, still kept as another run: %s, %s, by %.80s",
                                     kept->id, tally_text(arena, tally), kept->command));
    }
    if (count > MOST_PRINTED)
        message_note(
            text_format(arena, "and %zu more, which `bx changes` lists", count - MOST_PRINTED));
}

static int apply_reviewed(struct review *review, bool guarded)
{
    struct kept *kept = &review->kept;
    struct error error;
    const char *name = kept->running && review->sandbox ? review->sandbox : kept->id;
    if (kept->running && kept->role != ROLE_APPLY) {
        message_note(text_format(kept->arena, "the sandbox %s has no changes to apply", name));
        return 0;
    }
    if (!review->by_id && !shown_check(kept, review->sandbox != NULL, &error))
        return review_conflict(&error);
    struct apply_state apply = {.paths = review->paths, .include_guarded = guarded};
    bool completed = kept_apply(kept, &apply, &error);
    for_each (note, &apply.notes)
        message_note(*note);
    if (!completed)
        return message_error(&error);
    if (apply.awaited) {
        error_set(&error, "an apply of %s, which has steps in common with this run, did not finish",
                  apply.awaited);
        error_advise(&error, "first run `bx apply %1$s`, or `bx discard --force %1$s`",
                     apply.awaited);
        return review_conflict(&error);
    }
    if (apply.conflicts.count + apply.busy.count > 0)
        return report_conflicts(kept->arena, name, &apply);
    report_applied(kept->arena, name, &apply);
    if (!kept->running)
        print_other_branches(kept);
    shown_update(kept, apply.remaining > 0);
    return 0;
}

/* The sandbox's checkpoint must not go on counting what has been applied. */
static void tell_sandbox(const struct kept *kept)
{
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    struct kept checkpoint = {.directory = -1};
    struct error unused;
    if (kept->sandbox && live_find(&entry, kept->arena, kept->sandbox, &unused) &&
        text_equal(json_text_at(entry.record, "id"), kept->sandbox_id))
        live_open_changes(&entry, LIVE_SAVE, &checkpoint, NULL, &unused);
    fd_close(&checkpoint.directory);
}

int command_apply(const struct invocation *invocation)
{
    struct review review = {.use.subcommand = "apply"};
    struct error error;
    const char *guarded = NULL;
    const struct action_option options[] = {{"--include-guarded", false, &guarded},
                                            {"--session", true, &review.session},
                                            SANDBOX_USE_OPTIONS(review.use),
                                            {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!review_open(&review, invocation, options, LIVE_SEAL, &error))
        return review_failure(&review, &error);
    int status = apply_reviewed(&review, guarded);
    tell_sandbox(&review.kept);
    return status;
}
