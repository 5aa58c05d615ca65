/* Finds QEMU, and describes the machine to it. */
#include "backends/base/clock.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/internal.h"
#include "backends/microvm/protocol.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The jail shows /usr, so a QEMU from here has its libraries and its firmware there. */
#define PLACES "/usr/local/bin:/usr/bin"
#define PROGRAM "qemu-system-x86_64"

#define SMALLEST_MEMORY (2 * GIB)
/* For the guest's kernel, and for its table of pages. */
#define KERNEL_MEMORY (256 * MIB)
enum { PAGE_TABLE_SHARE = 32, MOST_CPUS = 64 };

#ifdef __x86_64__
static const char *processor_name(struct arena *arena)
{
    unsigned words[13] = {0};
    for (unsigned *at = words, leaf = 0x80000002; leaf <= 0x80000004; leaf++, at += 4)
        __get_cpuid(leaf, at, at + 1, at + 2, at + 3);
    return text_format(arena, "%s", (const char *)words);
}

/* An emulated machine counts the host's cycles and has nothing to time them by, so its kernel would
 * hang. Told a wrong rate, its clock would run wrong. */
static uint64_t cycles_per_millisecond(void)
{
    struct sample {
        int64_t at;
        uint64_t cycles, spread;
    } samples[2] = {{.spread = UINT64_MAX}, {.spread = UINT64_MAX}};
    for_each_in (sample, samples) {
        usleep(sample == samples ? 0 : 50000);
        /* The quickest of several readings was not interrupted. */
        for (int round = 0; round < 16; round++) {
            uint64_t before = __builtin_ia32_rdtsc();
            int64_t now = clock_now();
            uint64_t spread = __builtin_ia32_rdtsc() - before;
            if (spread < sample->spread)
                *sample = (struct sample){now, before, spread};
        }
    }
    return (samples[1].cycles - samples[0].cycles) * MILLISECOND /
           (uint64_t)(samples[1].at - samples[0].at);
}
#else
#define processor_name(arena) NULL
#define cycles_per_millisecond() 0
#endif

bool qemu_find(struct vm *vm, struct error *error)
{
    const char *named = getenv("BX_QEMU");
    const char *path = named && *named ? named : path_search(vm->arena, PROGRAM, PLACES);
    if (!processor_name(vm->arena)) {
        error_set(error, "QEMU has its microvm machine only for x86-64");
        return fail_advising(error, "use --backend gvisor");
    }
    if (!path)
        error_set(error, "QEMU is not installed");
    else if (*path != '/')
        error_set(error, "BX_QEMU is not an absolute path");
    else if (!(vm->qemu = path_real(vm->arena, path)))
        error_set_errno(error, "cannot use QEMU at %s", path);
    else
        return true;
    return fail_advising(error, "install it with `sudo apt-get install qemu-system-x86`, or name "
                                "it in BX_QEMU");
}

bool qemu_stamp(struct vm *vm, struct error *error)
{
    struct stat self;
    struct stat qemu;
    struct utsname host;
    if (stat("/proc/self/exe", &self) < 0 || stat(vm->qemu, &qemu) < 0 || uname(&host) < 0)
        return fail_errno(error, "cannot tell which bx and QEMU these are");
    /* On KVM the guest has the host's processor, as the host's kernel presents it. */
    const char *parts =
        text_format(vm->arena, "%s\n%s\n%s\n%s\n%s\n%s", store_stamp(vm->arena, &self),
                    store_stamp(vm->arena, &qemu), vm->record.kernel, vm->record.accelerator,
                    processor_name(vm->arena), vm_uses_kvm(vm) ? host.release : "");
    vm->stamp = store_digest(vm->arena, parts, strlen(parts));
    return true;
}

