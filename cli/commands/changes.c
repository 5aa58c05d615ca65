/* bx changes: lists the kept runs, or the paths of one. */
#include "cli/report/changes.h"
#include "backends/base/units.h"
#include "cli/commands/review.h"
#include "cli/report/message.h"

static const char usage[] =
    "usage: bx changes [--json] [--session NAME]   the kept runs, the latest first\n"
    "       bx changes [--json] ID|NAME            the paths that one has changed\n\n"
    "In a session, only its own runs are listed. See bx-changes(1).\n";

static int list_runs(struct arena *arena, const char *session, bool json)
{
    struct kept_runs runs;
    struct error error;
    struct builder out = {.arena = arena};
    if (!kept_list(arena, &runs, &error))
        return message_error(&error);
    json_t *list = json_array();
    for_each (kept, &runs) {
        if (session && !text_equal(kept->session, session))
            continue;
        json_array_append_new(list, json_of_kept(kept));
        const char *line = text_format(arena, "%s  %s  %s  %s%s%s  [%s] %.80s", kept->id,
                                       units_moment(arena, kept->started_ns / 1000000000, false),
                                       tally_text(arena, &kept->tally), kept->workspace,
                                       *kept->session ? "  session " : "", kept->session,
                                       kept->status, kept->command);
        builder_format(&out, "%s\n", text_printable(arena, line));
    }
    const char *as_json =
        json_line(arena, json_pack("{si so}", "schema", CHANGES_SCHEMA, "runs", list));
    return message_output(json ? as_json : builder_text(&out));
}

static int list_paths(const struct kept *kept, bool json)
{
    struct builder out = {.arena = kept->arena};
    if (json)
        return message_output(json_line(kept->arena, json_of_review(kept, &(struct strings){0})));
    for_each (change, &kept->changes)
        if (change_kind(change))
            builder_format(&out, "%-8s %s%s%s\n", change_kind(change),
                           text_printable(kept->arena, change->path),
                           S_ISDIR(change->new.mode ? change->new.mode : change->old.mode) ? "/"
                                                                                           : "",
                           change->guard ? "  (guarded)" : "");
    return message_output(builder_text(&out));
}

int command_changes(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    struct review review = {.use.subcommand = "changes"};
    const char *json = NULL;
    const char *session = NULL;
    const struct action_option options[] = {{"--json", false, &json},
                                            {"--session", true, &session},
                                            SANDBOX_USE_OPTIONS(review.use),
                                            {0}};
    struct action_syntax syntax = {options, 0, 1};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!actions_parse(invocation, &syntax, &error))
        return message_error(&error);
    session = review_session(arena, session);
    if (syntax.words.count == 0)
        return list_runs(arena, session, json);
    review.session = session;
    return review_find(&review, arena, syntax.words.items[0], LIVE_REVIEW, &error)
               ? list_paths(&review.kept, json)
               : review_failure(&review, &error);
}
