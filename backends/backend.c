/* Trust picks the wall. */
#include "backends/backend.h"

#include "backends/base/clock.h"
#include "backends/jail/advice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

const char *job_new_id(struct arena *arena)
{
    uint64_t id;
    /* An id is a label, not a secret, so early in a boot the clock will do. */
    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
        id = (uint64_t)clock_now() << 22 ^ (uint64_t)getpid();
    return text_format(arena, "%016" PRIx64, id);
}

static const struct backend *select_backend(const struct job *job, struct error *error)
{
    if (getenv("BX_SANDBOX")) {
        advice_nested(error);
        return NULL;
    }
    if (job->policy->untrusted) {
        error_set(error, "cannot run untrusted code: this release has only the container backend, "
                         "which shares the host's kernel");
        error_advise(error, "if you trust the code, pass --trusted; see bx-security(7)");
        return NULL;
    }
    return &container_backend;
}

void backend_run(const struct job *job, struct result *result)
{
    int64_t start = clock_now();
    const struct backend *backend = select_backend(job, &result->error);
    if (!backend)
        return;
    result->backend = backend->name;
    if (!backend->run(job, result))
        result->status = STATUS_ERROR;
    result->elapsed_us = clock_now() - start;
}
