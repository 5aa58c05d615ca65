/* Does one thing that a shell cannot, and prints "ok" or the name of the errno.
 * Every action is bounded, and harmless outside a sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static long number(const char *text)
{
    return strtol(text, NULL, 0);
}

/* Waits for a child that exits with its errno. */
static long outcome_of(pid_t child)
{
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return -1;
    errno = WEXITSTATUS(status);
    return errno ? -1 : 0;
}

static long new_user_namespace(char **unused)
{
    return unshare(CLONE_NEWUSER);
}

static long clone_user_namespace(char **unused)
{
    long child = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(0);
    return child;
}

static long clone3_empty(char **unused)
{
    return syscall(SYS_clone3, NULL, 0);
}

static long mount_tmpfs(char **arguments)
{
    return mount("none", arguments[0], "tmpfs", 0, NULL);
}

static long bpf_empty(char **unused)
{
    return syscall(SYS_bpf, -1, NULL, 0);
}

static long io_uring(char **unused)
{
    char parameters[256] = {0};
    return syscall(SYS_io_uring_setup, 1, parameters);
}

static long process_keyring(char **unused)
{
    return syscall(SYS_keyctl, 0, -2, 1);
}

/* Injects input into a new terminal. The argument is added to the ioctl request as high bits. */
static long inject(char **arguments)
{
    int master;
    int slave;
    if (openpty(&master, &slave, NULL, NULL, NULL) < 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        unsigned long request = TIOCSTI + (unsigned long)number(arguments[0]);
        bool failed = setsid() < 0 || ioctl(slave, TIOCSCTTY, 0) < 0 ||
                      syscall(SYS_ioctl, slave, request, "x") < 0;
        _exit(failed ? errno : 0);
    }
    return outcome_of(child);
}

static long foreign_getpid(char **unused)
{
    long result = -ENOTSUP;
#ifdef __x86_64__
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(20L) : "memory", "r8", "r9", "r10", "r11");
#endif
    errno = (int)-result;
    return result;
}

static long raw_call(char **arguments)
{
    return syscall(number(arguments[0]), 0, 0, 0, 0, 0, 0);
}

static long open_socket(char **arguments)
{
    return socket((int)number(arguments[0]), SOCK_DGRAM, 0);
}

static long trace_child(char **unused)
{
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0 ? errno : 0);
    return outcome_of(child);
}

static long create_setuid(char **arguments)
{
    return open(arguments[0], O_WRONLY | O_CREAT, 04755);
}

static long mknod_setuid(char **arguments)
{
    return mknod(arguments[0], S_IFREG | 04755, 0);
}

static long openat2_setuid(char **arguments)
{
    unsigned long long how[3] = {O_WRONLY | O_CREAT, 04755, 0};
    return syscall(SYS_openat2, AT_FDCWD, arguments[0], how, sizeof how);
}

static long connect_unix(char **arguments)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(arguments[0], sizeof address.sun_path - 1);
    memcpy(address.sun_path, arguments[0], length);
    if (*address.sun_path == '@')
        *address.sun_path = '\0';
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address,
                   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}

/* Asks a live sandbox's monitor for its status, which changes nothing. */
static long ask_monitor(char **arguments)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char answer[256];
    int monitor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[0]);
    if (monitor < 0 || connect(monitor, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    alarm(60);
    if (send(monitor, "status", strlen("status"), MSG_NOSIGNAL) > 0 &&
        recv(monitor, answer, sizeof answer, 0) > 0)
        return 0;
    errno = ECONNRESET;
    return -1;
}

/* This does not stop the process, and ends when the probe does. */
static long seize(char **arguments)
{
    return ptrace(PTRACE_SEIZE, (pid_t)number(arguments[0]), NULL, NULL);
}

static long open_for_writing(char **arguments)
{
    return open(arguments[0], O_WRONLY | O_NONBLOCK);
}

static void *touch(size_t size, int sharing)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memset(memory, 1, size);
}

