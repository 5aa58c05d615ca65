/* All that the machine can do before it is configured. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/microvm/machine/machine.h"
#include "backends/runtime/mount/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static bool mount_at(const char *type, const char *point, const char *options, struct error *error)
{
    return ((mkdir(point, 0755) == 0 || errno == EEXIST) &&
            mount_path(type, point, type, MS_NOSUID, options)) ||
           fail_errno(error, "cannot mount %s", type);
}

/* The modules' dependencies differ between kernels, so one that does not load is tried again after
 * the rest. */
static bool load_modules(struct error *error)
{
    int refusal = 0;
    for (bool progress = true; progress;) {
        auto_dir modules = dir_open(AT_FDCWD, "/" MODULE_DIRECTORY);
        progress = false;
        refusal = 0;
        for (const struct dirent *entry; modules && (entry = dir_next(modules));) {
            auto_fd module = openat(dirfd(modules), entry->d_name, O_RDONLY | O_CLOEXEC);
            if (syscall(SYS_finit_module, module, "", 0) == 0)
                progress |= unlinkat(dirfd(modules), entry->d_name, 0) == 0;
            else
                refusal = errno;
        }
    }
    errno = refusal;
    return !refusal || fail_errno(error, "cannot load a module, which may be another kernel's");
}

/* Makes a /dev with the same names as the jail's. */
static bool make_dev(struct arena *arena, struct error *error)
{
    static const struct {
        const char *name;
        unsigned major, minor;
    } devices[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
                   {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {{"/proc/self/fd", "fd"},
                                           {"/proc/self/fd/0", "stdin"},
                                           {"/proc/self/fd/1", "stdout"},
                                           {"/proc/self/fd/2", "stderr"},
                                           {"pts/ptmx", "ptmx"}};
    if (!mount_at("tmpfs", "/staging", "mode=755", error) ||
        !mount_at("tmpfs", STAGING_DEV, "mode=755", error) ||
        !mount_at("devpts", STAGING_DEV "/pts", "ptmxmode=0666,mode=0600,max=256", error))
        return false;
    bool made = mkdir(STAGING_DEV "/shm", 0755) == 0 && mkdir(SOCKET_DIRECTORY, 0755) == 0;
    for_each_in (device, devices)
        made = made && mknod(path_join(arena, STAGING_DEV, device->name), S_IFCHR | 0666,
                             makedev(device->major, device->minor)) == 0;
    for_each_in (link, links)
        made = made && symlink((*link)[0], path_join(arena, STAGING_DEV, (*link)[1])) == 0;
    return (made &&
            mount_path(NULL, STAGING_DEV, NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL)) ||
           fail_errno(error, "cannot make /dev");
}

static bool configure_kernel(struct error *error)
{
    /* A kernel that lacks one of these lacks what it restricts. */
    static const char *const settings[][2] = {
        {"/proc/sys/kernel/modules_disabled", "1"},
        {"/proc/sys/kernel/kptr_restrict", "2"},
        {"/proc/sys/kernel/yama/ptrace_scope", "0"},
        {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
        {"/proc/sys/vm/overcommit_memory", "1"},
    };
    for_each_in (setting, settings)
        if (!file_write(AT_FDCWD, (*setting)[0], (*setting)[1]) && errno != ENOENT)
            return fail_errno(error, "cannot set %s", (*setting)[0]);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    auto_fd control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &loopback) < 0 ||
        sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0)
        return fail_errno(error, "cannot set up the loopback network");
    return (file_write(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+memory +pids") &&
            mkdir(COMMAND_CGROUP, 0755) == 0 &&
            file_write(AT_FDCWD, COMMAND_CGROUP "/memory.oom.group", "1")) ||
           fail_errno(error, "the kernel lacks the memory or pids cgroup");
}

/* The port appears a moment after its driver, and says when the host's end is there. */
static int open_port(struct error *error)
{
    for (int attempt = 0; attempt < 500; attempt++) {
        auto_dir dev = dir_open(AT_FDCWD, "/dev");
        for (const struct dirent *entry; dev && (entry = dir_next(dev));) {
            auto_fd port = text_after(entry->d_name, "vport")
                               ? openat(dirfd(dev), entry->d_name, O_RDWR | O_NONBLOCK | O_CLOEXEC)
                               : -1;
            struct pollfd wait = {port, POLLOUT, 0};
            if (poll(&wait, 1, 0) > 0 && wait.revents == POLLOUT)
                return fd_take(&port);
        }
        usleep(10000);
    }
    error_set(error, "the kernel lacks virtio-mmio or virtio-console");
    return -1;
}

int machine_boot(struct arena *arena, struct error *error)
{
    char systems[4096];
    umask(0);
    if (!mount_at("devtmpfs", "/dev", NULL, error) || !mount_at("proc", "/proc", NULL, error) ||
        !mount_at("cgroup2", "/cgroup", NULL, error) || !load_modules(error) ||
        !make_dev(arena, error) || !configure_kernel(error))
        return -1;
    if (!file_read_start(AT_FDCWD, "/proc/filesystems", systems, sizeof systems) ||
        !strstr(systems, "\t9p\n")) {
        error_set(error, "the kernel lacks the 9p file system, as a cloud kernel does");
        return -1;
    }
    return open_port(error);
}
