/* The gVisor backend: runsc runs in the jail, and commands run on the kernel that it provides.
 *
 *     bx --- init --- runsc --- gofer                serves GUEST_ROOT, which the jail has built
 *      |                '------ sentry               the guest's kernel
 *      '--- GUEST_SOCKET ------- '- guest init --- command */
#include "backends/gvisor/cache.h"
#include "backends/gvisor/internal.h"
#include "backends/gvisor/probe.h"
#include "backends/runtime/jail/sandbox.h"
#include "backends/runtime/pool/lease.h"

/* It is the choice for untrusted code, unless a hardware boundary is at hand. */
static int rank(struct arena *arena, const struct policy *policy)
{
    (void)arena, (void)policy;
    return 1;
}

/* The relay listens in the jail's network. */
static bool needs_jail_network(const struct policy *policy)
{
    return policy->network == NETWORK_HOST || egress_is_needed(policy);
}

static bool create(struct sandbox *sandbox, struct result *result)
{
    struct jail *jail = &sandbox->jail;
    const struct policy *policy = jail->plan->policy;
    struct gvisor gvisor = {.jail_network = needs_jail_network(policy),
                            .needs_terminal = !jail->options->only_command};
    struct guest_config config;
    struct lease *lease = sandbox->state = arena_alloc(jail->arena, sizeof *lease);
    if (!runsc_find(&gvisor.runsc, jail->arena, &result->error))
        return policy->untrusted && fail_within(&result->error, "cannot run untrusted code");
    if (!probe_runsc(&gvisor.faults, &gvisor.runsc, jail, result))
        return false;
    if (lease_request(lease, jail, runsc_stamp(jail->arena, gvisor.runsc.path))) {
        result_lap(result, "claim");
        const struct result before = *result;
        bool adopted = gvisor_open(&gvisor, jail, &config, result) &&
                       lease_adopt(lease, jail, &config, result);
        if (lease->committed)
            return adopted;
        lease_abandon(lease, jail);
        *result = before;
        result_lap(result, "claim");
    }
    return gvisor_open(&gvisor, jail, &config, result) &&
           gvisor_boot(&gvisor, jail, &config, result);
}

static bool exec(struct sandbox *sandbox, const struct command *command, struct result *result)
{
    return guest_exec(&sandbox->jail, command, result);
}

static void release(struct sandbox *sandbox)
{
    lease_release(sandbox->state);
}

static const char *engine_stamp(struct arena *arena, struct error *error)
{
    struct runsc runsc;
    return runsc_find(&runsc, arena, error) ? runsc_stamp(arena, runsc.path) : NULL;
}

static bool create_early(struct jail *jail, const struct policy *served, struct result *result)
{
    struct gvisor gvisor = {.jail_network = needs_jail_network(served), .needs_terminal = true};
    struct guest_config config;
    if (!runsc_find(&gvisor.runsc, jail->arena, &result->error) ||
        !probe_runsc(&gvisor.faults, &gvisor.runsc, jail, result) ||
        !gvisor_open(&gvisor, jail, &config, result))
        return false;
    config.settings.late_root = true;
    return gvisor_boot(&gvisor, jail, &config, result);
}

const struct backend gvisor_backend = {
    .name = "gvisor",
    .contains_untrusted = true,
    .rank = rank,
    .features = {[FEATURE_IMAGE] = {true},
                 [FEATURE_SOCKET] = {true},
                 [FEATURE_NETWORK] = {true},
                 [FEATURE_HOST_NETWORK] = {true},
                 [FEATURE_LIVE] = {true}},
    .create = create,
    .exec = exec,
    .release = release,
    .pool = &(const struct pool_support){engine_stamp, create_early},
    .check = gvisor_check,
    .subcommands = (const struct hidden_subcommand[]){{GUEST_SUBCOMMAND, gvisor_guest_main},
                                                      {TRIALS_SUBCOMMAND, gvisor_trials_main},
                                                      {NULL, NULL}},
};
