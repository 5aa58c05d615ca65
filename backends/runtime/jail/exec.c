/* Says why a command could not be started, in the jail or in a guest. */
#include "backends/runtime/jail/exec.h"

#include "backends/api/plan.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

bool exec_enter_directory(const char *directory, struct error *error)
{
    if (chdir(directory) == 0)
        return true;
    error_set_errno(error, "cannot start in %s", directory);
    return fail_advising(error, "choose a directory that the sandbox can enter, with --chdir");
}

void exec_explain(const char *program, const char *cwd, const char *search_path, int number,
                  struct result *outcome)
{
    auto_arena arena = {0};
    const char *found = strchr(program, '/') ? path_join(&arena, cwd, program)
                                             : path_search(&arena, program, search_path);
    bool missing = number == ENOENT || number == ENOTDIR;
    outcome->status = missing ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    errno = found && path_is_directory(found) ? EISDIR : number;
    if (!missing) {
        error_set_errno(&outcome->error, "cannot execute %s", program);
    } else if (found && path_exists(found)) {
        error_set(&outcome->error, "%s: its interpreter or loader is not found in the sandbox",
                  program);
        error_advise(&outcome->error, "check its #! line, or grant the interpreter with --ro DIR");
    } else {
        error_set(&outcome->error, "%s: command not found in the sandbox", program);
        if (!found && strchr(program, ' '))
            error_advise(&outcome->error, "for shell text, use -c");
    }
}

int exec_skip_in_path(int root, const char *program, const char *const *environment)
{
    auto_arena arena = {0};
    const char *path = NULL;
    for (; *environment && !path; environment++)
        path = text_after(*environment, "PATH=");
    const char *at = path;
    for (const char *end;
         path && root >= 0 && !strchr(program, '/') && *at == '/' && (end = strchr(at, ':'));
         at = end + 1) {
        const char *candidate = text_format(&arena, "%.*s/%s", (int)(end - at), at, program);
        auto_fd file = fd_open(root, candidate, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        if (file >= 0 || errno != ENOENT || is_kernel_path(candidate))
            break;
    }
    return path ? (int)(at - path) : 0;
}
