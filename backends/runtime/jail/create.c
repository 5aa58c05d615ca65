/* Creates a jail: decides how it is confined, makes its cgroups, and starts its init. */
#include "backends/base/fd.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/jail/internal.h"
#include "backends/runtime/jail/landlock.h"
#include "backends/runtime/seccomp/verdict.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

void jail_init(struct jail *jail, const struct plan *plan, const struct sandbox_options *options,
               const struct egress *egress)
{
    *jail = (struct jail){.arena = plan->arena,
                          .plan = plan,
                          .options = options,
                          .egress = egress,
                          .cancel = -1,
                          .root.plan = plan,
                          .signals = -1,
                          .channel = -1,
                          .guest = -1,
                          .command_channel = &jail->channel,
                          .fs = {.plan = plan, .root = -1, .disk = -1}};
    channel_no_handles(jail->handles);
    engine_log_init(&jail->log, jail->arena);
    execution_init(&jail->current, jail->arena);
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

static bool choose_filter(struct jail *jail, struct error *error)
{
    const struct policy *policy = jail->plan->policy;
    if (!verdict_check_policy(policy, jail->plan->writes_host, error))
        return false;
    if (!jail->engine.filter)
        return filter_for(&jail->filter, jail->arena, policy, error);
    jail->filter = *jail->engine.filter;
    return true;
}

bool jail_open(struct jail *jail, const struct engine *engine, struct result *result)
{
    const struct policy *policy = jail->plan->policy;
    const struct command *only = jail->options->only_command;
    struct error *error = &result->error;
    jail->engine = *engine;
    /* Signals wait from here on, so that none ends bx between making a cgroup and removing it. */
    if (!signals_open(jail, error) || !host_check_kernel(error) || !check_apparmor(policy, error) ||
        !identity_choose(&jail->identity, policy, error) ||
        !host_mounts_read(&jail->host, jail->arena, error) || !choose_filter(jail, error) ||
        (only && !streams_check(only, error)))
        return false;
    limits_init(&jail->limits, policy, engine, !only);
    jail->landlock = landlock_version(policy, engine->mounts);
    jail->has_terminal = engine->needs_terminal || (only && streams_use_terminal(only));
    jail->root.live = !only;
    jail->root.whole_proc = engine->mounts;
    if (jail->egress && jail->egress->certificates)
        rootfs_add_file(&jail->root, TRUST_FILE, jail->egress->certificates, 0);
    return true;
}

const char *jail_workspace_mode(const struct jail *jail)
{
    static const char *const modes[] = {
        [MODE_COW] = "cow", [MODE_COPY] = "copy", [MODE_RO] = "ro", [MODE_RW] = "rw"};
    return jail->plan->workspace ? modes[jail->copied ? MODE_COPY : jail->plan->policy->mode]
                                 : NULL;
}

void jail_describe(const struct jail *jail, struct result *result)
{
    result->landlock = jail->landlock > 0;
    result->level = jail->plan->level;
    result->workspace = jail->plan->workspace;
    memcpy(result->limits, jail->limits.reported, sizeof result->limits);
}

bool jail_complete_limits(struct jail *jail, struct result *result)
{
    const struct cores *cores = &jail->limits.cores;
    bool enforced = limits_complete(&jail->limits, jail->arena, &result->error);
    jail_describe(jail, result);
    /* Runtimes that count processors read this file rather than their affinity. */
    if (CPU_COUNT(&cores->set) > 0)
        rootfs_add_file(&jail->root, "/sys/devices/system/cpu/online",
                        cores_list(cores, jail->arena), 0);
    result_lap(result, "plan");
    return enforced;
}

static bool start_init(struct jail *jail, struct error *error)
{
    unsigned long flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    flags |= jail->identity.role == BUILD_AS_ROOT ? 0 : CLONE_NEWUSER;
    auto_fd inner = -1;
    if (!channel_open(&jail->channel, &inner, error))
        return false;
    cores_stay(&jail->limits.cores);
    pid_t init = (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
    if (init == 0)
        init_main(jail, inner);
    if (init < 0) {
        error_set_errno(error, "cannot create the sandbox's namespaces");
        advice_namespaces(error);
    }
    cores_roam(&jail->limits.cores);
    jail->init = init;
    return init > 0;
}

bool jail_launch(struct jail *jail, struct result *result)
{
    struct limits *limits = &jail->limits;
    struct error *error = &result->error;
    cgroup_create(&limits->cgroup, jail->arena, &jail->host, jail->options->id, limits->held,
                  !limits->live);
    cores_choose(&limits->cores, jail->plan->policy->millicores);
    if (!jail_complete_limits(jail, result) ||
        (!jail->options->only_command && !cgroup_allow_joining(&limits->cgroup, error)) ||
        !start_init(jail, error))
        return false;
    if (jail->identity.role == BUILD_AS_CONFINED_ROOT) {
        if (!identity_map_confined_root(jail->init, error))
            return false;
        channel_send(jail->channel, &(struct message){.type = ORDER_PROCEED});
    }
    cgroup_sweep(&limits->cgroup);
    return !jail->options->hooks || jail_await_built(jail, result);
}
