/* The host's side of the probe. Runs that race all probe, and all write the same record. */
#include "backends/gvisor/probe.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/gvisor/cache.h"

#define SUBJECT "faults"

/* trials.c expects a terminal as its input, and a standard error that nobody reads. */
static bool start_trials(struct jail *jail, const struct runsc *runsc, struct result *result)
{
    const struct gvisor gvisor = {.runsc = *runsc, .jail_network = true, .needs_terminal = true};
    struct streams *streams = &jail->current.streams;
    struct guest_config config;
    if (!gvisor_open(&gvisor, jail, &config, result) ||
        !gvisor_boot(&gvisor, jail, &config, result) ||
        !jail_open_streams(jail, jail->options->only_command, result))
        return false;
    streams->kinds[0] = STREAM_TERMINAL;
    fd_close(&streams->outputs[1].pipe);
    return guest_send_command(jail, result);
}

/* Returns what the trials printed. Their sandbox has no workaround, no grant, no workspace, and a
 * network of its own. Its limits are not the run's, so that the answer does not depend on who asked
 * first. */
static const char *run_trials(const struct runsc *runsc, const struct jail *wanted,
                              struct result *result)
{
    struct arena *arena = wanted->arena;
    const struct policy policy = {.untrusted = true,
                                  .uid = wanted->plan->policy->uid,
                                  .gid = wanted->plan->policy->gid,
                                  .apparmor = wanted->plan->policy->apparmor,
                                  .require_hard = wanted->plan->policy->require_hard,
                                  .workspace = WORKSPACE_NONE,
                                  .network = NETWORK_NONE,
                                  .memory_bytes = 256 * MIB,
                                  .millicores = 1000,
                                  .pids = 16,
                                  .disk_bytes = MIB,
                                  .timeout_ms = 30000,
                                  .output_bytes = KIB};
    const struct command trials = {.argv = (const char *[]){ENGINE_SELF, TRIALS_SUBCOMMAND, NULL},
                                   .capture = true,
                                   .no_input = true};
    const struct sandbox_options options = {.id = text_unique_id(arena),
                                            .only_command = &trials,
                                            .launcher_argv = wanted->options->launcher_argv};
    const struct plan *plan = plan_for_policy(arena, &policy, &gvisor_backend, &result->error);
    struct jail jail;
    if (!plan)
        return "";
    jail_init(&jail, plan, &options, NULL);
    if (start_trials(&jail, runsc, result))
        jail_wait(&jail, result);
    jail_destroy(&jail, result);
    return result_exit_code(result) == 0 ? text_copy(arena, result->out.bytes, result->out.length)
                                         : "";
}

bool probe_recall(struct faults *faults, const struct runsc *runsc, struct arena *arena)
{
    struct runsc_record record = runsc_record_open(arena, runsc->path, SUBJECT);
    const char *known = runsc_record_read(&record);
    fd_close(&record.store);
    return known && faults_parse(faults, arena, known);
}

bool probe_runsc(struct faults *faults, const struct runsc *runsc, const struct jail *wanted,
                 struct result *result)
{
    if (probe_recall(faults, runsc, wanted->arena))
        return true;
    struct runsc_record record = runsc_record_open(wanted->arena, runsc->path, SUBJECT);
    struct result trials = {.status = STATUS_ERROR};
    if (faults_parse(faults, wanted->arena, run_trials(runsc, wanted, &trials)))
        runsc_record_write(&record, faults_format(wanted->arena, faults));
    fd_close(&record.store);
    return !result_take_interruption(result, &trials);
}
