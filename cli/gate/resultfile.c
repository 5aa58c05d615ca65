/* Opens the file of --result. bx writes it on the request's behalf, so the ceilings and the token
 * must allow that write like any other. */
#include "cli/gate/resultfile.h"

#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "cli/gate/started.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>

/* Returns the descriptor that a path such as /dev/fd/3 names, or -1. */
static int descriptor_named(const char *path)
{
    const char *digits = text_after(path, "/dev/fd/") ? text_after(path, "/dev/fd/")
                                                      : text_after(path, "/proc/self/fd/");
    uint64_t number;
    if (digits && units_parse_count(digits, &number) && number <= INT_MAX)
        return (int)number;
    return text_equal(path, "/dev/stdout") ? 1 : text_equal(path, "/dev/stderr") ? 2 : -1;
}

bool result_file_has_name(const char *path)
{
    struct stat info;
    int given = descriptor_named(path);
    return given < 0 || (fstat(given, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 0);
}

/* A run gets the file read-only, but nothing can be mounted in a sandbox that runs already. */
static bool check_not_writable(const struct gate *gate, const char *real, struct error *error)
{
    for_each (place, &gate->started->writable) {
        if (!path_below(real, *place))
            continue;
        error_set(error, "the sandbox %s can write %s, and could forge the result there",
                  gate->sandbox, real);
        return fail_advising(error, "choose a file outside its writable grants, or pass --json");
    }
    return true;
}

static bool duplicate_descriptor(int given, int *file, struct error *error)
{
    if (fcntl(given, F_GETFD) != 0 || (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return fail(error, "cannot write the result: descriptor %d is not open for writing", given);
    return (*file = fcntl(given, F_DUPFD_CLOEXEC, 3)) >= 0 ||
           fail_errno(error, "cannot write the result");
}

static bool open_path(struct gate *gate, const char *path, int *file, struct result *result)
{
    struct error *error = &result->error;
    struct plan *plan = &gate->request.plan;
    /* The workspace says which links are the project's. gate_judge reports a failure to find it. */
    if (plan->policy)
        plan_resolve_workspace(plan, &(struct error){0});
    else if (gate->started)
        plan->workspace = gate->started->sandbox.plan.workspace;
    const char *real = plan_resolve_output(plan, path, error);
    if (!real || !gate_check_links(gate, path, real, error))
        return fail_within(error, "cannot write the result");
    if (!gate_permits_writing(gate, real) && !text_equal(real, "/dev/null")) {
        if (plan->policy && !gate_describe_request(gate, error))
            return false;
        error_set(error, "the ceiling or the token does not allow --result: writing %s", real);
        error_advise(error, "pass --json, or --result /dev/fd/N");
        const bool has_token = gate->has_token || (gate->started && gate->started->gate.has_token);
        return gate_deny(gate, result, has_token ? "token" : "ceiling", "--result");
    }
    if (gate->started && !check_not_writable(gate, real, error))
        return false;
    *file = fd_open(AT_FDCWD, real, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, RESOLVE_NO_SYMLINKS);
    return *file >= 0 || fail_errno(error, "cannot write the result to %s", path);
}

bool result_file_open(struct gate *gate, const char *path, int *file, struct result *result)
{
    struct stat info;
    int given = descriptor_named(path);
    if (!(given >= 0 ? duplicate_descriptor(given, file, &result->error)
                     : open_path(gate, path, file, result)))
        return false;
    if (fstat(*file, &info) < 0 || !S_ISREG(info.st_mode))
        return true;
    const char *real = path_link_target(gate->arena, AT_FDCWD, fd_name(*file).path);
    gate->request.plan.result_file = real;
    /* The caller may have opened its descriptor on a file that a command can replace. */
    return !gate->started || !real || info.st_nlink == 0 ||
           check_not_writable(gate, real, &result->error);
}
