/* The doctor's check: names the release and its platform, or finds out why runsc does not start. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/gvisor/probe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#define GET_CURRENT "install a current release from https://gvisor.dev in /usr/local/bin"

/* From this value of kernel.yama.ptrace_scope, no process may trace another. */
enum { PTRACE_FORBIDDEN = 3 };

static long read_setting(const char *path)
{
    char text[32];
    return file_read_start(AT_FDCWD, path, text, sizeof text) ? strtol(text, NULL, 10) : -1;
}

/* runsc's own words rarely name these causes. */
static const char *remedy_for(struct arena *arena, const struct runsc *runsc,
                              const struct error *error)
{
    struct rlimit space;
    if (*error->remedy && !strstr(error->remedy, "bx doctor"))
        return error->remedy;
    if (read_setting("/proc/sys/kernel/yama/ptrace_scope") >= PTRACE_FORBIDDEN)
        return "runsc needs ptrace, which kernel.yama.ptrace_scope forbids; lower that and reboot";
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
        return "runsc reserves far more address space than it uses; lift the limit: ulimit -v "
               "unlimited";
    if (strstr(error->message, "sidecar") || strstr(error->message, RUNSC_HELPERS))
        return text_format(arena, "install " RUNSC_HELPERS "/ of the same release in %s",
                           path_parent(arena, runsc->path));
    return "try another release of runsc, named in BX_RUNSC; bx-backends(7) lists those that are "
           "known to work";
}

static bool is_from_the_last_year(const struct runsc *runsc)
{
    struct tm day;
    time_t then = time(NULL) - 365L * 24 * 3600;
    gmtime_r(&then, &day);
    return runsc->date >= (day.tm_year + 1900) * 10000L + (day.tm_mon + 1) * 100L + day.tm_mday;
}

static const char *list_workarounds(struct arena *arena, const struct faults *faults)
{
    struct builder list = {.arena = arena};
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        if (faults->has[fault])
            builder_format(&list, "%s%s",
                           list.length ? ", " : " (workarounds: ", fault_name(fault));
    return list.length ? text_format(arena, "%s)", builder_text(&list)) : "";
}

static struct finding finding_for(struct arena *arena, const struct runsc *runsc,
                                  const struct result *trial)
{
    const char *subject =
        text_format(arena, "runsc %s on %s", runsc->version, runsc_platform(runsc, arena));
    if (trial->status == STATUS_ERROR)
        return (struct finding){"gvisor", HEALTH_WARN,
                                text_format(arena, "%s, at %s, does not start: %s", subject,
                                            runsc->path, trial->error.message),
                                remedy_for(arena, runsc, &trial->error)};
    struct faults faults;
    bool remembered = probe_recall(&faults, runsc, arena);
    const char *detail = text_format(arena, "%s runs untrusted code%s", subject,
                                     remembered ? list_workarounds(arena, &faults) : "");
    if (result_exit_code(trial) != 0)
        return (struct finding){"gvisor", HEALTH_OK, detail, NULL};
    if (!remembered)
        return (struct finding){
            "gvisor", HEALTH_WARN,
            text_format(arena,
                        "%s, but bx has no record of its faults, so each run probes it first",
                        detail),
            "make ~/.cache/bx yours and writable by nobody else; if it is, the probe fails on this "
            "runsc, so try another"};
    if (!is_from_the_last_year(runsc))
        return (struct finding){"gvisor", HEALTH_WARN,
                                text_format(arena, "%s, but is %s, and may lack security fixes",
                                            detail,
                                            runsc->date ? "over a year old" : "of unknown age"),
                                GET_CURRENT};
    return (struct finding){"gvisor", HEALTH_OK, detail, NULL};
}

/* An engine that is missing is only a warning, since the other backends work without it. */
void gvisor_check(struct doctor *doctor)
{
    struct runsc runsc;
    struct error error;
    if (!runsc_find(&runsc, doctor->arena, &error)) {
        doctor_note(doctor, "gvisor", HEALTH_WARN, error.message, error.remedy);
        return;
    }
    doctor_try(doctor, "none", "sandbox.backend=gvisor",
               "[ $BX_SANDBOX = gvisor ] && ls -l /usr && [ $(id -u) != 0 ]");
    struct finding finding = finding_for(doctor->arena, &runsc, &doctor->result);
    if (finding.health == HEALTH_OK)
        doctor_judge(doctor, finding.name, doctor_succeeded(doctor), finding.detail);
    else
        doctor_note(doctor, finding.name, finding.health, finding.detail, finding.fix);
}
