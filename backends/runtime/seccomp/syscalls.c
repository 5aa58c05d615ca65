/* Which system calls a command gets. bx-security(7) gives the reasons by group. */
#include "backends/runtime/seccomp/syscalls.h"

#include "backends/base/text.h"

#define SYSCALL_LISTS(name, ...)                                                                   \
    static const char *const name##_lists[] = {__VA_ARGS__};                                       \
    const struct syscall_lists syscalls_##name = {name##_lists, COUNT_OF(name##_lists)}

/* clang-format off */
SYSCALL_LISTS(basic,
    /* descriptors */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee copy_file_range "
    "fsync fdatasync sync sync_file_range syncfs fadvise64 readahead fallocate ftruncate",
    /* files */
    "access faccessat faccessat2 stat fstat lstat newfstatat statx statfs fstatfs getdents "
    "getdents64 getcwd chdir fchdir mkdir mkdirat rmdir link linkat symlink symlinkat readlink "
    "readlinkat unlink unlinkat rename renameat renameat2 truncate chown fchown lchown fchownat "
    "umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr "
    "flistxattr setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    /* waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch "
    "futex futex_waitv futex_wait futex_wake futex_requeue pause restart_syscall",
    /* memory */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 mlockall munlock "
    "munlockall membarrier memfd_create mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect "
    "get_mempolicy",
    /* processes */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp "
    "setpgid getsid setsid set_tid_address set_robust_list rseq arch_prctl prctl getrlimit "
    "setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set pidfd_open "
    "pidfd_send_signal sched_yield sched_getaffinity sched_getattr sched_setattr sched_getparam "
    "sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getcpu uname sysinfo getrandom",
    /* user and group IDs, which cannot be changed without capabilities */
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
    "setfsuid setgid setregid setresgid setfsgid setgroups capget capset",
    /* a command may confine itself further */
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    /* signals and time */
    "kill tkill tgkill rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 alarm "
    "getitimer setitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time "
    "times timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime",
    /* calls on open sockets; the network namespace decides what they reach */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg");

SYSCALL_LISTS(unless_strict,
    /* debuggers and sanitizers, within the sandbox */
    "ptrace process_vm_readv process_vm_writev get_robust_list",
    /* System V and POSIX IPC, asynchronous I/O */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
    "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr io_setup io_destroy io_submit "
    "io_cancel io_getevents io_pgetevents",
    "mbind set_mempolicy adjtimex clock_adjtime");

SYSCALL_LISTS(checked,
    "clone ioctl socket socketpair personality sched_setaffinity "
    "open openat creat mknod mknodat chmod fchmod fchmodat fchmodat2");

SYSCALL_LISTS(engine,
    "clone unshare setns mount umount2 pivot_root chroot fsopen fsconfig fsmount open_tree "
    "move_mount mount_setattr sethostname");

SYSCALL_LISTS(dangerous,
    "unshare setns mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick open_tree "
    "move_mount mount_setattr open_by_handle_at sethostname setdomainname",
    "bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register add_key "
    "request_key keyctl fanotify_init kcmp pidfd_getfd process_madvise vmsplice modify_ldt",
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "
    "quotactl quotactl_fd syslog iopl ioperm vhangup settimeofday clock_settime");

/* These either take their arguments from memory, which the filter cannot read, or can give the
 * command capabilities. */
SYSCALL_LISTS(unsafe_with_writes,
    "unshare setns clone3 openat2 io_uring_setup io_uring_enter io_uring_register");
/* clang-format on */

bool syscalls_include(const struct syscall_lists *lists, const char *name)
{
    for (size_t i = 0; i < lists->count; i++)
        if (text_in_list(name, lists->lists[i], ' '))
            return true;
    return false;
}
