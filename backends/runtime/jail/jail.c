/* The life of a jail as its supervisor sees it: plan, launch, supervise, conclude, release. */
#include "backends/runtime/jail/jail.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/worker_thread.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/jail/changes.h"
#include "backends/runtime/jail/init.h"
#include "backends/runtime/jail/landlock.h"
#include "backends/runtime/jail/supervisor.h"
#include "backends/runtime/pool/internal.h"
#include "backends/runtime/seccomp/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool choose_filter(struct jail *jail, struct error *error)
{
    const struct policy *policy = jail->job->policy;
    if (!verdict_check_policy(policy, jail->plan.writes_host, error))
        return false;
    if (jail_has_guest(jail)) {
        jail->filter = jail_nests(jail) ? filter_engine : filter_default;
        return true;
    }
    return filter_for(&jail->filter, jail->job->arena, policy, error);
}

static bool check_apparmor(const struct policy *policy, struct error *error)
{
    char enabled[4];
    if (!policy->apparmor || (file_read_start(AT_FDCWD, "/sys/module/apparmor/parameters/enabled",
                                              enabled, sizeof enabled) &&
                              enabled[0] == 'Y'))
        return true;
    error_set(error, "cannot apply the AppArmor profile %s: AppArmor is not enabled",
              policy->apparmor);
    return fail_advising(error, "enable it, or pass --set security.apparmor=none");
}

static struct claim *claim_of(const struct jail *jail)
{
    return jail->engine ? jail->engine->claim : NULL;
}

static bool choose_program(struct jail *jail, struct error *error)
{
    jail->argv = jail->job->argv;
    jail->environment = jail->plan.environment.items;
    jail->plan.has_guest = jail_has_guest(jail) && !claim_of(jail);
    jail->plan.guest_calls = jail_nests(jail);
    return !jail->engine || jail->engine->configure(jail->engine, jail, error);
}

/* What is learnt from the host's mounts, and made in its cgroups, while the view is planned. */
struct groundwork {
    struct jail *jail;
    struct error error;
    bool laid;
};

static void *lay_groundwork(void *argument)
{
    struct groundwork *work = argument;
    struct jail *jail = work->jail;
    work->laid = host_mounts_read(&jail->host, &jail->groundwork_arena, &work->error);
    if (work->laid && !claim_of(jail))
        cgroup_create(&jail->limits.cgroup, &jail->groundwork_arena, &jail->host, jail->job->id,
                      jail->limits.held);
    return NULL;
}

static bool configure(struct jail *jail, const char *backend, struct result *result)
{
    const struct job *job = jail->job;
    struct error *error = &result->error;
    if (!advice_check_kernel(error) || !check_apparmor(job->policy, error) ||
        !identity_choose(&jail->identity, job->policy, error))
        return false;
    limits_init(&jail->limits, job->policy, jail->engine);
    struct groundwork work = {.jail = jail};
    struct worker_thread worker = {0};
    /* A thread pays only for root, who is the one to have cgroups to make as a rule. */
    if (identity_is_root(&jail->identity))
        worker_thread_start(&worker, lay_groundwork, &work);
    else
        lay_groundwork(&work);
    bool planned = plan_create(&jail->plan, job, backend, error) && choose_filter(jail, error);
    worker_thread_finish(&worker);
    if (!work.laid)
        *error = work.error;
    if (!planned || !work.laid || (claim_of(jail) && !claim_adopt(claim_of(jail), jail, result)))
        return false;
    if (!claim_of(jail))
        cores_choose(&jail->limits.cores, job->policy->millicores);
    jail->ruleset = landlock_version(job->policy, jail_nests(jail));
    result->landlock = jail->ruleset > 0;
    result->level = jail->plan.level;
    result->workspace = jail->plan.workspace;
    return limits_complete(&jail->limits, &jail->host, result, error);
}

