/* bx diff: shows a kept run. */
#include "cli/commands/review.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"
#include "cli/report/pager.h"
#include "cli/store/changes/patch.h"
#include "cli/store/changes/shown.h"

#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "usage: bx diff [--stat | --json] [--include-guarded] [ID|NAME] [-- PATH...]\n\n"
    "Shows a kept run's changes: coloured and paged on a terminal, and otherwise as a patch that\n"
    "`git apply` accepts, where guarded files are comments unless they are "
    "included.\n\n" REVIEW_FOOTER;

struct display {
    FILE *stream;
    bool escaped, coloured, in_hunk;
};

/* Returns the SGR parameter for a line of the patch, or "" for plain text. */
static const char *colour_of(struct display *display, char first, const char *line)
{
    display->in_hunk = first == '@' || (display->in_hunk && strchr("+- \\", first));
    if (first == '#')
        return text_after(line, "#   ") ? "" : "33";
    if (!display->in_hunk)
        return first == ' ' ? "" : "1";
    return first == '@' ? "36" : first == '+' ? "32" : first == '-' ? "31" : "";
}

static bool show_line(void *context, const char *bytes, size_t length)
{
    struct display *display = context;
    auto_arena arena = {0};
    if (!display->escaped)
        return fwrite(bytes, 1, length, display->stream) == length;
    const char *colour = display->coloured ? colour_of(display, *bytes, bytes) : "";
    length -= length > 0 && bytes[length - 1] == '\n';
    return fprintf(display->stream, *colour ? "\033[%sm%s\033[m\n" : "%s%s\n", colour,
                   text_printable_line(&arena, bytes, length)) >= 0;
}

static bool append_line(void *builder, const char *bytes, size_t length)
{
    builder_append(builder, bytes, length);
    return true;
}

static int show_json(const struct review *review, bool guarded)
{
    const struct kept *kept = &review->kept;
    struct builder patch = {.arena = kept->arena};
    struct error error;
    if (!kept_patch(
            kept, &(struct patch_request){PATCH_EXACT, review->paths, guarded, append_line, &patch},
            &error))
        return message_error(&error);
    json_t *object = json_of_review(kept, &review->paths);
    json_set_bytes(object, "patch", builder_text(&patch), patch.length);
    return message_output(json_line(kept->arena, object));
}

int command_diff(const struct invocation *invocation)
{
    struct review review = {.use.subcommand = "diff"};
    struct error error;
    struct pager pager;
    const char *format = "";
    const char *guarded = NULL;
    const struct action_option options[] = {{"--stat", false, &format},
                                            {"--json", false, &format},
                                            {"--include-guarded", false, &guarded},
                                            {"--session", true, &review.session},
                                            SANDBOX_USE_OPTIONS(review.use),
                                            {0}};
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!review_open(&review, invocation, options, LIVE_REVIEW, &error))
        return review_failure(&review, &error);
    if (text_equal(format, "--json"))
        return show_json(&review, guarded);
    if (review.kept.changes.count == 0 && review.kept.running)
        message_note(
            text_format(invocation->arena, "the sandbox %s has no changes", review.kept.sandbox));
    else if (review.kept.changes.count == 0)
        message_note(text_format(invocation->arena,
                                 "the run %s changed nothing; `bx changes` lists the others",
                                 review.kept.id));
    bool terminal = isatty(STDOUT_FILENO);
    struct stat output;
    /* Remember that the user has seen this run. A pipe most often leads to a pager, so it counts
     * too. */
    if (terminal ||
        (fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode) && isatty(STDERR_FILENO)))
        shown_remember(&review.kept);
    const char *no_colour = getenv("NO_COLOR");
    pager_open(&pager);
    struct display display = {pager.stream, terminal, terminal && !(no_colour && *no_colour)};
    enum patch_style style = *format ? PATCH_STAT : terminal ? PATCH_READABLE : PATCH_EXACT;
    bool shown = kept_patch(
        &review.kept, &(struct patch_request){style, review.paths, guarded, show_line, &display},
        &error);
    return pager_close(&pager, shown ? &error : &(struct error){0}) && shown
               ? 0
               : message_error(&error);
}
