/* The host's side of the probe. Runs that race all probe, and all write the same record. */
#include "backends/gvisor/probe.h"

#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "backends/gvisor/cache.h"
#include "backends/gvisor/gvisor.h"

#define SUBJECT "faults"

void probe_arrange_streams(struct jail *jail, struct guest_settings *settings)
{
    settings->has_terminal = true;
    jail->streams.kinds[0] = STREAM_TERMINAL;
    fd_close(&jail->streams.outputs[1].pipe);
}

/* Returns what the trials printed. Their sandbox has no grant, no workspace, and a network of its
 * own. Its limits are not the run's, so that the answer does not depend on who asked first. */
static const char *run_trials(const struct runsc *runsc, const struct job *wanted,
                              struct result *result)
{
    const struct policy policy = {.untrusted = true,
                                  .uid = wanted->policy->uid,
                                  .gid = wanted->policy->gid,
                                  .apparmor = wanted->policy->apparmor,
                                  .require_hard = wanted->policy->require_hard,
                                  .workspace = WORKSPACE_NONE,
                                  .network = NETWORK_NONE,
                                  .memory_bytes = 256 * MIB,
                                  .millicores = 1000,
                                  .pids = 16,
                                  .disk_bytes = MIB,
                                  .timeout_ms = 30000,
                                  .output_bytes = KIB};
    const struct job job = {.arena = wanted->arena,
                            .policy = &policy,
                            .id = job_new_id(wanted->arena),
                            .argv = (const char *[]){ENGINE_SELF, TRIALS_SUBCOMMAND, NULL},
                            .capture = true,
                            .no_input = true,
                            .launcher_argv = wanted->launcher_argv};
    return gvisor_run_probe(&job, runsc, result) && result_exit_code(result) == 0
               ? text_copy(job.arena, result->out.bytes, result->out.length)
               : "";
}

bool probe_recall(struct faults *faults, const struct runsc *runsc, struct arena *arena)
{
    struct runsc_record record = runsc_record_open(arena, runsc->path, SUBJECT);
    const char *known = runsc_record_read(&record);
    fd_close(&record.store);
    return known && faults_parse(faults, arena, known);
}

bool probe_runsc(struct faults *faults, const struct runsc *runsc, const struct job *job,
                 struct result *result)
{
    if (probe_recall(faults, runsc, job->arena))
        return true;
    struct runsc_record record = runsc_record_open(job->arena, runsc->path, SUBJECT);
    struct result trials = {.status = STATUS_ERROR};
    if (faults_parse(faults, job->arena, run_trials(runsc, job, &trials)))
        runsc_record_write(&record, faults_format(job->arena, faults));
    fd_close(&record.store);
    return !result_take_interruption(result, &trials);
}
