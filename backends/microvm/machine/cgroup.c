/* The cgroup that holds the commands to their limits of memory and processes. */
#include "backends/base/fd.h"
#include "backends/microvm/machine/machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MOST_TASKS UINT64_C(4194304) /* all that the kernel can have */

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
    /* A live sandbox outlasts a process that is killed for memory, and has a standby process. */
    return (guest->cgroup >= 0 &&
            (!settings->live || write_limit(COMMAND_CGROUP "/memory.oom.group", 0)) &&
            (settings->memory_bytes == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/memory.max", settings->memory_bytes)) &&
            (settings->pids == NO_LIMIT ||
             write_limit(COMMAND_CGROUP "/pids.max",
                         MIN(settings->pids + settings->live, MOST_TASKS)))) ||
           fail_errno(error, "the guest cannot set the command's limits");
}

void machine_limit_memory(const struct machine *machine, uint64_t reserved)
{
    uint64_t limit = machine->guest.config.settings.memory_bytes;
    /* A failure is harmless: the limit was written before, and the host has its own. */
    if (limit != NO_LIMIT)
        write_limit(COMMAND_CGROUP "/memory.max", limit - MIN(reserved, limit));
}

static uint64_t read_counter(const char *file, const char *label)
{
    char text[512];
    const char *at =
        file_read_start(AT_FDCWD, file, text, sizeof text) ? strstr(text, label) : NULL;
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

struct limit_hits machine_limit_hits(void)
{
    return (struct limit_hits){read_counter(COMMAND_CGROUP "/memory.events", "\noom_kill "),
                               read_counter(COMMAND_CGROUP "/pids.events", "max ")};
}
