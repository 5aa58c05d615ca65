/* Applies the five pieces and the walls, in the one order that works, and execs. */
#include "backends/jail/command.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/advice.h"
#include "backends/jail/seccomp/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Memory shared with init. Once the filter is loaded, even write(2) may be denied, and init could
 * not answer for it while it waits for the exec. */
struct launch {
    const struct command *command;
    int listener;
    int exec_errno;
    bool failed;
    struct error error;
};

static bool enter_namespaces(const struct jail *jail, struct error *error)
{
    bool root = identity_is_root(&jail->identity);
    if (root && !identity_leave_root(&jail->identity, error))
        return false;
    /* After joining the cgroups, so that they are the top of what the command sees. */
    if (unshare(CLONE_NEWCGROUP | (root ? CLONE_NEWUSER : 0)) < 0) {
        error_set_errno(error, "cannot create the command's namespaces");
        return advice_namespaces(error);
    }
    /* A process that is not dumpable does not own its files in /proc. */
    if (root && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot map the sandbox's user");
    return !root || identity_map_self(&jail->identity, error);
}

static bool take_foreground(const struct command *command, struct error *error)
{
    /* A group of its own under init is not orphaned, so the terminal can stop it. */
    if (setpgid(0, 0) < 0 || (command->terminal >= 0 && tcsetpgrp(command->terminal, getpid()) < 0))
        return fail_errno(error, "cannot give the command a process group");
    return true;
}

static bool apply_apparmor(const struct jail *jail, struct error *error)
{
    const char *profile = jail->job->policy->apparmor;
    if (!profile || file_write(AT_FDCWD, "/proc/thread-self/attr/apparmor/exec",
                               text_format(jail->job->arena, "exec %s", profile)))
        return true;
    error_set_errno(error, "cannot apply the AppArmor profile %s", profile);
    return fail_advising(error,
                         "load it with apparmor_parser, or pass --set security.apparmor=none");
}

/* No namespace covers keyrings, so a policy that opens more calls starts with an empty one. */
static bool leave_keyring(const struct policy *policy, struct error *error)
{
    return policy->seccomp_allow.count == 0 ||
           syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0 || errno == ENOSYS ||
           fail_errno(error, "cannot leave the caller's keyring");
}

static bool enter_directory(const struct view *view, struct error *error)
{
    if (chdir(view->cwd) == 0)
        return true;
    error_set_errno(error, "cannot start in %s", view->cwd);
    return fail_advising(error, "choose a directory that the sandbox can enter, with --chdir");
}

static bool confine(struct launch *launch, struct error *error)
{
    const struct command *command = launch->command;
    const struct jail *jail = command->jail;
    /* Unless root started bx, init is in the command's user namespace and counts with it. */
    unsigned others = identity_is_root(&jail->identity) ? 0 : 1;
    if (!cgroup_join(&jail->walls.cgroup, error) || !take_foreground(command, error) ||
        !enter_namespaces(jail, error) || !walls_apply(&jail->walls, others, error) ||
        !apply_apparmor(jail, error) || !leave_keyring(jail->job->policy, error) ||
        !identity_drop_privileges(true, error) || !enter_directory(&jail->view, error))
        return false;
    umask(command->umask);
    if (sigprocmask(SIG_SETMASK, &jail->caller_mask, NULL) < 0)
        return fail_errno(error, "cannot unblock signals");
    if ((launch->listener = listener_install(&jail->filter)) >= 0)
        return true;
    error_set_errno(error, "cannot load the seccomp filter");
    if (error->number == EBUSY)
        error_advise(error,
                     "bx runs under another program that intercepts system calls; run it outside");
    return false;
}

static _Noreturn void become_command(struct launch *launch)
{
    const struct jail *jail = launch->command->jail;
    if (confine(launch, &launch->error)) {
        environ = (char **)jail->view.environment.items;
        execvp(jail->job->argv[0], (char *const *)jail->job->argv);
        launch->exec_errno = errno;
    }
    launch->failed = true;
    _exit(EXIT_BX_ERROR);
}

/* Init sleeps until the exec and shares its descriptors until then, which is how it comes to hold
 * the listener. */
static pid_t fork_command(int cgroup)
{
    const unsigned flags = CLONE_VFORK | CLONE_FILES;
    if (cgroup < 0)
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

static void explain_exec(const struct jail *jail, int number, struct result *outcome)
{
    struct arena *arena = jail->job->arena;
    const char *program = jail->job->argv[0];
    const char *found = strchr(program, '/') ? path_join(arena, jail->view.cwd, program)
                                             : path_search(arena, program, jail->view.search_path);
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

bool command_start(const struct command *command, pid_t *pid, int *listener, struct result *outcome)
{
    struct launch *launch =
        mmap(NULL, sizeof *launch, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (launch == MAP_FAILED)
        return fail_errno(&outcome->error, "cannot start the command");
    launch->command = command;
    launch->listener = -1;
    *pid = fork_command(cgroup_clone_target(&command->jail->walls.cgroup));
    if (*pid == 0)
        become_command(launch);
    if (*pid < 0)
        return fail_errno(&outcome->error, "cannot start the command");
    *listener = launch->listener;
    if (launch->exec_errno)
        explain_exec(command->jail, launch->exec_errno, outcome);
    else if (launch->failed)
        outcome->error = launch->error;
    return !launch->failed;
}
