/* Walks the numbered entries of a sandbox's /proc, or of a "task" directory in it. */
#pragma once

#include "backends/base/fd.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

/* Closes *process and opens the next one there, passing over init. `dir` may be NULL. */
static inline bool processes_next(DIR *dir, int *process)
{
    fd_close(process);
    for (const struct dirent *entry; *process < 0 && dir && (entry = dir_next(dir));)
        if (isdigit((unsigned char)entry->d_name[0]) && strcmp(entry->d_name, "1") != 0)
            *process = openat(dirfd(dir), entry->d_name, O_PATH | O_CLOEXEC);
    return *process >= 0;
}
