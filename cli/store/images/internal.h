/* The steps of an import. Private to this directory. */
#pragma once

#include "cli/store/images/images.h"

struct catalog {
    struct arena *arena;
    int top, objects, roots, names;
};

/* catalog.c: opens and locks the catalog, waiting for any other writer. Call catalog_close even if
 * this fails. */
bool catalog_open(struct catalog *catalog, struct arena *arena, struct error *error);
bool catalog_add(const struct catalog *catalog, const struct image *image, struct error *error);
/* Removes unused data, and releases the lock. */
void catalog_close(struct catalog *catalog);

/* layer.c: a sink that unpacks one layer after another into a root. */
struct layer_unpacker {
    struct sink sink;
    const struct catalog *catalog;
    int root;
    bool whiteouts;
    void *paths; /* a tree of the paths in this layer */
    uint64_t bytes;
    const char *label; /* for the progress on a terminal */
    int64_t next_progress;
};
struct layer_unpacker layer_unpacker_for(const struct catalog *catalog, int root, bool whiteouts);
/* Call this after each layer, even one that failed. */
void layer_unpacker_end(struct layer_unpacker *unpacker);

/* manifest.c: what an unpacked `docker save` archive or an OCI layout says. */
struct blob {
    const char *path;
    const char *digest;  /* of the file; NULL where the format has none */
    const char *diff_id; /* of the tar archive in it */
};
struct manifest {
    struct {
        VECTOR_OF(struct blob);
    } layers;
};
bool is_image_layout(int directory);
/* Verifies all that it reads, and fills in the image's digest and environment. */
bool manifest_read(struct arena *arena, int layout, struct manifest *manifest, struct image *image,
                   struct error *error);

/* blob.c */
/* Opens a file of the layout, after checking it against `digest` unless that is NULL. Returns -1 on
 * failure. */
int blob_open(int layout, const char *path, const char *digest, struct error *error);
const char *blob_sha256(struct arena *arena, const char *bytes, size_t length);
/* Sends a layer's entries to a sink, and checks the layer against its diff_id. */
bool blob_extract(int layout, const struct blob *blob, struct archive_limits *limits,
                  struct sink *sink, struct error *error);
