/* Tries the jail that all backends share, and then has each backend check its engine. */
#include "cli/commands/doctor_checks.h"

#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/commands/launch.h"
#include "cli/config/options.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

static void run_program(struct doctor *doctor, const char *workspace, const char *assignments,
                        const char *const *argv)
{
    struct arena *arena = doctor->arena;
    struct result *result = &doctor->result;
    struct settings settings;
    struct policy policy;
    *result = (struct result){.status = STATUS_ERROR};
    bool ready = settings_init(&settings, arena, &result->error) &&
                 settings_add(&settings, KEY_WORKSPACE, workspace, "doctor", &result->error);
    struct strings each = text_split(
        arena, text_format(arena, "env.pass= resource_limits.timeout=10s %s", assignments), " ");
    for_each (assignment, &each) {
        size_t name = strcspn(*assignment, "=");
        ready = ready && settings_assign(&settings, text_copy(arena, *assignment, name),
                                         *assignment + name + 1, false, "doctor", &result->error);
    }
    const struct command command = {.argv = argv, .capture = true, .no_input = true};
    const struct sandbox_options options = {.id = text_unique_id(arena), .only_command = &command};
    struct plan plan;
    if (!ready || !settings_resolve(&settings, &policy, &result->error))
        return;
    plan_begin(&plan, arena, &policy);
    if (!plan_resolve(&plan, &result->error))
        return;
    plan_find_program(&plan, argv[0], &(struct error){0});
    launch(&plan, &options, result);
}

static bool was_denied(const struct doctor *doctor, const char *what)
{
    for_each (denial, &doctor->result.denials)
        if (text_equal(denial->what, what))
            return true;
    return false;
}

static bool check_kernel(struct doctor *doctor)
{
    struct error error;
    struct utsname host;
    if (!host_check_kernel(&error) || uname(&host) < 0)
        return doctor_note(doctor, "kernel", HEALTH_FAIL, error.message, error.remedy);
    return doctor_note(doctor, "kernel", HEALTH_OK,
                       text_format(doctor->arena, "Linux %s on %s", host.release, host.machine),
                       NULL);
}

static bool check_namespaces(struct doctor *doctor)
{
    struct builder script = {.arena = doctor->arena};
    struct strings kinds = text_split(doctor->arena, "user mnt pid net ipc uts cgroup", " ");
    for_each (kind, &kinds) {
        const char *link = text_format(doctor->arena, "/proc/self/ns/%s", *kind);
        const char *own = path_link_target(doctor->arena, AT_FDCWD, link);
        builder_format(&script, "n=$(readlink %s) && [ \"$n\" != '%s' ] || exit 1\n", link,
                       own ? own : "");
    }
    doctor_try(doctor, "none", "", builder_text(&script));
    return doctor_judge(doctor, "namespaces", doctor_succeeded(doctor),
                        "user, mount, pid, network, ipc, uts and cgroup");
}

static void check_hardening(struct doctor *doctor)
{
    doctor_try(doctor, "none", "",
               "grep -q ' /usr ro,' /proc/self/mountinfo || exit; "
               "s=/proc/self/status; [ $(id -u) != 0 ] && grep -q '^CapBnd:.0*$' $s && "
               "grep -q '^CapPrm:.0*$' $s && grep -q '^NoNewPrivs:.1' $s && grep -q ' / ro,' "
               "/proc/self/mountinfo");
    doctor_judge(doctor, "privileges", doctor_succeeded(doctor),
                 "not root, no capabilities, no new privileges, read-only root");
    doctor_try(doctor, "none", "", "chroot / true");
    doctor_judge(doctor, "seccomp", was_denied(doctor, "chroot"),
                 "a dangerous call is refused and reported");
    doctor_try(doctor, "none", "", "exec 3<>/dev/ptmx && [ -e /dev/pts/0 ]");
    doctor_judge(doctor, "terminal", doctor_succeeded(doctor),
                 "the sandbox has terminals of its own");
    doctor_note(doctor, "landlock", HEALTH_OK,
                doctor->result.landlock
                    ? "it restricts the command to the granted paths as well"
                    : "this kernel has none, so the mounts alone hold the grants",
                NULL);
}

static void check_limits(struct doctor *doctor)
{
    static const struct {
        enum limit_kind limit;
        const char *setting, *script;
    } trials[] = {
        {LIMIT_MEMORY, "resource_limits.memory=16Mi",
         "(head -c 48000000 /dev/zero; sleep 2) | tail -c 48000000 >/dev/null"},
        {LIMIT_CPU, "resource_limits.cpu=1", "[ $(nproc) = 1 ]"},
        {LIMIT_PIDS, "resource_limits.pids=4", "for i in 1 2 3 4 5 6; do sleep 1 & done"},
        {LIMIT_DISK, "filesystem.size=1Mi", "head -c 2000000 /dev/zero >/tmp/full"},
        {LIMIT_TIMEOUT, "resource_limits.timeout=30ms", "exec sleep 2"},
    };
    for_each_in (trial, trials) {
        doctor_try(doctor, "none", trial->setting, trial->script);
        const char *name = limit_name(trial->limit);
        const struct limit *limit = &doctor->result.limits[trial->limit];
        bool held = trial->limit == LIMIT_CPU ? doctor_succeeded(doctor) : was_denied(doctor, name);
        if (held && !limit->hard)
            doctor_note(doctor, name, HEALTH_WARN,
                        "no cgroup, so the supervisor watches it and a burst can overshoot",
                        host_cgroup_advice(doctor->arena));
        else
            doctor_judge(doctor, name, held,
                         text_format(doctor->arena, "enforced by %s",
                                     limit->enforced_by ? limit->enforced_by : "nothing"));
    }
}

