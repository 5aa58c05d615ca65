/* Carries a refresh's state from the worker to the monitor. */
#include "backends/base/fd.h"
#include "backends/runtime/refresh/refresh.h"

bool pack_store(const struct pack *pack, int file)
{
    auto_arena arena = {0};
    struct packed packed = pack_write(pack, &arena);
    auto_fd written = packed.file;
    const char *bytes = written < 0 ? NULL : pack_read(packed, &arena);
    return bytes && fd_write_all(file, bytes, packed.size);
}

bool pack_load(struct pack *pack, int file, struct arena *arena)
{
    struct stat info;
    return fstat(file, &info) == 0 &&
           pack_parse(pack, pack_read((struct packed){file, (size_t)info.st_size}, arena),
                      (size_t)info.st_size, arena);
}

/* A mask's `files` do not travel, since each refresh that mounts masks plans them anew. */
struct mask_row {
    enum mask_kind kind;
    bool has_content, creates;
};

bool refresh_state_write(const struct refresh_state *state, int file)
{
    auto_arena arena = {0};
    struct refresh_state copy = *state;
    struct builder rows = {.arena = &arena};
    struct strings texts = {0};
    for_each (mask, &state->masks) {
        const struct mask_row row = {mask->kind, mask->content != NULL, mask->creates};
        builder_append(&rows, (const char *)&row, sizeof row);
        vector_push(&arena, &texts, mask->path);
        vector_push(&arena, &texts, mask->content ? mask->content : "");
    }
    return pack_store(
        &(struct pack){&copy.flags,
                       sizeof copy.flags,
                       rows.data,
                       rows.length,
                       {&texts, &copy.mounted, &copy.copied_up, &copy.shadowed, &copy.notices}},
        file);
}

bool refresh_state_read(struct refresh_state *state, int file)
{
    struct strings texts = {0};
    struct pack pack = {
        &state->flags, sizeof state->flags,
        .lists = {&texts, &state->mounted, &state->copied_up, &state->shadowed, &state->notices}};
    if (!pack_load(&pack, file, &state->arena) ||
        pack.blob_size != texts.count / 2 * sizeof(struct mask_row))
        return false;
    const struct mask_row *row = pack.blob;
    for (size_t i = 0; i + 1 < texts.count; i += 2, row++)
        vector_push(&state->arena, &state->masks,
                    {.kind = row->kind,
                     .path = texts.items[i],
                     .content = row->has_content ? texts.items[i + 1] : NULL,
                     .creates = row->creates});
    return true;
}