/* A snapshot has one size, so sizes are few. The guest's cgroup holds the command to its own. */
struct shape qemu_shape(const struct policy *policy)
{
    struct sysinfo host = {0};
    cpu_set_t allowed;
    sysinfo(&host);
    uint64_t most = MAX((uint64_t)host.totalram * host.mem_unit / GIB * GIB, SMALLEST_MEMORY);
    uint64_t limit = policy->memory_bytes == NO_LIMIT ? most : policy->memory_bytes;
    uint64_t memory = SMALLEST_MEMORY;
    while (memory < most && memory - memory / PAGE_TABLE_SHARE - KERNEL_MEMORY < limit)
        memory *= 2;
    uint64_t cpus =
        sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? 1 : (uint64_t)CPU_COUNT(&allowed);
    if (policy->millicores != NO_LIMIT)
        cpus = MIN(cpus, (policy->millicores + 999) / 1000);
    return (struct shape){MIN(memory, most), (unsigned)MIN(cpus, MOST_CPUS)};
}

static const char *kernel_line(const struct vm *vm)
{
    /* A panic ends QEMU at once. The host may stop the machine for any length of time. Huge pages
     * would make the host copy memory that is never used. */
    const char *always = "console=ttyS0 quiet panic=-1 reboot=t oops=panic nosoftlockup "
                         "rcupdate.rcu_cpu_stall_suppress=1 transparent_hugepage=never "
                         "cryptomgr.notests no_timer_check LD_LIBRARY_PATH=" LIBRARY_DIRECTORY;
    const char *clock = vm_uses_kvm(vm) ? ""
                                        : text_format(vm->arena, "tsc=reliable tsc_early_khz=%ju",
                                                      (uintmax_t)cycles_per_millisecond());
    return text_format(vm->arena, "%s %s -- " MACHINE_SUBCOMMAND, always, clock);
}

static void add_words(struct arena *arena, struct strings *argv, const char *words)
{
    struct strings each = text_split(arena, words, " ");
    for_each (word, &each)
        vector_push(arena, argv, *word);
}

void qemu_arguments(const struct vm *vm, struct shape shape, const char *mode, struct strings *argv)
{
    struct arena *arena = vm->arena;
    struct builder line = {.arena = arena};
    uintmax_t mib = shape.memory_bytes / MIB;
    builder_format(
        &line,
        "-nodefaults -no-user-config -display none -no-reboot -nic none -bios qboot.rom "
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
        "-machine microvm,acpi=on,pcie=off,x-option-roms=off,rtc=on,memory-backend=memory "
        "-smp %u -m %juM %s ",
        shape.cpus, mib,
        vm_uses_kvm(vm) ? "-accel kvm -cpu host" : "-accel tcg,tb-size=64 -cpu max,la57=off");
    builder_format(&line, "-object memory-backend-%s,id=memory,size=%juM,reserve=off",
                   text_equal(mode, BRIDGE_BOOT) ? "ram" : "file", mib);
    if (text_equal(mode, BRIDGE_SAVE))
        builder_format(&line, ",share=on,mem-path=/proc/self/fd/%d", FD_MEMORY);
    if (text_equal(mode, BRIDGE_RESTORE))
        builder_format(&line, ",share=off,mem-path=" VM_SNAPSHOT " -incoming defer");
    builder_format(
        &line,
        " -chardev socket,id=wire,fd=%d -chardev socket,id=monitor,fd=%d "
        "-chardev socket,id=console,fd=%d -mon monitor,mode=control -serial chardev:console "
        "-device virtio-serial-device,max_ports=2 -device virtserialport,chardev=wire",
        FD_WIRE, FD_MONITOR, FD_CONSOLE);
    const char *const tags[] = {TAG_CACHED, TAG_LIVE, TAG_OWN};
    for_each_in (tag, tags)
        builder_format(&line,
                       " -fsdev local,id=%s,path=" GUEST_ROOT ",security_model=none,multidevs=remap"
                       " -device virtio-9p-device,fsdev=%s,mount_tag=%s",
                       *tag, *tag, *tag);
    vector_push(arena, argv, vm->qemu);
    add_words(arena, argv, line.data);
    if (text_equal(mode, BRIDGE_RESTORE))
        return;
    add_words(arena, argv,
              text_format(arena, "-kernel /proc/self/fd/%d -initrd /proc/self/fd/%d -append",
                          FD_KERNEL, FD_INITRAMFS));
    vector_push(arena, argv, kernel_line(vm));
}
