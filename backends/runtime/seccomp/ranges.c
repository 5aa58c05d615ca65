/* Emits the binary search as classic BPF. */
#include "backends/runtime/seccomp/ranges.h"

#include <linux/seccomp.h>

/* The ranges are [starts[i], starts[i + 1]), and the last has no end. */
struct ranges {
    uint32_t starts[RANGES_CALLS + 1];
    const bool *allowed;
    size_t end; /* the length of the finished stage */
};

enum { LONGEST_BRANCH = 255 };

static size_t search_length(size_t count)
{
    if (count == 1)
        return 1;
    size_t lower = search_length(count / 2);
    return (lower > LONGEST_BRANCH ? 2U : 1U) + lower + search_length(count - count / 2);
}

static void emit(struct arena *arena, struct program *program, uint16_t code, size_t operand,
                 size_t if_true, size_t if_false)
{
    vector_push(arena, program, {code, (uint8_t)if_true, (uint8_t)if_false, (uint32_t)operand});
}

static void emit_search(struct arena *arena, struct program *program, const struct ranges *ranges,
                        size_t first, size_t count)
{
    uint32_t start = ranges->starts[first];
    if (count == 1) {
        if (start < RANGES_CALLS && ranges->allowed[start])
            emit(arena, program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
        else
            emit(arena, program, BPF_JMP | BPF_JA, ranges->end - program->count - 1, 0, 0);
        return;
    }
    size_t lower = search_length(count / 2);
    bool far = lower > LONGEST_BRANCH;
    emit(arena, program, BPF_JMP | BPF_JGE | BPF_K, ranges->starts[first + count / 2],
         far ? 0 : lower, far);
    if (far)
        emit(arena, program, BPF_JMP | BPF_JA, lower, 0, 0);
    emit_search(arena, program, ranges, first, count / 2);
    emit_search(arena, program, ranges, first + count / 2, count - count / 2);
}

struct program ranges_compile(struct arena *arena, uint32_t arch, const bool allowed[RANGES_CALLS])
{
    struct ranges ranges = {.allowed = allowed};
    size_t count = 1;
    for (uint32_t number = 1; number <= RANGES_CALLS; number++)
        if ((number < RANGES_CALLS && allowed[number]) != allowed[number - 1])
            ranges.starts[count++] = number;
    ranges.end = 4 + search_length(count);

    struct program program = {0};
    emit(arena, &program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
    emit(arena, &program, BPF_JMP | BPF_JEQ | BPF_K, arch, 1, 0);
    emit(arena, &program, BPF_JMP | BPF_JA, ranges.end - 3, 0, 0);
    emit(arena, &program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    emit_search(arena, &program, &ranges, 0, count);
    return program;
}
