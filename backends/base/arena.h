/* Memory that lives as long as one bx command, and growable arrays on top of it. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
};

/* Returns zeroed memory, and never NULL: if there is none, bx prints an error and exits. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void arena_free(struct arena *arena);

#define auto_arena __attribute__((cleanup(arena_free))) struct arena

/* The members of a growable array. One zeroed item always follows the last. */
#define VECTOR_OF(type)                                                                            \
    type *items;                                                                                   \
    size_t count, capacity

void *vector_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

#define vector_push(arena, vector, ...)                                                            \
    do {                                                                                           \
        __typeof__(*(vector)->items) pushed_ = __VA_ARGS__;                                        \
        __typeof__(&*(vector)) into_ = (vector);                                                   \
        into_->items = vector_grow(arena, into_->items, into_->count, &into_->capacity,            \
                                   sizeof(__typeof__(pushed_)));                                   \
        into_->items[into_->count++] = pushed_;                                                    \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__((array)[0])))

/* Point `item` at each element of a vector, or of a fixed array. */
#define for_each(item, vector)                                                                     \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         item && item < (vector)->items + (vector)->count; item++)
#define for_each_in(item, array)                                                                   \
    for (__typeof__(&(array)[0]) item = (array); item < (array) + COUNT_OF(array); item++)
