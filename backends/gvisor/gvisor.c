/* The gVisor backend: runsc runs in the jail, and the command on the kernel that runsc provides.
 *
 *     bx --- init --- runsc --- gofer                serves GUEST_ROOT, the jail's own view
 *      |                '------ sentry               the guest's kernel
 *      '--- GUEST_SOCKET ------- '- guest init --- command */
#include "backends/gvisor/gvisor.h"

#include "backends/base/fd.h"
#include "backends/base/libraries.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/gvisor/bundle.h"
#include "backends/gvisor/probe.h"
#include "backends/gvisor/workarounds.h"
#include "backends/runtime/jail/jail.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/pool/internal.h"

#include <sys/resource.h>
#include <unistd.h>

#define RUNSC_DIRECTORY ENGINE_DIRECTORY "/engine"
#define STATE_DIRECTORY ENGINE_DIRECTORY "/state"

/* Each of the guest's threads takes a host process and a thread of the sentry, and more at times.
 */
enum { HOST_TASKS_PER_TASK = 4, ENGINE_TASKS = 256 };

enum { FEWEST_DESCRIPTORS = 512, ROOMY_DESCRIPTORS = 16384 };

struct gvisor {
    struct engine engine;
    struct runsc runsc;
    struct faults faults;
    bool probing;
    bool jails_network; /* the guest uses that in place of its own */
    struct guest_job job;
};

struct guest_job *gvisor_late_job(struct jail *jail)
{
    struct guest_job *job = &((struct gvisor *)jail->engine)->job;
    job->writable = plan_writable_places(&jail->plan);
    job->runnable = plan_runnable_places(&jail->plan);
    job->settings.restricts_programs = jail->plan.restricts_programs;
    return job;
}

static void add_late_directory(struct plan *plan)
{
    const char *const points[] = {LATE_DIRECTORY "/.keep", LIVE_DIRECTORY "/.keep",
                                  NOEXEC_DIRECTORY "/.keep"};
    for_each_in (point, points)
        plan_add_file(plan, *point, "");
    vector_push(plan->arena, &plan->mounts,
                {.kind = MOUNT_LATE, .target = GUEST_ROOT LATE_DIRECTORY});
}

/* The guest's init is bx, and an image may have another C library, or none. */
static bool show_own_libraries(struct plan *plan, struct error *error)
{
    struct own_libraries own = libraries_of_self(plan->arena);
    for_each (path, &own.libraries)
        if (!engine_show(plan, *path, path_join(plan->arena, GUEST_LIBRARIES, path_name(*path)),
                         error))
            return false;
    return !own.loader || engine_show(plan, own.loader, GUEST_LOADER, error);
}

/* The guest's root is copied from the jail's before the engine's own files are mounted. */
static bool add_engine_files(const struct runsc *runsc, struct plan *plan, struct error *error)
{
    const char *helpers =
        path_join(plan->arena, path_parent(plan->arena, runsc->path), RUNSC_HELPERS);
    if (!engine_show_self(plan, error) || (plan->policy->image && !show_own_libraries(plan, error)))
        return false;
    vector_push(plan->arena, &plan->mounts, {.kind = MOUNT_GUEST_ROOT, .target = GUEST_ROOT});
    vector_push(plan->arena, &plan->mounts,
                {.kind = MOUNT_TMPFS, .target = STATE_DIRECTORY, .size = 4 * MIB});
    return engine_show(plan, runsc->path, RUNSC_DIRECTORY "/runsc", error) &&
           (!path_is_directory(helpers) ||
            engine_show(plan, helpers, RUNSC_DIRECTORY "/" RUNSC_HELPERS, error));
}

/* runsc keeps a host descriptor or more for each file in its caches, a thousand for each mount. */
static bool fit_descriptor_limit(const struct runsc *runsc, struct arena *arena,
                                 struct strings *argv, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max >= ROOMY_DESCRIPTORS)
        return true;
    if (files.rlim_max < FEWEST_DESCRIPTORS) {
        error_set(error, "runsc needs %d descriptors, and the hard limit is %d", FEWEST_DESCRIPTORS,
                  (int)files.rlim_max);
        return fail_advising(error, "raise it; see: ulimit -Hn");
    }
    if (runsc_offers(runsc, "dcache"))
        vector_push(arena, argv, text_format(arena, "--dcache=%d", (int)files.rlim_max / 8));
    return true;
}

