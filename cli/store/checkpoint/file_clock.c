#include "cli/store/checkpoint/file_clock.h"

#include "cli/store/changes/change.h"

#include <sys/mman.h>

int file_clock_open(void)
{
    return memfd_create("bx-clock", MFD_CLOEXEC);
}

/* A file gets an exact time only if it changes again within a tick, and its times were read in
 * between. */
int64_t file_clock_now(int clock)
{
    struct stat info = {0};
    for (int touches = 0; touches < 2; touches++) {
        futimens(clock, NULL);
        fstat(clock, &info);
    }
    return nanoseconds_of(info.st_ctim);
}
