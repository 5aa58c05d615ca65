/* Kept changes as JSON and as messages. */
#include "cli/report/changes.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/report/message.h"

enum { MOST_MENTIONED = 5 };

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
    const struct strings *ancestors = &kept->ancestors;
    return json_pack(
        "{so so so so so so so sI sI sI sI}", "id", json_from_text(kept->id), "workspace",
        json_from_text(kept->workspace), "session",
        json_from_text(*kept->session ? kept->session : NULL), "command",
        json_from_text(kept->command), "status", json_from_text(kept->status), "started",
        json_from_text(units_moment(kept->arena, kept->started_ns / 1000000000, true)), "from",
        json_from_text(ancestors->count ? ancestors->items[ancestors->count - 1] : NULL), "added",
        (json_int_t)tally->added, "modified", (json_int_t)tally->modified, "deleted",
        (json_int_t)tally->deleted, "guarded", (json_int_t)tally->guarded);
}

json_t *json_of_review(const struct kept *kept, const struct strings *paths)
{
    json_t *object = json_pack("{si}", "schema", CHANGES_SCHEMA);
    json_t *list = json_array();
    bool resuming = kept_is_being_applied(kept);
    auto_fd project = kept_open_project(kept, &(struct error){0});
    for_each (change, &kept->changes) {
        if (!change_kind(change) || !change_is_among(change, paths))
            continue;
        json_t *entry = json_of_change(change);
        json_object_set_new(
            entry, "conflict",
            json_boolean(change_standing(kept, project, change, resuming) == STANDING_CONFLICT));
        json_array_append_new(list, entry);
    }
    json_object_update_new(object, json_of_kept(kept));
    json_object_set_new(object, "changes", list);
    return object;
}

static struct strings left_out_by(const struct porter *porter)
{
    struct strings lines = {0};
    for_each (line, &porter->collector.left_out)
        vector_push(porter->job->arena, &lines,
                    text_format(porter->job->arena, "not kept: %s", *line));
    for_each (line, &porter->not_copied)
        vector_push(porter->job->arena, &lines,
                    text_format(porter->job->arena, "not copied: %s", *line));
    return lines;
}

void json_add_porter(json_t *result, const struct porter *porter)
{
    json_t *changes = porter->has_kept ? json_array() : json_null();
    json_t *left_out = json_array();
    struct strings lines = left_out_by(porter);
    for_each (change, &porter->kept.changes)
        if (porter->has_kept && change_kind(change))
            json_array_append_new(changes, json_of_change(change));
    for_each (line, &lines)
        json_array_append_new(left_out, json_from_text(*line));
    if (*porter->failure.message)
        json_array_append_new(left_out, json_from_text(porter->failure.message));
    json_object_set_new(result, "changes", changes);
    json_object_set_new(result, "left_out", left_out);
}

void message_porter(const struct porter *porter, bool quiet)
{
    const struct kept *kept = &porter->kept;
    struct strings lines = left_out_by(porter);
    for (size_t i = 0; i < lines.count && i < MOST_MENTIONED; i++)
        message_note(lines.items[i]);
    if (lines.count > MOST_MENTIONED)
        message_note("more was left out; --result FILE lists it");
    if (*porter->failure.message)
        message_error(&porter->failure);
    if (porter->has_kept && !quiet)
        message_note(text_format(
            kept->arena, "kept %s as %s%s", tally_text(kept->arena, &kept->tally), kept->id,
            kept->changes.count ? "; next: bx diff, then bx apply or bx discard" : ""));
}
