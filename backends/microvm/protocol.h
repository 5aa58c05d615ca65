/* What bx, the bridge, QEMU and the machine agree on. All but QEMU are one build of bx.
 *
 *     bx --- init --- bridge --- QEMU               serves GUEST_ROOT over 9p
 *      '- GUEST_SOCKET -'  '- wire -'- machine --- guest init --- command
 *
 * To the supervisor the bridge is a guest's init, and to the guest's init the machine, the guest
 * kernel's first process, is the supervisor. So the guest's bytes are parsed only inside the jail.
 */
#pragma once

#include "backends/runtime/engine.h"

#define BRIDGE_SUBCOMMAND "__bridge"
#define MACHINE_SUBCOMMAND "__machine"

int bridge_main(struct arena *arena, char **arguments);
int machine_main(struct arena *arena, char **arguments);

/* In the jail. The guest sees only the first, which is its standard input if that is a file. */
#define VM_INPUT ENGINE_DIRECTORY "/input"
#define VM_QEMU ENGINE_DIRECTORY "/qemu"
#define VM_PRELOAD ENGINE_DIRECTORY "/preload.so"

/* 9p serves the root three times, since a guest caches each mount in one way; see machine/root.c.
 */
#define TAG_CACHED "cached"
#define TAG_LIVE "live"
#define TAG_OWN "own"

/* In the initramfs. */
#define MODULE_DIRECTORY "modules"
#define LIBRARY_DIRECTORY "/libraries"

/* How the bridge brings the machine up: its first argument. */
#define BRIDGE_BOOT "boot"
#define BRIDGE_SAVE "save" /* boots it, and writes its state after its memory */
#define BRIDGE_RESTORE "restore"

/* What a machine that wakes from a snapshot has to be told. */
struct start {
    struct timespec now;
    unsigned char seed[64];
};
