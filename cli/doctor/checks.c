/* Every trial is small enough to be harmless if the guard that it tries does not hold. */
#include "cli/doctor/checks.h"

#include "backends/api/backend.h"
#include "backends/api/vm.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/advice.h"
#include "backends/wasm/library.h"
#include "cli/config/options.h"
#include "cli/doctor/gvisor.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define COPY_CURE "use --set filesystem.mode=copy"
#define REPORT_IT "this is a fault in bx or the kernel; do not rely on this guard"

struct doctor {
    struct arena *arena;
    struct findings findings;
    struct result result; /* of the last trial */
};

/* Runs a program under the built-in defaults and `assignments`, with spaces between them. */
static void attempt_program(struct doctor *doctor, const char *workspace, const char *assignments,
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
    if (ready && settings_resolve(&settings, &policy, &result->error))
        backend_run(&(struct job){.arena = arena,
                                  .policy = &policy,
                                  .id = job_new_id(arena),
                                  .argv = argv,
                                  .capture = true,
                                  .no_input = true},
                    result);
}

static void attempt(struct doctor *doctor, const char *workspace, const char *assignments,
                    const char *script)
{
    attempt_program(doctor, workspace, assignments,
                    (const char *[]){"/bin/sh", "-c", script, NULL});
}

static bool note(struct doctor *doctor, const char *name, enum health health, const char *detail,
                 const char *fix)
{
    vector_push(doctor->arena, &doctor->findings,
                {name, health, text_format(doctor->arena, "%s", detail),
                 fix && *fix ? text_format(doctor->arena, "%s", fix) : NULL});
    return health != HEALTH_FAIL;
}

static bool succeeded(const struct doctor *doctor)
{
    return result_exit_code(&doctor->result) == 0;
}

static bool was_denied(const struct doctor *doctor, const char *what)
{
    for_each (denial, &doctor->result.denials)
        if (text_equal(denial->what, what))
            return true;
    return false;
}

/* Notes the last trial: as its own error if it could not start, else by whether it `held`. */
static bool judge(struct doctor *doctor, const char *name, bool held, const char *detail)
{
    const struct error *error = &doctor->result.error;
    if (doctor->result.status == STATUS_ERROR)
        return note(doctor, name, HEALTH_FAIL, error->message, error->remedy);
    if (!held)
        return note(doctor, name, HEALTH_FAIL,
                    text_format(doctor->arena, "not as expected: %s", detail), REPORT_IT);
    return note(doctor, name, HEALTH_OK, detail, NULL);
}

static bool check_kernel(struct doctor *doctor)
{
    struct error error;
    struct utsname host;
    if (!advice_check_kernel(&error) || uname(&host) < 0)
        return note(doctor, "kernel", HEALTH_FAIL, error.message, error.remedy);
    return note(doctor, "kernel", HEALTH_OK,
                text_format(doctor->arena, "Linux %s on %s", host.release, host.machine), NULL);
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
    attempt(doctor, "none", "", builder_text(&script));
    return judge(doctor, "namespaces", succeeded(doctor),
                 "user, mount, pid, network, ipc, uts and cgroup");
}

static void check_pieces(struct doctor *doctor)
{
    attempt(doctor, "none", "",
            "grep -q ' /usr ro,' /proc/self/mountinfo || exit; "
            "s=/proc/self/status; [ $(id -u) != 0 ] && grep -q '^CapBnd:.0*$' $s && "
            "grep -q '^CapPrm:.0*$' $s && grep -q '^NoNewPrivs:.1' $s && grep -q ' / ro,' "
            "/proc/self/mountinfo");
    judge(doctor, "privileges", succeeded(doctor),
          "not root, no capabilities, no new privileges, read-only root");
    attempt(doctor, "none", "", "chroot / true");
    judge(doctor, "seccomp", was_denied(doctor, "chroot"),
          "a dangerous call is refused and reported");
    attempt(doctor, "none", "", "exec 3<>/dev/ptmx && [ -e /dev/pts/0 ]");
    judge(doctor, "terminal", succeeded(doctor), "the sandbox has terminals of its own");
    note(doctor, "landlock", HEALTH_OK,
         doctor->result.landlock ? "it restricts the command to the granted paths as well"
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
    struct host_mounts mounts = {0};
    struct error unused;
    host_mounts_read(&mounts, doctor->arena, &unused);
    for_each_in (trial, trials) {
        attempt(doctor, "none", trial->setting, trial->script);
        const char *name = limit_name(trial->limit);
        const struct limit *limit = &doctor->result.limits[trial->limit];
        bool held = trial->limit == LIMIT_CPU ? succeeded(doctor) : was_denied(doctor, name);
        if (held && !limit->hard)
            note(doctor, name, HEALTH_WARN,
                 "no cgroup, so the supervisor watches it and a burst can overshoot",
                 advice_cgroups(&mounts));
        else
            judge(doctor, name, held,
                  text_format(doctor->arena, "enforced by %s",
                              limit->enforced_by ? limit->enforced_by : "nothing"));
    }
}

static void check_files(struct doctor *doctor, const char *project)
{
    const struct result *result = &doctor->result;
    const char *made = path_join(doctor->arena, project, "made");
    attempt(doctor, project, "", "touch made && rm -r old && mkdir old");
    bool apart = !path_exists(made);
    if (apart && result->workspace_mode && text_equal(result->workspace_mode, "copy"))
        note(doctor, "overlay", HEALTH_WARN,
             "overlayfs falls short here, so a run copies its workspace; see bx-run(1)",
             "use Linux 6.6 or later, and keep projects on ext4, XFS or btrfs");
    else
        judge(doctor, "overlay", apart && succeeded(doctor), "the workspace is copy-on-write");

    attempt(doctor, project, "filesystem.mode=rw", "touch made");
    if (result->status == STATUS_ERROR)
        note(doctor, "write", HEALTH_WARN, result->error.message, result->error.remedy);
    else
        judge(doctor, "write", path_exists(made), "--write reaches the host");
}

static void check_wasm(struct doctor *doctor, const char *project)
{
    /* A module whose _start does nothing. */
    static const char module[] =
        "\0asm\1\0\0\0\1\4\1\x60\0\0\3\2\1\0\7\x0a\1\6_start\0\0\x0a\4\1\2\0\x0b";
    const char *path = path_join(doctor->arena, project, "empty.wasm");
    auto_fd file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, module, sizeof module - 1))
        return;
    attempt_program(doctor, "none", "sandbox.backend=wasm", (const char *[]){path, NULL});
    if (doctor->result.status == STATUS_ERROR)
        note(doctor, "wasm", HEALTH_WARN, doctor->result.error.message,
             doctor->result.error.remedy);
    else
        judge(doctor, "wasm", succeeded(doctor), "Wasmtime " WASMTIME_MAJOR " runs WebAssembly");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)info, (void)type, (void)position;
    return remove(path);
}

