/* The life of a jail as its supervisor sees it: plan, launch, supervise, conclude, release. */
#include "backends/jail/jail.h"

#include "backends/base/errand.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/advice.h"
#include "backends/jail/changes.h"
#include "backends/jail/fence.h"
#include "backends/jail/init.h"
#include "backends/jail/seccomp/verdict.h"
#include "backends/pool/parts.h"
#include "backends/supervisor/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool choose_filter(struct jail *jail, struct error *error)
{
    const struct policy *policy = jail->job->policy;
    if (!verdict_check_policy(policy, jail->view.writes_host, error))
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
    jail->environment = jail->view.environment.items;
    jail->view.has_guest = jail_has_guest(jail) && !claim_of(jail);
    jail->view.guest_calls = jail_nests(jail);
    return !jail->engine || jail->engine->plan(jail->engine, jail, error);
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
        cgroup_create(&jail->walls.cgroup, &jail->groundwork_arena, &jail->host, jail->job->id,
                      jail->walls.held);
    return NULL;
}

static bool plan(struct jail *jail, const char *backend, struct result *result)
{
    const struct job *job = jail->job;
    struct error *error = &result->error;
    if (!advice_check_kernel(error) || !check_apparmor(job->policy, error) ||
        !identity_choose(&jail->identity, job->policy, error))
        return false;
    walls_init(&jail->walls, job->policy, jail->engine);
    struct groundwork work = {.jail = jail};
    struct errand errand = {0};
    /* A thread pays only for root, who is the one to have cgroups to make as a rule. */
    if (identity_is_root(&jail->identity))
        errand_start(&errand, lay_groundwork, &work);
    else
        lay_groundwork(&work);
    bool planned = view_plan(&jail->view, job, backend, error) && choose_filter(jail, error);
    errand_finish(&errand);
    if (!work.laid)
        *error = work.error;
    if (!planned || !work.laid || (claim_of(jail) && !claim_adopt(claim_of(jail), jail, result)))
        return false;
    if (!claim_of(jail))
        cores_choose(&jail->walls.cores, job->policy->millicores);
    jail->fence = fence_choose(job->policy, jail_nests(jail));
    result->landlock = jail->fence > 0;
    result->level = jail->view.level;
    result->workspace = jail->view.workspace;
    return walls_complete(&jail->walls, &jail->host, result, error);
}

