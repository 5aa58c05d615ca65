/* The cache of compiled modules. They are native code that the engine trusts, so only bx writes
 * here, and it writes only the output of a jailed compiler. */
#pragma once

#include "backends/base/units.h"
#include "backends/wasm/library.h"

#define CACHE_STORE "wasm/v1"
#define CACHE_BYTES GIB
enum { CACHE_ENTRIES = 512 };

/* A hash of the module's bytes, the engine and the processor, as a file name. */
const char *cache_key(struct arena *arena, const struct library *library, const void *module,
                      size_t size);
/* Returns the entry's path and marks it as just used, or returns NULL. `store` may be -1. */
const char *cache_find(struct arena *arena, int store, const char *key);
/* Adds an entry, and removes the least recently used until the cache is within its bounds. */
bool cache_add(int store, const char *key, const void *code, size_t size);