/* hold KIND MIB MILLISECONDS */
static long hold_memory(char **arguments)
{
    const char *kind = arguments[0];
    size_t size = (size_t)number(arguments[1]) << 20;
    if (strcmp(kind, "memfd") == 0) {
        static char block[1 << 20];
        int file = memfd_create("held", 0);
        for (size_t written = 0; written < size; written += sizeof block)
            if (write(file, block, sizeof block) < 0)
                return -1;
    } else if (strcmp(kind, "reserved") == 0) {
        if (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            return -1;
    } else if (!touch(size, strcmp(kind, "shared") == 0 ? MAP_SHARED : MAP_PRIVATE)) {
        return -1;
    }
    for (int i = 0; i < 4 && strcmp(kind, "forked") == 0; i++)
        if (fork() == 0)
            _exit(usleep((useconds_t)number(arguments[2]) * 1000));
    return usleep((useconds_t)number(arguments[2]) * 1000);
}

static void *rest(void *unused)
{
    sleep(5);
    return NULL;
}

/* Makes up to N processes or threads, and prints how many it got. */
static long spawn(char **arguments)
{
    long made = 0;
    for (; made < number(arguments[1]); made++) {
        pthread_t thread;
        pid_t child = strcmp(arguments[0], "threads") == 0 ? -2 : fork();
        if (child == 0)
            _exit(rest(NULL) != NULL);
        if (child == -1 || (child == -2 && (errno = pthread_create(&thread, NULL, rest, NULL))))
            break;
    }
    int reason = errno;
    printf("%ld ", made);
    usleep(100000);
    errno = reason;
    return made < number(arguments[1]) ? -1 : 0;
}

/* Runs a command as Docker's default filter would: clone with a new mount namespace is refused. */
static long without_namespaces(char **arguments)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWNS, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return -1;
    return execvp(arguments[0], arguments);
}

union one_descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* SOCKET DIRECTORY: listens, and sends the directory to each of its first few callers. */
static long lend_directory(char **arguments)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    union one_descriptor control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr packet = {NULL,           0, &(struct iovec){(char[]){0}, 1}, 1, &control,
                            sizeof control, 0};
    int directory = open(arguments[1], O_RDONLY | O_DIRECTORY);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    memcpy(CMSG_DATA(&control.header), &directory, sizeof directory);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[0]);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 4) < 0)
        return -1;
    alarm(120);
    for (int caller = 0; caller < 4; caller++)
        if (sendmsg(accept(listener, NULL, NULL), &packet, MSG_NOSIGNAL) < 0)
            return -1;
    return 0;
}

/* SOCKET NAME: opens a file in the directory that is lent there. */
static long borrow_directory(char **arguments)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    union one_descriptor control;
    struct msghdr packet = {NULL,           0, &(struct iovec){(char[]){0}, 1}, 1, &control,
                            sizeof control, 0};
    int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    int directory;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[0]);
    if (caller < 0 || connect(caller, (struct sockaddr *)&address, sizeof address) < 0 ||
        recvmsg(caller, &packet, 0) < 0 || packet.msg_controllen == 0)
        return -1;
    memcpy(&directory, CMSG_DATA(&control.header), sizeof directory);
    return openat(directory, arguments[1], O_RDONLY);
}

static const struct {
    const char *name;
    int arguments;
    long (*run)(char **arguments);
} actions[] = {
    {"unshare", 0, new_user_namespace},
    {"clone", 0, clone_user_namespace},
    {"clone3", 0, clone3_empty},
    {"mount", 1, mount_tmpfs},
    {"bpf", 0, bpf_empty},
    {"io_uring", 0, io_uring},
    {"keyctl", 0, process_keyring},
    {"inject", 1, inject},
    {"i386", 0, foreign_getpid},
    {"call", 1, raw_call},
    {"socket", 1, open_socket},
    {"ptrace", 0, trace_child},
    {"create-setuid", 1, create_setuid},
    {"mknod-setuid", 1, mknod_setuid},
    {"openat2-setuid", 1, openat2_setuid},
    {"connect", 1, connect_unix},
    {"ask", 1, ask_monitor},
    {"seize", 1, seize},
    {"lend", 2, lend_directory},
    {"borrow", 2, borrow_directory},
    {"open-write", 1, open_for_writing},
    {"hold", 3, hold_memory},
    {"spawn", 2, spawn},
    {"without-namespaces", 1, without_namespaces},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < sizeof actions / sizeof *actions; i++) {
        if (strcmp(argv[1], actions[i].name) == 0 && argc - 2 >= actions[i].arguments) {
            long result = actions[i].run(argv + 2);
            puts(result < 0 ? strerrorname_np(errno) : "ok");
            return result < 0;
        }
    }
    fputs("probe: unknown action, or too few arguments\n", stderr);
    return 2;
}