static pid_t launch(struct jail *jail, int *channel, struct error *error)
{
    unsigned long flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    flags |= jail->identity.role == BUILD_AS_ROOT ? 0 : CLONE_NEWUSER;
    auto_fd inner = -1;
    if (!channel_open(channel, &inner, error))
        return -1;
    cores_stay(&jail->walls.cores);
    pid_t init = (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
    if (init == 0)
        init_main(jail, inner);
    if (init < 0) {
        error_set_errno(error, "cannot create the sandbox's namespaces");
        advice_namespaces(error);
    }
    cores_roam(&jail->walls.cores);
    return init;
}

/* Only the supervisor can see that a command which the sandbox lacks exists outside it. */
static void advise_on_missing_command(const struct jail *jail, struct error *error)
{
    struct arena *arena = jail->job->arena;
    const struct view *view = &jail->view;
    const char *program = jail->job->argv[0];
    const char *outside =
        strchr(program, '/') ? program : path_search(arena, program, getenv("PATH"));
    const char *real = outside ? path_real(arena, outside) : NULL;
    const char *hidden = NULL;
    for_each (mask, &view->masks)
        if (real && view->workspace && mask->kind >= MASK_OUTLINE && path_below(real, mask->path))
            hidden = path_below(mask->path, view->workspace);
    if (*error->remedy)
        return;
    if (view->policy->image && !strchr(program, '/')) {
        error_advise(error, "the image %s does not have it on its PATH", view->policy->image);
    } else if (!real) {
        error_advise(error, "install it, or grant its directory with --ro DIR");
    } else if (*outside != '/' && !view->workspace) {
        error_advise(error, "/work is empty because there is no workspace; pass -w .");
    } else if (hidden) {
        error_advise(error, "it is hidden; show it with --hide %s",
                     text_shell_word(arena, text_format(arena, "!%s", hidden)));
    } else if (*outside != '/' && !view_locate(view, real)) {
        error_advise(error, "it is outside the workspace; widen that with -w git or -w DIR");
    } else if (!view_locate(view, real) || *outside == '/') {
        const char *missing = view_locate(view, real) ? outside : real;
        error_advise(error, "it exists outside; grant it with --ro %s",
                     text_shell_word(arena, path_parent(arena, missing)));
    } else {
        error_advise(error, "the command starts in %s; see --chdir", view->cwd);
    }
}

static void conclude(struct jail *jail, const struct supervisor *supervisor, struct result *result)
{
    static const char *const modes[] = {
        [MODE_COW] = "cow", [MODE_COPY] = "copy", [MODE_RO] = "ro", [MODE_RW] = "rw"};
    const struct job *job = jail->job;
    if (result->status == STATUS_NOT_FOUND)
        advise_on_missing_command(jail, &result->error);
    walls_conclude(&jail->walls, supervisor->last_tasks, result, job->arena);
    if (jail->view.workspace)
        result->workspace_mode = modes[supervisor->copied ? MODE_COPY : job->policy->mode];
    int layer = supervisor->handles[HANDLE_WORKSPACE];
    if (job->count_changes && layer >= 0)
        result->discarded_changes = changes_count(&jail->view, layer, supervisor->copied);
}

static bool run_launched(struct jail *jail, struct supervisor *supervisor, struct result *result)
{
    streams_launched(&jail->streams, jail_has_guest(jail));
    if (jail->identity.role == BUILD_AS_CONFINED_ROOT && !claim_of(jail)) {
        if (!identity_map_confined_root(supervisor->init, &result->error))
            return false;
        channel_send(supervisor->channel, &(struct message){.type = ORDER_PROCEED});
    }
    cgroup_sweep(&jail->walls.cgroup);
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
    supervisor->stage = (struct stage){
        .view = &jail->view,
        .root = -1,
        .disk = -1,
        .opaque_attribute =
            jail->identity.role == BUILD_AS_ROOT ? "trusted.overlay.opaque" : "user.overlay.opaque",
        .origin_attribute =
            jail->identity.role == BUILD_AS_ROOT ? "trusted.overlay.origin" : "user.overlay.origin",
        .foreign = identity_is_root(&jail->identity),
        .uid = jail->identity.host_uid,
        .gid = jail->identity.host_gid};
    if (!streams_open(&jail->streams, job, error) ||
        (jail_has_guest(jail) && !streams_open_log(&jail->streams, error)))
        return false;
    if (!give_pipes(jail, error))
        return false;
    /* Runtimes that count processors read this rather than their affinity. */
    if (CPU_COUNT(&jail->walls.cores.set) > 0)
        view_add_file(&jail->view, "/sys/devices/system/cpu/online",
                      cores_list(&jail->walls.cores, job->arena));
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
    bool ran = supervisor_open(&supervisor, job, &jail.streams, &jail.walls, &result->error) &&
               plan(&jail, backend, result) && run_planned(&jail, &supervisor, result);
    streams_close(&jail.streams, result);
    /* After a run only init is left, and the cgroups can go while it takes the mounts down. */
    if (supervisor.emptied)
        walls_release(&jail.walls);
    auto_fd mounts = fd_take(&supervisor.handles[HANDLE_MOUNTS]);
    supervisor_close(&supervisor);
    result->status = ran ? result->status : STATUS_ERROR;
    if (supervisor.staged)
        job->stagehand->after(job->stagehand, &supervisor.stage, result);
    fd_close(&supervisor.stage.root);
    fd_close(&supervisor.stage.disk);
    fd_close(&mounts);
    walls_release(&jail.walls);
    /* A cold start is to follow, and a signal that has come meanwhile must not be forgotten. */
    if (claim_of(&jail) && !claim_of(&jail)->committed)
        fd_close(&supervisor.signals);
    signals_close(&supervisor);
    arena_free(&jail.groundwork_arena);
    return ran;
}
