/* The cache is a directory of files named by BLAKE2b hashes. A file's mtime is when it was last
 * used. */
#include "backends/wasm/cache.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/store.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Returns the processor features that the compiler may have used. They are part of the key, since
 * machines can share a home directory. */
static const char *describe_processor(struct arena *arena)
{
#ifdef __x86_64__
    unsigned basic[4] = {0};
    unsigned extended[4] = {0};
    __get_cpuid(1, &basic[0], &basic[1], &basic[2], &basic[3]);
    __get_cpuid_count(7, 0, &extended[0], &extended[1], &extended[2], &extended[3]);
    return text_format(arena, "x86-64 %x %x %x %x %x", basic[0], basic[2], basic[3], extended[1],
                       extended[2]);
#else
    return text_format(arena, "%lx %lx", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#endif
}

const char *cache_key(struct arena *arena, const struct library *library, const void *module,
                      size_t size)
{
    const char *target = text_format(arena, "wasmtime " WASMTIME_MAJOR " %s %s",
                                     store_stamp(arena, &library->info), describe_processor(arena));
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash_state state;
    /* sodium_init only selects the fastest implementation. If it fails, the portable one gives the
     * same hash. */
    int picked __attribute__((unused)) = sodium_init();
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    crypto_generichash_update(&state, (const unsigned char *)target, strlen(target) + 1);
    crypto_generichash_update(&state, module, size);
    crypto_generichash_final(&state, hash, sizeof hash);
    return sodium_bin2hex(arena_alloc(arena, 2 * sizeof hash + 1), 2 * sizeof hash + 1, hash,
                          sizeof hash);
}

const char *cache_find(struct arena *arena, int store, const char *key)
{
    if (store < 0 || faccessat(store, key, R_OK, 0) < 0)
        return NULL;
    utimensat(store, key, NULL, 0);
    const char *directory = path_link_target(arena, AT_FDCWD, fd_name(store).path);
    return directory ? path_join(arena, directory, key) : NULL;
}

struct entry {
    const char *name;
    struct stat info;
};

static int newest_first(const void *a, const void *b)
{
    const struct timespec *first = &((const struct entry *)a)->info.st_mtim;
    const struct timespec *second = &((const struct entry *)b)->info.st_mtim;
    if (first->tv_sec != second->tv_sec)
        return first->tv_sec < second->tv_sec ? 1 : -1;
    return (first->tv_nsec < second->tv_nsec) - (first->tv_nsec > second->tv_nsec);
}

static void make_room(int store, uint64_t needed)
{
    auto_arena arena = {0};
    struct {
        VECTOR_OF(struct entry);
    } entries = {0};
    auto_dir dir = dir_open(store, ".");
    for (const struct dirent *file; dir && (file = dir_next(dir));) {
        struct entry entry = {.name = text_format(&arena, "%s", file->d_name)};
        if (fstatat(store, entry.name, &entry.info, AT_SYMLINK_NOFOLLOW) == 0)
            vector_push(&arena, &entries, entry);
    }
    if (entries.count > 1)
        qsort(entries.items, entries.count, sizeof *entries.items, newest_first);
    for_each (entry, &entries) {
        needed += (uint64_t)entry->info.st_size;
        if (needed > CACHE_BYTES || entry - entries.items >= CACHE_ENTRIES - 1)
            unlinkat(store, entry->name, 0);
    }
}

bool cache_add(int store, const char *key, const void *code, size_t size)
{
    if (store < 0 || size > CACHE_BYTES)
        return false;
    make_room(store, size);
    return store_put(store, key, code, size);
}