static bool configure(struct engine *engine, struct jail *jail, struct error *error)
{
    static const char *const environment[] = {"PATH=/usr/bin:/bin", NULL};
    struct gvisor *gvisor = (struct gvisor *)engine;
    struct arena *arena = jail->job->arena;
    struct strings argv = text_split(arena, RUNSC_DIRECTORY "/runsc --root=" STATE_DIRECTORY, " ");
    const char *config;
    if (!guest_job_plan(&gvisor->job, jail, error))
        return false;
    if (gvisor->probing)
        probe_arrange_streams(jail, &gvisor->job.settings);
    workarounds_apply(&gvisor->faults, jail, &gvisor->job.settings);
    if (engine->claim)
        return true;
    if (!runsc_flags(&gvisor->runsc, gvisor->jails_network, arena, &argv, error) ||
        !fit_descriptor_limit(&gvisor->runsc, arena, &argv, error) ||
        !bundle_config(jail, &config, error) ||
        (engine->guest_job = guest_job_write(&gvisor->job, arena, error)) < 0 ||
        !add_engine_files(&gvisor->runsc, &jail->plan, error))
        return false;
    if (engine->berth)
        add_late_directory(&jail->plan);
    plan_add_file(&jail->plan, ENGINE_DIRECTORY "/config.json", config);
    const char *const action[] = {"run", "--bundle", ENGINE_DIRECTORY,
                                  text_format(arena, "bx-%s", jail->job->id)};
    for_each_in (word, action)
        vector_push(arena, &argv, *word);
    jail->argv = argv.items;
    jail->environment = environment;
    return true;
}

bool gvisor_uses_jail_network(const struct policy *policy)
{
    /* The relay's doors are there. */
    return policy->network == NETWORK_HOST || egress_is_needed(policy);
}

static struct gvisor gvisor_for(const struct policy *policy)
{
    return (struct gvisor){
        .engine = {.name = "runsc",
                   .configure = configure,
                   .has_guest = true,
                   .guest_job = -1,
                   .extra_memory = 48 * MIB,
                   .extra_tasks = policy->pids * HOST_TASKS_PER_TASK + ENGINE_TASKS},
        .jails_network = gvisor_uses_jail_network(policy)};
}

static bool run_in_jail(struct gvisor *gvisor, const struct job *job, struct result *result)
{
    bool ran = jail_run(job, gvisor_backend.name, &gvisor->engine, result);
    fd_close(&gvisor->engine.guest_job);
    return ran;
}

bool gvisor_run_probe(const struct job *job, const struct runsc *runsc, struct result *result)
{
    struct gvisor gvisor = gvisor_for(job->policy);
    gvisor.runsc = *runsc;
    gvisor.probing = gvisor.jails_network = gvisor.engine.needs_terminal = true;
    return run_in_jail(&gvisor, job, result);
}

bool gvisor_park(const struct job *job, const struct policy *served, struct berth *berth,
                 struct result *result)
{
    struct gvisor gvisor = gvisor_for(served);
    gvisor.engine.berth = berth;
    gvisor.engine.needs_terminal = true;
    return runsc_find(&gvisor.runsc, job->arena, &result->error) &&
           (!probe_runsc(&gvisor.faults, &gvisor.runsc, job, result) ||
            run_in_jail(&gvisor, job, result));
}

static bool run_gvisor(const struct job *job, struct result *result)
{
    struct gvisor gvisor = gvisor_for(job->policy);
    struct claim claim;
    if (!runsc_find(&gvisor.runsc, job->arena, &result->error))
        return job->policy->untrusted && fail_within(&result->error, "cannot run untrusted code");
    if (!probe_runsc(&gvisor.faults, &gvisor.runsc, job, result))
        return true;
    if (claim_take(&claim, job, gvisor.runsc.path)) {
        result_lap(result, "claim");
        const struct result before = *result;
        gvisor.engine.claim = &claim;
        bool ran = run_in_jail(&gvisor, job, result);
        gvisor.engine.claim = NULL;
        claim_release(&claim);
        if (claim.committed)
            return ran;
        *result = before;
        result_lap(result, "claim");
    }
    return run_in_jail(&gvisor, job, result);
}

const struct backend gvisor_backend = {.name = "gvisor", .run = run_gvisor};
