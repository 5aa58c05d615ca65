/* Kept changes as JSON and as messages. */
#include "cli/report/changes.h"

#include "backends/base/units.h"
#include "cli/report/message.h"
#include "cli/store/changes/project.h"

enum { MOST_PRINTED = 5 };

static const char *type_name(mode_t mode)
{
    return S_ISDIR(mode)   ? "directory"
           : S_ISLNK(mode) ? "symlink"
           : S_ISREG(mode) ? "file"
                           : "other";
}

static json_t *json_of_change(const struct change *change)
{
    const struct side *side = change->new.mode ? &change->new : &change->old;
    json_t *object = json_object();
    json_set_bytes(object, "path", change->path, strlen(change->path));
    json_object_update_new(
        object, json_pack("{ss ss so sI ss?}", "change", change_kind(change), "type",
                          type_name(side->mode), "mode", json_sprintf("%04o", side->mode & 07777),
                          "size", (json_int_t)side->size, "guarded", guard_name(change->guard)));
    return object;
}

json_t *json_of_kept(const struct kept *kept)
{
    const struct tally *tally = &kept->tally;
    return json_pack(
        "{so so so so so so so so sI sI sI sI}", "id", json_from_text(kept->id), "sandbox",
        json_from_text(kept->sandbox), "workspace", json_from_text(kept->workspace), "session",
        json_from_text(*kept->session ? kept->session : NULL), "command",
        json_from_text(kept->command), "status",
        json_from_text(kept->running && kept->role != ROLE_RUN ? "running" : kept->status),
        "started", json_from_text(units_moment(kept->arena, kept->started_ns / 1000000000, true)),
        "from", json_from_text(kept->from_id), "added", (json_int_t)tally->added, "modified",
        (json_int_t)tally->modified, "deleted", (json_int_t)tally->deleted, "guarded",
        (json_int_t)tally->guarded);
}

json_t *json_of_review(const struct kept *kept, const struct strings *paths)
{
    json_t *object = json_pack("{si}", "schema", CHANGES_SCHEMA);
    json_t *list = json_array();
    enum marker_kind marker = marker_read(kept).kind;
    auto_project project = project_open(kept, &(struct error){0});
    for_each (change, &kept->changes) {
        if (!change_kind(change) || !change_is_among(change, paths))
            continue;
        json_t *entry = json_of_change(change);
        json_object_set_new(
            entry, "conflict",
            json_boolean(change_state_on_host(&project, change, marker) == CHANGE_CONFLICT));
        json_array_append_new(list, entry);
    }
    json_object_update_new(object, json_of_kept(kept));
    json_object_set_new(object, "changes", list);
    return object;
}

struct strings left_out_lines(const struct workspace_io *io)
{
    struct strings lines = {0};
    for_each (line, &io->step.left_out)
        vector_push(io->arena, &lines, text_format(io->arena, "not kept: %s", *line));
    for_each (line, &io->copied.left_out)
        vector_push(io->arena, &lines, text_format(io->arena, "not copied: %s", *line));
    return lines;
}

static json_t *json_of_changes(const struct workspace_io *io, const struct changes *changes)
{
    json_t *list = io->has_kept ? json_array() : json_null();
    for_each (change, changes)
        if (io->has_kept && change_kind(change))
            json_array_append_new(list, json_of_change(change));
    return list;
}

void json_add_workspace_io(json_t *result, const struct workspace_io *io)
{
    json_t *left_out = json_from_texts(left_out_lines(io).items);
    if (*io->failure.message)
        json_array_append_new(left_out, json_from_text(io->failure.message));
    json_object_set_new(result, "changes", json_of_changes(io, &io->sum));
    json_object_set_new(result, "step_changes", json_of_changes(io, &io->step.own));
    json_object_set_new(result, "left_out", left_out);
}

void json_add_command_changes(json_t *result, const struct command_changes *changes)
{
    struct workspace_io io = {.arena = changes->before.arena,
                              .step = {.own = changes->own},
                              .has_kept = changes->known,
                              .sum = changes->sum,
                              .failure = changes->failure};
    json_add_workspace_io(result, &io);
    for_each (line, &changes->left_out)
        json_array_append_new(json_object_get(result, "left_out"), json_from_text(*line));
}

/* Prints all the notices of one kind on one line. */
static void report_notices(const struct result *result, const char *kind, const char *format)
{
    auto_arena arena = {0};
    struct builder list = {.arena = &arena};
    const char *hint = NULL;
    size_t count = 0;
    for_each (notice, &result->notices) {
        if (!text_equal(notice->kind, kind))
            continue;
        if (count++ < MOST_PRINTED)
            builder_format(&list, "%s%.200s", count > 1 ? ", " : "", notice->what);
        hint = hint ? hint : notice->hint;
    }
    if (count > MOST_PRINTED)
        builder_format(&list, " and more");
    if (count > 0)
        message_note(text_format(&arena, "%s%s%s", text_format(&arena, format, list.data),
                                 hint ? "; " : "", hint ? hint : ""));
}

void message_left_out(const struct strings *lines, const char *how_to_list)
{
    auto_arena arena = {0};
    for (size_t i = 0; i < lines->count && i < MOST_PRINTED; i++)
        message_note(lines->items[i]);
    if (lines->count > MOST_PRINTED)
        message_note(text_format(&arena, "more was left out; %s lists it", how_to_list));
}

void message_keep_notices(const struct result *result, bool quiet)
{
    report_notices(
        result, NOTICE_BRANCH,
        "this step is kept as another branch, since %s changed the same paths meanwhile");
    if (quiet)
        return;
    report_notices(result, NOTICE_COVERED, "a grant covered the kept changes in %s");
    report_notices(result, NOTICE_NOT_KEPT, "not kept: %s");
}

void message_workspace_io(const struct workspace_io *io, const struct result *result, bool quiet)
{
    const struct kept *kept = &io->step.kept;
    const struct tally *tally = &kept->tally;
    const struct strings lines = left_out_lines(io);
    message_left_out(&lines, "--result FILE");
    if (*io->failure.message)
        message_error(&io->failure);
    message_keep_notices(result, quiet);
    if (io->has_kept && !quiet)
        message_note(text_format(
            kept->arena, "kept %s as %s%s", tally_text(kept->arena, tally), kept->id,
            tally_total(tally) > 0 ? "; next: bx diff, then bx apply or bx discard" : ""));
}
