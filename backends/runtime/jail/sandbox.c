/* The life cycle of api/sandbox.h, on any backend. */
#include "backends/runtime/jail/sandbox.h"

#include "backends/base/path.h"
#include "backends/runtime/advice.h"

#include <stdlib.h>

bool sandbox_may_start(struct error *error)
{
    return (!getenv("BX_SANDBOX") && !path_exists(SANDBOX_MARKER)) || advice_nested(error);
}

static void describe(const struct sandbox *sandbox, struct result *result)
{
    result->backend = sandbox->jail.plan->backend->name;
    result->accelerator = sandbox->accelerator;
}

struct sandbox *sandbox_create(const struct plan *plan, const struct sandbox_options *options,
                               struct result *result)
{
    struct error *error = &result->error;
    if (!sandbox_may_start(error) ||
        (!options->only_command && !backend_require(plan->backend, FEATURE_LIVE, error)))
        return NULL;
    struct sandbox *sandbox = arena_alloc(plan->arena, sizeof *sandbox);
    struct egress *egress = egress_is_needed(plan->policy) ? &sandbox->egress : NULL;
    sandbox->created_at = clock_now();
    jail_init(&sandbox->jail, plan, options, egress);
    bool created = (!egress || egress_open(egress, plan->arena, plan->policy, error)) &&
                   plan->backend->create(sandbox, result);
    describe(sandbox, result);
    if (created)
        return sandbox;
    sandbox_destroy(sandbox, result);
    return NULL;
}

bool sandbox_exec(struct sandbox *sandbox, const struct command *command, struct result *result)
{
    const struct backend *backend = sandbox->jail.plan->backend;
    describe(sandbox, result);
    return backend->exec ? backend->exec(sandbox, command, result)
                         : jail_exec(&sandbox->jail, command, result);
}

void sandbox_wait(struct sandbox *sandbox, struct result *result)
{
    const struct backend *backend = sandbox->jail.plan->backend;
    int64_t began = clock_now();
    if (backend->wait)
        backend->wait(sandbox, result);
    else
        jail_wait(&sandbox->jail, result);
    result->elapsed_us = clock_now() - began;
}

void sandbox_destroy(struct sandbox *sandbox, struct result *result)
{
    const struct plan *plan = sandbox->jail.plan;
    jail_destroy(&sandbox->jail, result);
    if (sandbox->state && plan->backend->release)
        plan->backend->release(sandbox);
    if (sandbox->jail.egress)
        egress_close(&sandbox->egress, plan->arena, result);
    result->elapsed_us = clock_now() - sandbox->created_at;
}

void sandbox_run(const struct plan *plan, const struct sandbox_options *options,
                 struct result *result)
{
    struct sandbox *sandbox = sandbox_create(plan, options, result);
    if (!sandbox)
        return;
    if (sandbox_exec(sandbox, options->only_command, result))
        sandbox_wait(sandbox, result);
    sandbox_destroy(sandbox, result);
}
