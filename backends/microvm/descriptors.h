/* What QEMU inherits, and the one path that it cannot be handed that way. The preloaded library
 * reads this too, so it includes nothing. */
#pragma once

enum {
    /* From bx, in the order of an engine's descriptors. */
    FD_KVM = 3,
    FD_KERNEL,
    FD_INITRAMFS,
    FD_MEMORY,
    /* From the bridge. */
    FD_WIRE = 20,
    FD_MONITOR,
    FD_CONSOLE,
};

/* The machine's memory, and after it the state of its devices. */
#define VM_SNAPSHOT "/.bx/snapshot"
