/* A target gets its input with a NUL after it, and aborts if a property does not hold. */
#pragma once

#include "backends/base/text.h"

#include <stdlib.h>

#define REQUIRE(truth) ((truth) ? (void)0 : abort())

#define FUZZ_TARGETS(each)                                                                         \
    each(profile) each(units) each(tools) each(token) each(audit) each(mcp) each(wrap) each(dns)   \
        each(hello) each(http) each(hosts) each(guest) each(tunnel) each(pool) each(archive)       \
            each(git) each(index) each(requests) each(jsonc) each(toml) each(monitor)              \
                each(outcome) each(record) each(description)

#define DECLARE_TARGET(name) void fuzz_##name(struct arena *arena, const char *bytes, size_t size);
FUZZ_TARGETS(DECLARE_TARGET)
