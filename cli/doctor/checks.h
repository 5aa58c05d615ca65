/* The doctor's checks. Each starts a real sandbox and tries one mechanism in it. */
#pragma once

#include "backends/base/text.h"

enum health {
    HEALTH_OK,
    HEALTH_WARN, /* bx works, with a weaker or slower mechanism or one limitation */
    HEALTH_FAIL,
};

struct finding {
    const char *name;
    enum health health;
    const char *detail;
    const char *fix; /* or NULL */
};

struct findings {
    VECTOR_OF(struct finding);
};

struct findings checks_run(struct arena *arena);
