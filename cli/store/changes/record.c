/* Reads and writes the record of one kept run, and finds its paths and bytes. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/store/changes/layer.h"
#include "cli/store/changes/marker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define FORMAT "bx kept run 2"

const char *kept_name(struct arena *arena, int64_t order, const char *id)
{
    return text_format(arena, "%019" PRId64 "-%s", order, id);
}

int64_t kept_order(const char *name)
{
    return name ? strtoll(name, NULL, 10) : 0;
}

const char *kept_id_in(const char *name)
{
    const char *dash = strchr(name, '-');
    return dash ? dash + 1 : "";
}

bool kept_write(const struct kept *kept, int directory)
{
    struct builder out = {.arena = kept->arena};
    const char *const texts[] = {FORMAT,        kept->workspace, kept->cwd,      kept->session,
                                 kept->command, kept->status,    kept->git_path, kept->from_id,
                                 kept->from,    kept->below,     kept->bottom};
    for_each_in (text, texts)
        fields_put_text(&out, *text);
    fields_put_number(&out, kept->started_ns);
    fields_put_tally(&out, &kept->tally);
    fields_put_number(&out, (int64_t)kept->hide.count);
    for_each (pattern, &kept->hide)
        fields_put_text(&out, *pattern);
    layer_put_summary(&out, &kept->layer);
    if (kept->sandbox) {
        fields_put_text(&out, kept->sandbox);
        fields_put_text(&out, kept->sandbox_id);
        fields_put_number(&out, kept->role);
    }
    const char *name = kept->forgotten ? "forgotten" : "run";
    if (kept->layer.state != LAYER_NONE || kept->sandbox)
        return store_put(directory, name, out.data, out.length);
    auto_fd file = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file >= 0 && fd_write_all(file, out.data, out.length);
}

static bool parse(struct kept *kept, struct fields fields)
{
    const char **const texts[] = {&kept->workspace, &kept->cwd, &kept->session, &kept->command,
                                  &kept->status};
    const char **const optional[] = {&kept->git_path, &kept->from_id, &kept->from, &kept->below,
                                     &kept->bottom};
    bool known = text_equal(fields_take_text(&fields), FORMAT);
    for_each_in (text, texts)
        **text = fields_take_text(&fields);
    for_each_in (text, optional)
        **text = fields_take_optional(&fields);
    kept->started_ns = fields_take_number(&fields);
    kept->tally = fields_take_tally(&fields);
    for (int64_t left = fields_take_number(&fields); left > 0 && !fields.damaged; left--)
        vector_push(kept->arena, &kept->hide, fields_take_text(&fields));
    kept->layer = layer_take_summary(&fields);
    if (fields_remain(&fields)) {
        kept->sandbox = fields_take_text(&fields);
        kept->sandbox_id = fields_take_text(&fields);
        kept->role = (enum kept_role)fields_take_number(&fields);
    }
    /* A run may refer only to earlier ones, so following these references always ends. */
    int64_t order = kept_order(kept->name);
    return known && !fields.damaged && kept_order(kept->from) < order &&
           kept_order(kept->below) < order;
}

struct kept kept_read(struct arena *arena, int runs, const char *name)
{
    struct kept kept = {.arena = arena, .directory = -1, .name = name, .id = kept_id_in(name)};
    struct fields fields = fields_read(arena, runs, path_join(arena, name, "run"));
    if (!fields.at) {
        fields = fields_read(arena, runs, path_join(arena, name, "forgotten"));
        kept.forgotten = fields.at || faccessat(runs, name, F_OK, 0) < 0;
    }
    if (parse(&kept, fields)) {
        kept.running =
            kept.sandbox && kept.role != ROLE_SNAPSHOT && kept_is_running(runs, kept.sandbox_id);
        kept.forgotten |=
            !kept.running &&
            (kept.role == ROLE_EMPTY_CHECKPOINT ||
             (kept.role == ROLE_APPLY && marker_read_named(arena, runs, name).kind == MARKER_NONE));
        return kept;
    }
    return (struct kept){arena,
                         -1,
                         name,
                         kept.id,
                         "",
                         "",
                         "",
                         "",
                         "damaged",
                         .damaged = true,
                         .forgotten = kept.forgotten};
}

bool kept_refuse_damaged(struct kept *kept, struct error *error)
{
    kept->damaged = true;
    error_set(error, "the kept run %s is damaged", kept->id);
    return fail_advising(error, "remove it with: bx discard %s", kept->id);
}

const char *kept_top(const struct kept *kept)
{
    return kept->layer.state != LAYER_NONE ? kept->name : kept->below;
}

const char *kept_bottom(const struct kept *kept)
{
    return kept->bottom ? kept->bottom : kept->name;
}

enum root kept_locate(const struct kept *kept, const char *path, const char **relative)
{
    const char *in_git = kept->git_path ? path_below(path, kept->git_path) : NULL;
    *relative = in_git ? in_git : path;
    return in_git ? ROOT_GIT : ROOT_WORKSPACE;
}

const char *kept_host_path(const struct kept *kept, struct arena *arena, const char *path)
{
    return path_clean(arena, path_join(arena, kept->workspace, path));
}

static int open_stored(const struct kept *kept, const char *path, const struct side *side)
{
    auto_arena arena = {0};
    const char *relative;
    const char *tree = layer_tree_name(kept_locate(kept, path, &relative));
    if (side->blob && side->blob != BLOB_IN_LAYER)
        return openat(kept->directory, text_format(&arena, "../%s/%" PRIu64, side->run, side->blob),
                      O_RDONLY | O_CLOEXEC);
    auto_fd top = openat(kept->directory, text_format(&arena, "../%s/%s", side->run, tree),
                         O_PATH | O_CLOEXEC);
    return top < 0 ? -1 : fd_open_beneath(top, relative, O_RDONLY);
}

int kept_open_bytes(const struct kept *kept, const struct change *change, const struct side *side)
{
    struct stat info;
    errno = ENOENT;
    if (!S_ISREG(side->mode) || (side == &change->old && !side->blob))
        return -1;
    auto_fd file = open_stored(kept, change->path, side);
    if (file < 0 || fstat(file, &info) < 0)
        return -1;
    /* A stored file that has been truncated must not replace the host's. */
    errno = EUCLEAN;
    return (uint64_t)info.st_size == side->size ? fd_take(&file) : -1;
}
