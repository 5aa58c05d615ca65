/* bx discard: forgets a kept run. */
#include "cli/commands/review.h"
#include "cli/report/message.h"

static const char usage[] =
    "usage: bx discard [--all] [ID]\n\n"
    "Forgets a kept run. One that it continued becomes the latest again. --all forgets every kept\n"
    "run of the same project and session.\n\n" REVIEW_FOOTER;

static bool discard(const struct kept *kept, struct error *error)
{
    if (!kept_remove(kept->arena, kept->id, error))
        return false;
    message_note(text_format(kept->arena, "discarded %s: %s", kept->id,
                             tally_text(kept->arena, &kept->tally)));
    return true;
}

int command_discard(const struct invocation *invocation)
{
    struct review review = {0};
    struct error error;
    struct kept_runs runs = {0};
    const struct kept *kept = &review.kept;
    const char *all = NULL;
    const struct action_option options[] = {
        {"--all", false, &all}, {"--session", true, &review.session}, {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    /* One that is found, and is damaged, can still go. */
    if (!review_open(&review, invocation, options, &error) && !(kept->id && kept->damaged))
        return message_error(&error);
    if (review.paths.count > 0) {
        error_set(&error, "a kept run is discarded whole");
        error_advise(&error, "first take what you want with: bx apply -- PATH...");
        return message_error(&error);
    }
    if (!discard(kept, &error) || (all && !kept_list(invocation->arena, &runs, &error)))
        return message_error(&error);
    for_each (other, &runs)
        if (text_equal(other->workspace, kept->workspace) &&
            text_equal(other->session, kept->session) && !discard(other, &error))
            return message_error(&error);
    return 0;
}
