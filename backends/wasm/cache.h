/* Compiled modules, kept by what they were compiled from and for. They are native code that the
 * engine trusts, so only bx writes here, and only what a jailed compiler made. */
#pragma once

#include "backends/base/units.h"
#include "backends/wasm/library.h"

#define CACHE_STORE "wasm/v1"
#define CACHE_BYTES GIB
enum { CACHE_ENTRIES = 512 };

/* A hash of the module's bytes, the engine and the processor, as a file name. */
const char *cache_key(struct arena *arena, const struct library *library, const void *module,
                      size_t size);
/* The entry's path if there is one, which then counts as just used. `store` may be -1. */
const char *cache_find(struct arena *arena, int store, const char *key);
/* Adds an entry, and removes the least recently used until the cache is within its bounds. */
bool cache_add(int store, const char *key, const void *code, size_t size);
