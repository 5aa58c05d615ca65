/* The blob holds the devices and then each overlay's mount, all as 64-bit numbers. */
#include "backends/runtime/mount/report.h"

struct packed mount_report_write(const struct mount_report *report, struct arena *arena)
{
    uint64_t devices = report->private_devices.count;
    struct strings sources = {0};
    struct strings uppers = {0};
    struct {
        VECTOR_OF(uint64_t);
    } numbers = {0};
    for_each (device, &report->private_devices)
        vector_push(arena, &numbers, *device);
    for_each (overlay, &report->overlays) {
        vector_push(arena, &numbers, overlay->mount);
        vector_push(arena, &sources, overlay->source);
        vector_push(arena, &uppers, overlay->upper);
    }
    return pack_write(&(struct pack){&devices,
                                     sizeof devices,
                                     numbers.items,
                                     numbers.count * sizeof(uint64_t),
                                     {&sources, &uppers}},
                      arena);
}

bool mount_report_read(struct mount_report *report, struct packed packed, struct arena *arena)
{
    uint64_t devices;
    struct strings sources = {0};
    struct strings uppers = {0};
    struct pack pack = {&devices, sizeof devices, .lists = {&sources, &uppers}};
    if (!pack_parse(&pack, pack_read(packed, arena), packed.size, arena) ||
        sources.count != uppers.count ||
        pack.blob_size != (devices + sources.count) * sizeof(uint64_t))
        return false;
    const uint64_t *numbers = pack.blob;
    for (size_t i = 0; i < devices; i++)
        vector_push(arena, &report->private_devices, numbers[i]);
    for (size_t i = 0; i < sources.count; i++)
        vector_push(arena, &report->overlays,
                    {numbers[devices + i], sources.items[i], uppers.items[i]});
    return true;
}
