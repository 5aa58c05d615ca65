#include "backends/runtime/mount/report.h"

struct packed mount_report_write(struct mount_report *report, struct arena *arena)
{
    const struct devices *devices = &report->private_devices;
    uint64_t count = devices->count;
    return pack_write(&(struct pack){&count, sizeof count, devices->items, count * sizeof(dev_t)},
                      arena);
}

bool mount_report_read(struct mount_report *report, struct packed packed, struct arena *arena)
{
    uint64_t count;
    struct pack pack = {&count, sizeof count};
    if (!pack_parse(&pack, pack_read(packed, arena), packed.size, arena) ||
        pack.blob_size != count * sizeof(dev_t))
        return false;
    for (size_t i = 0; i < count; i++)
        vector_push(arena, &report->private_devices, ((const dev_t *)pack.blob)[i]);
    return true;
}
