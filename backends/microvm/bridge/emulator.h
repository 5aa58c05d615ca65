/* QEMU as the bridge sees it: a child, with a wire to the machine, a monitor and a console. */
#pragma once

#include "backends/base/text.h"

#include <stdint.h>
#include <sys/types.h>

enum { CONSOLE_SIZE = 8192 };

struct emulator {
    int wire, monitor, console;
    int64_t deadline;           /* for every wait on the monitor */
    char log[CONSOLE_SIZE + 1]; /* the end of the guest's console and QEMU's own messages */
    size_t log_length;
};

/* emulator.c */
bool emulator_start(struct emulator *emulator, char *const *argv, struct error *error);
/* Reads what the console has now, without waiting. */
void emulator_read_console(struct emulator *emulator);
/* The end of the console on one line, led by the reason for a panic if there was one. */
const char *emulator_console_tail(struct emulator *emulator, struct arena *arena);

/* monitor.c: the state of the devices is at `offset` in the file, after the memory. */
bool emulator_save(struct emulator *emulator, int file, off_t offset, struct error *error);
bool emulator_restore(struct emulator *emulator, int file, off_t offset, struct error *error);