static void check_scratch_project(struct doctor *doctor)
{
    const char *base = getenv("TMPDIR");
    char *project =
        text_format(doctor->arena, "%s/bx-doctor-XXXXXX", base && *base == '/' ? base : "/tmp");
    struct error error;
    if (!mkdtemp(project) ||
        !path_make_private(doctor->arena, path_join(doctor->arena, project, "old/inner"))) {
        error_set_errno(&error, "cannot make %s to try it in", project);
        note(doctor, "overlay", HEALTH_WARN, error.message, "set TMPDIR to a writable directory");
    } else {
        check_files(doctor, project);
        check_wasm(doctor, project);
    }
    nftw(project, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void check_here(struct doctor *doctor)
{
    const struct result *result = &doctor->result;
    struct stat here;
    attempt(doctor, "auto", "", "true");
    if (result->status == STATUS_ERROR)
        note(doctor, "workspace", HEALTH_WARN, result->error.message, result->error.remedy);
    else if (!result->workspace)
        note(doctor, "workspace", HEALTH_OK,
             "this directory is no project, so /work starts empty here", NULL);
    else if (geteuid() != 0 && text_equal(result->workspace_mode, "cow") && stat(".", &here) == 0 &&
             (here.st_uid != geteuid() || here.st_gid != getegid()))
        note(doctor, "workspace", HEALTH_WARN,
             "this directory has another owner or group, and overlayfs cannot change such files",
             COPY_CURE);
    else
        note(
            doctor, "workspace", HEALTH_OK,
            text_format(doctor->arena, "%s, in mode %s", result->workspace, result->workspace_mode),
            NULL);
}

/* An engine that cannot be had is a warning: the other backends work without it. */
static void check_gvisor(struct doctor *doctor)
{
    struct runsc runsc;
    struct error error;
    if (!runsc_find(&runsc, doctor->arena, &error)) {
        note(doctor, "gvisor", HEALTH_WARN, error.message, error.remedy);
        return;
    }
    attempt(doctor, "none", "sandbox.backend=gvisor",
            "[ $BX_SANDBOX = gvisor ] && ls -l /usr && [ $(id -u) != 0 ]");
    struct finding finding = gvisor_finding(doctor->arena, &runsc, &doctor->result);
    if (finding.health == HEALTH_OK)
        judge(doctor, finding.name, succeeded(doctor), finding.detail);
    else
        note(doctor, finding.name, finding.health, finding.detail, finding.fix);
}

static void check_microvm(struct doctor *doctor)
{
    const struct result *result = &doctor->result;
    struct vm_status status;
    if (vm_status(doctor->arena, &status, &doctor->result.error) && !status.prepared) {
        note(doctor, "microvm", HEALTH_OK, "not in use; `bx vm prepare` makes its guest", NULL);
        return;
    }
    attempt(doctor, "none", "sandbox.backend=microvm",
            "[ $BX_SANDBOX = microvm ] && [ $(id -u) != 0 ]");
    if (result->status == STATUS_ERROR)
        note(doctor, "microvm", HEALTH_WARN, result->error.message,
             strstr(result->error.remedy, "bx doctor") ? "run `bx vm prepare`"
                                                       : result->error.remedy);
    else if (succeeded(doctor) && status.record.why_not_kvm)
        note(
            doctor, "microvm", HEALTH_WARN,
            text_format(doctor->arena, "runs on software emulation: %s", status.record.why_not_kvm),
            "make KVM available, then run `bx vm prepare`");
    else
        judge(doctor, "microvm", succeeded(doctor), "runs untrusted code on KVM");
}

static void check_profile(struct doctor *doctor)
{
    struct settings settings;
    struct policy policy;
    struct error error;
    if (options_load(&(struct options){.arena = doctor->arena}, &settings, &error) &&
        settings_resolve(&settings, &policy, &error))
        note(doctor, "profile", HEALTH_OK, "the profile that `bx run` starts from is valid", NULL);
    else
        note(doctor, "profile", HEALTH_FAIL, error.message,
             *error.remedy ? error.remedy : "correct it; see bx-profile(5)");
}

struct findings checks_run(struct arena *arena)
{
    struct doctor doctor = {.arena = arena};
    if (check_kernel(&doctor) && check_namespaces(&doctor)) {
        check_pieces(&doctor);
        check_limits(&doctor);
        check_scratch_project(&doctor);
        check_gvisor(&doctor);
        check_microvm(&doctor);
        check_here(&doctor);
    }
    check_profile(&doctor);
    return doctor.findings;
}
