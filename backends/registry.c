/* Trust picks the wall. */
#include "backends/api/backend.h"

#include "backends/api/module.h"
#include "backends/api/plan.h"
#include "backends/api/vm.h"
#include "backends/base/clock.h"
#include "backends/base/path.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/network/egress.h"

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

/* Nothing falls back: a backend whose engine is missing says what to install. */
static const struct backend *select_backend(const struct job *job, struct error *error)
{
    const struct backend *const all[] = {&container_backend, &gvisor_backend, &microvm_backend,
                                         &wasm_backend};
    const char *file = module_find(job);
    bool wasm = file ? module_is_wasm(file) : text_ends_with(job->argv[0], ".wasm");
    for_each_in (backend, all) {
        if (!text_equal((*backend)->name, job->policy->backend))
            continue;
        /* exec would hand the module's bytes to the shell. */
        if (!file || !wasm || *backend == &wasm_backend)
            return *backend;
        error_set(error, "%s is a WebAssembly module, which %s cannot run", job->argv[0],
                  (*backend)->name);
        error_advise(error, "pass --backend wasm, or leave it at auto");
        return NULL;
    }
    if (wasm || !job->policy->untrusted)
        return wasm ? &wasm_backend : &container_backend;
    /* Software emulation is no stronger a wall than gVisor, and a machine has no network device. */
    return job->policy->network != NETWORK_HOST && vm_is_on_kvm(job->arena) ? &microvm_backend
                                                                            : &gvisor_backend;
}

bool backend_may_start(struct error *error)
{
    return (!getenv("BX_SANDBOX") && !path_exists(SANDBOX_MARKER)) || advice_nested(error);
}

void backend_run(const struct job *job, struct result *result)
{
    int64_t start = clock_now();
    if (!backend_may_start(&result->error))
        return;
    const struct backend *backend = select_backend(job, &result->error);
    if (!backend)
        return;
    result->backend = backend->name;
    struct job connected = *job;
    struct egress egress;
    /* The wasm backend refuses a network, and no secret should be minted for that. */
    if (egress_is_needed(job->policy) && backend != &wasm_backend)
        connected.egress = &egress;
    if ((connected.egress && !egress_open(&egress, job, &result->error)) ||
        !backend->run(&connected, result))
        result->status = STATUS_ERROR;
    if (connected.egress)
        egress_close(&egress, job->arena, result);
    result->elapsed_us = clock_now() - start;
}
