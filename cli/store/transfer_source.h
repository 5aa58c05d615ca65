/* Reads a file or a directory of the host's for a copy into a sandbox, as a workspace would show
 * it: without hidden files, and with git's configuration rewritten. */
#pragma once

#include "backends/api/plan.h"
#include "cli/store/files/item.h"

struct host_source {
    struct sink sink, *next;
    struct plan *plan; /* a duplicate, which gets the source's masks */
    const char *path;  /* a real path */
    bool is_directory; /* set by host_source_read */
    /* Whether `next` does not want an item. It may be NULL. */
    bool (*skips)(struct sink *next, const char *item_path, const char *host_path);
    /* Told of each file that is hidden. It may be NULL. */
    void (*withheld)(struct sink *next, const char *host_path);
};

/* Sends the items to `next`. `parent` is the directory that holds the source. */
bool host_source_read(struct host_source *source, int parent, struct error *error);
