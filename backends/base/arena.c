/* Each allocation is its own malloc block, so that the sanitizers see its bounds. */
#include "backends/base/arena.h"

#include "backends/base/error.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = size < SIZE_MAX / 2 ? calloc(1, sizeof *block + size) : NULL;
    if (!block) {
        fputs("bx: out of memory\n", stderr);
        _exit(EXIT_BX_ERROR);
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}

void *vector_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (items && count + 1 < *capacity)
        return items;
    *capacity = count < 4 ? 8 : count * 2 + 2;
    void *larger = arena_alloc(arena, *capacity * size);
    return items ? memcpy(larger, items, count * size) : larger;
}
