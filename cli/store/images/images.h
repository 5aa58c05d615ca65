/* Root file systems for --image, in $XDG_DATA_HOME/bx/images/v1:
 *
 *     objects/HASH   one file for each content, mode and time
 *     roots/ID/      an image with all its layers unpacked; its files are links to objects
 *     names/NAME     JSON: the root, the environment and the digest. A slash is written as "%"
 *
 * So images share whatever they have in common, and a root can be mounted as it is. A name appears
 * last, in one step. Whatever no name leads to is swept by the next import or removal. */
#pragma once

#include "backends/api/policy.h"
#include "cli/store/files/item.h"

#define IMAGE_STORE "images/v1"

struct image {
    const char *name, *root;
    const char *digest; /* of its configuration, or NULL for a plain root file system */
    struct strings environment;
    uint64_t bytes, layers;
    int64_t imported;
};

struct images {
    VECTOR_OF(struct image);
};

/* catalog.c */
bool image_check_name(const char *name, struct error *error);
/* Returns a descriptor that keeps the root from being swept while the policy is in use; or -1. */
int image_open(struct arena *arena, struct policy *policy, struct error *error);
bool image_list(struct arena *arena, struct images *images, struct error *error);
bool image_remove(struct arena *arena, const char *name, struct error *error);

/* import.c */
struct import {
    const char *file; /* "-" for standard input */
    uint64_t most_bytes;
    void (*say)(const char *step);
};
bool image_import(struct arena *arena, const struct import *import, struct image *image,
                  struct error *error);
