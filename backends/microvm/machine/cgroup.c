/* The cgroup that holds the commands to their limits of memory and processes. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

static bool write_limit(const char *file, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%ju", (uintmax_t)value);
    return file_write(AT_FDCWD, file, text);
}

bool machine_open_cgroup(struct guest *guest, struct error *error)
{
    const struct guest_settings *settings = &guest->config.settings;
    guest->cgroup = open(COMMAND_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (guest->cgroup >= 0 &&
            (settings->memory_bytes == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/memory.max", settings->memory_bytes)) &&
            (settings->pids == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/pids.max", settings->pids))) ||
           fail_errno(error, "the guest cannot set the command's limits");
}

void machine_limit_memory(const struct machine *machine, uint64_t reserved)
{
    uint64_t limit = machine->guest.config.settings.memory_bytes;
    /* A failure is harmless: the limit was written before, and the host has its own. */
    if (limit != NO_LIMIT)
        write_limit(COMMAND_CGROUP "/memory.max", limit - MIN(reserved, limit));
}

uint64_t machine_limits_hit(void)
{
    char text[512];
    uint64_t hit = 0;
    if (file_read_start(AT_FDCWD, COMMAND_CGROUP "/memory.events", text, sizeof text) &&
        !strstr(text, "\noom_kill 0\n"))
        hit |= 1U << LIMIT_MEMORY;
    if (file_read_start(AT_FDCWD, COMMAND_CGROUP "/pids.events", text, sizeof text) &&
        !text_after(text, "max 0\n"))
        hit |= 1U << LIMIT_PIDS;
    return hit;
}