static pid_t launch(struct jail *jail, int *channel, struct error *error)
{
    unsigned long flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    flags |= jail->identity.role == BUILD_AS_ROOT ? 0 : CLONE_NEWUSER;
    auto_fd inner = -1;
    if (!channel_open(channel, &inner, error))
        return -1;
    cores_stay(&jail->limits.cores);
    pid_t init = (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
    if (init == 0)
        init_main(jail, inner);
    if (init < 0) {
        error_set_errno(error, "cannot create the sandbox's namespaces");
        advice_namespaces(error);
    }
    cores_roam(&jail->limits.cores);
    return init;
}

/* Only the supervisor can see that a command which the sandbox lacks exists outside it. */
static void advise_on_missing_command(const struct jail *jail, struct error *error)
{
    struct arena *arena = jail->job->arena;
    const struct plan *plan = &jail->plan;
    const char *program = jail->job->argv[0];
    const char *outside =
        strchr(program, '/') ? program : path_search(arena, program, getenv("PATH"));
    const char *real = outside ? path_real(arena, outside) : NULL;
    const char *hidden = NULL;
    for_each (mask, &plan->masks)
        if (real && plan->workspace && mask->kind >= MASK_STUB && path_below(real, mask->path))
            hidden = path_below(mask->path, plan->workspace);
    if (*error->remedy)
        return;
    if (plan->policy->image && !strchr(program, '/')) {
        error_advise(error, "the image %s does not have it on its PATH", plan->policy->image);
    } else if (!real) {
        error_advise(error, "install it, or grant its directory with --ro DIR");
    } else if (*outside != '/' && !plan->workspace) {
        error_advise(error, "/work is empty because there is no workspace; pass -w .");
    } else if (hidden) {
        error_advise(error, "it is hidden; show it with --hide %s",
                     text_shell_word(arena, text_format(arena, "!%s", hidden)));
    } else if (*outside != '/' && !plan_locate(plan, real)) {
        error_advise(error, "it is outside the workspace; widen that with -w git or -w DIR");
    } else if (!plan_locate(plan, real) || *outside == '/') {
        const char *missing = plan_locate(plan, real) ? outside : real;
        error_advise(error, "it exists outside; grant it with --ro %s",
                     text_shell_word(arena, path_parent(arena, missing)));
    } else {
        error_advise(error, "the command starts in %s; see --chdir", plan->cwd);
    }
}

static void conclude(struct jail *jail, const struct supervisor *supervisor, struct result *result)
{
    static const char *const modes[] = {
        [MODE_COW] = "cow", [MODE_COPY] = "copy", [MODE_RO] = "ro", [MODE_RW] = "rw"};
    const struct job *job = jail->job;
    if (result->status == STATUS_NOT_FOUND)
        advise_on_missing_command(jail, &result->error);
    limits_conclude(&jail->limits, supervisor->last_tasks, result, job->arena);
    if (jail->plan.workspace)
        result->workspace_mode = modes[supervisor->copied ? MODE_COPY : job->policy->mode];
    int layer = supervisor->handles[HANDLE_WORKSPACE];
    if (job->count_changes && layer >= 0)
        result->discarded_changes = changes_count(&jail->plan, layer, supervisor->copied);
}

static bool run_launched(struct jail *jail, struct supervisor *supervisor, struct result *result)
{
    streams_launched(&jail->streams, jail_has_guest(jail));
    if (jail->identity.role == BUILD_AS_CONFINED_ROOT && !claim_of(jail)) {
        if (!identity_map_confined_root(supervisor->init, &result->error))
            return false;
        channel_send(supervisor->channel, &(struct message){.type = ORDER_PROCEED});
    }
    cgroup_sweep(&jail->limits.cgroup);
    if (jail_parks(jail))
        return keeper_hold(jail, supervisor, result);
    if ((claim_of(jail) && !claim_furnish(claim_of(jail), jail, supervisor, result)) ||
        !supervisor_run(supervisor, result))
        return false;
    conclude(jail, supervisor, result);
    return true;
}

/* So that /dev/stdout and its like can be opened. gVisor sees what it is sent as a stranger's, and
 * must be let in as one: a pipe has no name, and a private file is fed through one. */
static bool give_pipes(struct jail *jail, struct error *error)
{
    struct streams *streams = &jail->streams;
    if (jail_nests(jail) && !(streams->input.info.st_mode & S_IROTH))
        streams->input.path = NULL;
    for (int stream = 0; stream < 3; stream++)
        if (streams->kinds[stream] == STREAM_PIPE &&
            (!identity_give(&jail->identity, streams->inner[stream], "") ||
             (jail_nests(jail) && fchmod(streams->inner[stream], stream ? 0602 : 0604) < 0)))
            return fail_errno(error, "cannot hand the command its pipes");
    return true;
}

static bool run_planned(struct jail *jail, struct supervisor *supervisor, struct result *result)
{
    const struct job *job = jail->job;
    struct error *error = &result->error;
    jail->streams.may_share = identity_is_root(&jail->identity) && !jail_has_guest(jail);
    supervisor->engine = jail->engine;
    supervisor->fs = (struct sandbox_fs){
        .plan = &jail->plan,
        .root = -1,
        .disk = -1,
        .opaque_attribute =
            jail->identity.role == BUILD_AS_ROOT ? "trusted.overlay.opaque" : "user.overlay.opaque",
        .origin_attribute =
            jail->identity.role == BUILD_AS_ROOT ? "trusted.overlay.origin" : "user.overlay.origin",
        .user = identity_on_host(&jail->identity)};
    if (!streams_open(&jail->streams, job, error) ||
        (jail_has_guest(jail) && !streams_open_log(&jail->streams, error)))
        return false;
    if (!give_pipes(jail, error))
        return false;
    /* Runtimes that count processors read this rather than their affinity. */
    if (CPU_COUNT(&jail->limits.cores.set) > 0)
        plan_add_file(&jail->plan, "/sys/devices/system/cpu/online",
                      cores_list(&jail->limits.cores, job->arena));
    jail->caller_mask = supervisor->caller_mask;
    if (!choose_program(jail, error))
        return false;
    result_lap(result, "plan");
    if (claim_of(jail))
        return run_launched(jail, supervisor, result);
    supervisor->init = launch(jail, &supervisor->channel, error);
    return supervisor->init > 0 && run_launched(jail, supervisor, result);
}

bool jail_run(const struct job *job, const char *backend, struct engine *engine,
              struct result *result)
{
    struct jail jail = {.job = job, .engine = engine};
    struct supervisor supervisor;
    streams_init(&jail.streams, job->arena);
    /* Signals wait from here on, so that none ends bx between making a cgroup and removing it. */
    bool ran = supervisor_open(&supervisor, job, &jail.streams, &jail.limits, &result->error) &&
               configure(&jail, backend, result) && run_planned(&jail, &supervisor, result);
    streams_close(&jail.streams, result);
    /* After a run only init is left, and the cgroups can go while it takes the mounts down. */
    if (supervisor.emptied)
        limits_release(&jail.limits);
    auto_fd mounts = fd_take(&supervisor.handles[HANDLE_MOUNTS]);
    supervisor_close(&supervisor);
    result->status = ran ? result->status : STATUS_ERROR;
    if (supervisor.staged)
        job->hooks->after(job->hooks, &supervisor.fs, result);
    fd_close(&supervisor.fs.root);
    fd_close(&supervisor.fs.disk);
    fd_close(&mounts);
    limits_release(&jail.limits);
    /* A cold start is to follow, and a signal that has come meanwhile must not be forgotten. */
    if (claim_of(&jail) && !claim_of(&jail)->committed)
        fd_close(&supervisor.signals);
    signals_close(&supervisor);
    arena_free(&jail.groundwork_arena);
    return ran;
}
