/* bx apply: makes a kept run's changes in the project. */
#include "cli/commands/review.h"
#include "cli/report/message.h"

enum { EXIT_CONFLICT = 1, MOST_NAMED = 20 };

static const char usage[] =
    "usage: bx apply [--include-guarded] [ID] [-- PATH...]\n\n"
    "Makes a kept run's changes in the project. If one of those files has changed since the run\n"
    "began, it changes nothing and exits 1. Hidden files, and those that could run code on the "
    "host,\n"
    "are applied only with --include-guarded.\n\n" REVIEW_FOOTER;

static void name_each(struct arena *arena, const struct changes *changes, const char *what,
                      const char *what_hidden)
{
    for (size_t i = 0; i < changes->count && i < MOST_NAMED; i++)
        message_note(text_format(arena, "%s: %s",
                                 changes->items[i].guard == GUARD_HIDDEN ? what_hidden : what,
                                 changes->items[i].path));
    if (changes->count > MOST_NAMED)
        message_note(
            text_format(arena, "and %zu more, which `bx diff` names", changes->count - MOST_NAMED));
}

static int report(struct arena *arena, const char *id, const struct application *application)
{
    struct tally tally = changes_tally(&application->applied);
    struct error error;
    if (application->conflicts.count > 0) {
        const char *what = "conflict, changed on the host since the run began";
        name_each(arena, &application->conflicts, what, what);
        error_set(&error, "nothing was applied");
        error_advise(&error,
                     "apply other paths with `bx apply %s -- PATH...`; `bx diff %s` shows what is "
                     "left to merge",
                     id, id);
        message_error(&error);
        return EXIT_CONFLICT;
    }
    name_each(arena, &application->held_back, "held back, since it could run code on the host",
              "held back, since it is a hidden file");
    tally.guarded = 0;
    const char *rest = application->held_back.count > 0
                           ? "; to apply the guarded ones: bx apply --include-guarded "
                       : application->remaining > 0 ? "; the rest is still kept as "
                                                    : NULL;
    message_note(text_format(arena, "applied %s%s%s", tally_text(arena, &tally), rest ? rest : "",
                             rest ? id : ""));
    return 0;
}

int command_apply(const struct invocation *invocation)
{
    struct review review = {0};
    struct error error;
    const char *guarded = NULL;
    const struct action_option options[] = {
        {"--include-guarded", false, &guarded}, {"--session", true, &review.session}, {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!review_open(&review, invocation, options, &error))
        return message_error(&error);
    struct application application = {.paths = review.paths, .include_guarded = guarded};
    return kept_apply(&review.kept, &application, &error)
               ? report(invocation->arena, review.kept.id, &application)
               : message_error(&error);
}
