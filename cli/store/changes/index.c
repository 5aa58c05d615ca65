/* Writes, maps and searches an index. */
#include "cli/store/changes/index.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/store/changes/fields.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define FORMAT "bx changes 2"

enum { OFFSET_WIDTH = 13 }; /* with its NUL */
enum {
    STALE = 1,
    REVERTED = 2,
    HELD_BACK = 4,
    REMADE = 8,
    PROVISIONAL = 16,
    RESTARTED = 32, /* the time follows the flags */
    FOLLOWED = 64,
};

static void put_side(struct builder *out, const struct side *side)
{
    const int64_t numbers[] = {side->mode,           (int64_t)side->size, (int64_t)side->inode,
                               (int64_t)side->links, side->changed_ns,    side->modified_ns,
                               (int64_t)side->blob};
    for_each_in (number, numbers)
        fields_put_number(out, *number);
    fields_put_text(out, side->link);
    fields_put_text(out, side->run);
}

static struct side take_side(struct fields *fields, const char *own_run)
{
    struct side side = {.mode = (mode_t)fields_take_number(fields)};
    side.size = (uint64_t)fields_take_number(fields);
    side.inode = (uint64_t)fields_take_number(fields);
    side.links = (uint64_t)fields_take_number(fields);
    side.changed_ns = fields_take_number(fields);
    side.modified_ns = fields_take_number(fields);
    side.blob = (uint64_t)fields_take_number(fields);
    side.link = fields_take_text(fields);
    side.run = fields_take_optional(fields);
    side.run = side.run ? side.run : own_run;
    return side;
}

static void put_entry(struct builder *out, const struct change *change)
{
    fields_put_text(out, change->path);
    fields_put_number(out, change->guard);
    fields_put_number(
        out, change->stale * STALE | change->reverted * REVERTED | change->held_back * HELD_BACK |
                 change->remade * REMADE | change->provisional * PROVISIONAL |
                 (change->restarted_ns != 0) * RESTARTED | change->followed * FOLLOWED);
    if (change->restarted_ns)
        fields_put_number(out, change->restarted_ns);
    put_side(out, &change->old);
    put_side(out, &change->new);
}

struct builder index_format(struct arena *arena, const struct changes *changes)
{
    struct builder out = {.arena = arena};
    size_t table_size = (changes->count + 1) * OFFSET_WIDTH;
    fields_put_text(&out, FORMAT);
    fields_put_number(&out, (int64_t)changes->count);
    size_t table = out.length;
    builder_append(&out, arena_alloc(arena, table_size), table_size);
    for (size_t i = 0; i <= changes->count; i++) {
        char digits[24];
        snprintf(digits, sizeof digits, "%0*zu", OFFSET_WIDTH - 1, out.length);
        memcpy(out.data + table + i * OFFSET_WIDTH, digits, OFFSET_WIDTH);
        if (i < changes->count)
            put_entry(&out, &changes->items[i]);
    }
    return out;
}

bool index_write(int directory, const char *name, const struct changes *changes)
{
    auto_arena arena = {0};
    struct builder out = index_format(&arena, changes);
    return store_put(directory, name, out.data, out.length);
}

static size_t offset_of(const struct index *index, size_t position)
{
    return strtoull(index->offsets + position * OFFSET_WIDTH, NULL, 10);
}

bool index_open(struct index *index, int directory, const char *name, const char *run)
{
    struct stat info;
    auto_fd file = openat(directory, name, O_RDONLY | O_CLOEXEC);
    const char *bytes = file < 0 || fstat(file, &info) < 0
                            ? MAP_FAILED
                            : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    *index = (struct index){.bytes = bytes, .size = (size_t)info.st_size, .run = run};
    struct fields fields = {bytes, bytes + index->size, bytes[index->size - 1]};
    bool known = text_equal(fields_take_text(&fields), FORMAT);
    index->count = (size_t)fields_take_number(&fields);
    index->offsets = fields.at;
    if (known && !fields.damaged &&
        index->count < (size_t)(fields.end - fields.at) / OFFSET_WIDTH &&
        offset_of(index, index->count) == index->size)
        return true;
    index_close(index);
    return false;
}

void index_close(struct index *index)
{
    if (index->bytes)
        munmap((void *)index->bytes, index->size);
    *index = (struct index){0};
}

const char *index_path(const struct index *index, size_t position)
{
    size_t offset = offset_of(index, position);
    return index->bytes + (offset < index->size ? offset : index->size - 1);
}

size_t index_seek(const struct index *index, const char *path)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (change_path_order(index_path(index, middle), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct change index_entry(const struct index *index, size_t position)
{
    struct fields fields = {index_path(index, position), index->bytes + index->size};
    struct change change = {.path = fields_take_text(&fields)};
    change.guard = (enum path_guard)fields_take_number(&fields);
    int64_t flags = fields_take_number(&fields);
    change.stale = flags & STALE;
    change.reverted = flags & REVERTED;
    change.held_back = flags & HELD_BACK;
    change.remade = flags & REMADE;
    change.provisional = flags & PROVISIONAL;
    change.followed = flags & FOLLOWED;
    change.restarted_ns = flags & RESTARTED ? fields_take_number(&fields) : 0;
    change.old = take_side(&fields, index->run);
    change.new = take_side(&fields, index->run);
    return change;
}

bool index_find(const struct index *index, const char *path, struct change *found)
{
    size_t at = index_seek(index, path);
    if (at == index->count || !text_equal(index_path(index, at), path))
        return false;
    *found = index_entry(index, at);
    return true;
}

/* Copies a text, or reuses `like` if that is equal. Most entries of a layer name the same run as
 * the entry before. */
static const char *copy_text(struct arena *arena, const char *text, const char *like)
{
    return !*text ? "" : like && text_equal(text, like) ? like : text_format(arena, "%s", text);
}

struct changes index_read_all(const struct index *index, struct arena *arena)
{
    struct changes all = {arena_alloc(arena, (index->count + 1) * sizeof *all.items), index->count};
    const char *run = NULL;
    for (size_t at = 0; at < index->count; at++) {
        struct change change = index_entry(index, at);
        change.path = copy_text(arena, change.path, NULL);
        change.old.link = copy_text(arena, change.old.link, NULL);
        change.new.link = copy_text(arena, change.new.link, NULL);
        change.new.run = run = copy_text(arena, change.new.run, run);
        change.old.run = copy_text(arena, change.old.run, run);
        all.items[at] = change;
    }
    return all;
}