static void check_files(struct doctor *doctor, const char *project)
{
    const struct result *result = &doctor->result;
    const char *made = path_join(doctor->arena, project, "made");
    doctor_try(doctor, project, "", "touch made && rm -r old && mkdir old");
    bool apart = !path_exists(made);
    if (apart && result->workspace_mode && text_equal(result->workspace_mode, "copy"))
        doctor_note(doctor, "overlay", HEALTH_WARN,
                    "overlayfs falls short here, so a run copies its workspace; see bx-run(1)",
                    "use Linux 6.6 or later, and keep projects on ext4, XFS or btrfs");
    else
        doctor_judge(doctor, "overlay", apart && doctor_succeeded(doctor),
                     "the workspace is copy-on-write");

    doctor_try(doctor, project, "filesystem.mode=rw", "touch made");
    if (result->status == STATUS_ERROR)
        doctor_note(doctor, "write", HEALTH_WARN, result->error.message, result->error.remedy);
    else
        doctor_judge(doctor, "write", path_exists(made), "--write reaches the host");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)info, (void)type, (void)position;
    return remove(path);
}

/* Returns a new directory with `old/inner` in it, or NULL. */
static const char *make_scratch_project(struct doctor *doctor)
{
    const char *base = getenv("TMPDIR");
    char *project =
        text_format(doctor->arena, "%s/bx-doctor-XXXXXX", base && *base == '/' ? base : "/tmp");
    struct error error;
    if (mkdtemp(project) &&
        path_make_private(doctor->arena, path_join(doctor->arena, project, "old/inner")))
        return project;
    error_set_errno(&error, "cannot make %s to try it in", project);
    doctor_note(doctor, "overlay", HEALTH_WARN, error.message,
                "set TMPDIR to a writable directory");
    rmdir(project);
    return NULL;
}

static void check_backends(struct doctor *doctor, bool with_modules)
{
    for (const struct backend *const *backend = backends; *backend; backend++)
        if ((*backend)->check && with_modules == ((*backend)->modules != NULL))
            (*backend)->check(doctor);
}

/* A backend that runs modules needs a place to write one. */
static void check_in_scratch_project(struct doctor *doctor)
{
    if (!(doctor->scratch = make_scratch_project(doctor)))
        return;
    check_files(doctor, doctor->scratch);
    check_backends(doctor, true);
    nftw(doctor->scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    doctor->scratch = NULL;
}

static void check_here(struct doctor *doctor)
{
    const struct result *result = &doctor->result;
    struct stat here;
    doctor_try(doctor, "auto", "", "true");
    if (result->status == STATUS_ERROR)
        doctor_note(doctor, "workspace", HEALTH_WARN, result->error.message, result->error.remedy);
    else if (!result->workspace)
        doctor_note(doctor, "workspace", HEALTH_OK,
                    "this directory is no project, so /work starts empty here", NULL);
    else if (geteuid() != 0 && text_equal(result->workspace_mode, "cow") && stat(".", &here) == 0 &&
             (here.st_uid != geteuid() || here.st_gid != getegid()))
        doctor_note(
            doctor, "workspace", HEALTH_WARN,
            "this directory has another owner or group, and overlayfs cannot change such files",
            "use --set filesystem.mode=copy");
    else
        doctor_note(
            doctor, "workspace", HEALTH_OK,
            text_format(doctor->arena, "%s, in mode %s", result->workspace, result->workspace_mode),
            NULL);
}

static void check_profile(struct doctor *doctor)
{
    struct settings settings;
    struct policy policy;
    struct error error;
    if (options_load(&(struct options){.arena = doctor->arena}, &settings, &error) &&
        settings_resolve(&settings, &policy, &error))
        doctor_note(doctor, "profile", HEALTH_OK, "the profile that `bx run` starts from is valid",
                    NULL);
    else
        doctor_note(doctor, "profile", HEALTH_FAIL, error.message,
                    *error.remedy ? error.remedy : "correct it; see bx-profile(5)");
}

struct findings doctor_run_checks(struct arena *arena)
{
    struct doctor doctor = {.arena = arena, .run = run_program};
    if (check_kernel(&doctor) && check_namespaces(&doctor)) {
        check_hardening(&doctor);
        check_limits(&doctor);
        check_in_scratch_project(&doctor);
        check_backends(&doctor, false);
        check_here(&doctor);
    }
    check_profile(&doctor);
    return doctor.findings;
}
