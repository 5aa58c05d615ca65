/* Finds an image's configuration and layers: by the OCI image specification's index.json, or by the
 * manifest.json of `docker save`. Current releases of Docker write both. */
#include "backends/base/fd.h"
#include "backends/base/json.h"
#include "backends/base/path.h"
#include "cli/store/images/internal.h"

#include <fcntl.h>
#include <unistd.h>

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

enum { LARGEST_JSON = 4 << 20, DEEPEST_INDEX = 4, MOST_LAYERS = 512 };

struct reading {
    struct arena *arena;
    int layout;
    struct manifest *manifest;
    struct image *image;
    struct error *error;
};

static const char *text_in(const struct reading *reading, const json_t *array, size_t index)
{
    const char *text = json_string_value(json_array_get(array, index));
    return text_format(reading->arena, "%s", text ? text : "");
}

bool is_image_layout(int directory)
{
    auto_arena arena = {0};
    if (faccessat(directory, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    auto_fd file = blob_open(directory, "manifest.json", NULL, &(struct error){0});
    const char *text = file < 0 ? NULL : fd_read_all(&arena, file, LARGEST_JSON, NULL);
    return text && strstr(text, "\"Layers\"") && strstr(text, "\"Config\"");
}

/* `*sum` is set to its sha256, unless that is NULL. */
static json_t *load(const struct reading *reading, const char *path, const char *digest,
                    const char **sum)
{
    size_t size = 0;
    json_error_t problem = {.text = "it is larger than 4Mi"};
    auto_fd file = blob_open(reading->layout, path, digest, reading->error);
    const char *text = file < 0 ? NULL : fd_read_all(reading->arena, file, LARGEST_JSON, &size);
    json_t *json = text ? json_loadb(text, size, 0, &problem) : NULL;
    if (file >= 0 && !json)
        error_set(reading->error, "cannot read %.200s: %s", path, problem.text);
    if (json && sum)
        *sum = blob_sha256(reading->arena, text, size);
    return json;
}

static struct blob blob_of(const struct reading *reading, const json_t *descriptor)
{
    const char *digest = text_format(reading->arena, "%.200s", json_text_at(descriptor, "digest"));
    char *path = text_format(reading->arena, "blobs/%s", digest);
    if (strchr(path, ':'))
        *strchr(path, ':') = '/';
    return (struct blob){path, digest};
}

static bool read_configuration(const struct reading *reading, struct blob blob)
{
    auto_json config = load(reading, blob.path, blob.digest, &reading->image->digest);
    if (!config)
        return false;
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    const json_t *environment = json_object_get(json_object_get(config, "config"), "Env");
    size_t count = reading->manifest->layers.count;
    if (!text_in_list(json_text_at(config, "architecture"), ARCHITECTURE, ' ') ||
        !text_equal(json_text_at(config, "os"), "linux"))
        return fail(reading->error, "it is an image for %.40s/%.40s, not for linux/" ARCHITECTURE,
                    json_text_at(config, "os"), json_text_at(config, "architecture"));
    if (count > MOST_LAYERS)
        return fail(reading->error, "it has more than %d layers", MOST_LAYERS);
    if (json_array_size(diff_ids) != count)
        return fail(reading->error, "it has %zu layers, and digests for %zu", count,
                    json_array_size(diff_ids));
    for (size_t i = 0; i < count; i++)
        reading->manifest->layers.items[i].diff_id = text_in(reading, diff_ids, i);
    for (size_t i = 0; i < json_array_size(environment); i++)
        if (strchr(text_in(reading, environment, i), '='))
            vector_push(reading->arena, &reading->image->environment,
                        text_in(reading, environment, i));
    return true;
}

/* A tag may be given in full, without its registry, or by its last part alone. */
static bool is_called(const char *tag, const char *name)
{
    const char *last = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    size_t length = strlen(tag);
    return text_equal(tag, name) || text_equal(tag, last) ||
           (length > strlen(name) && text_ends_with(tag, name) &&
            strchr("/:", tag[length - strlen(name) - 1]));
}

struct choice {
    const json_t *only, *named;
    size_t count;
    struct builder tags;
};

static void consider(const struct reading *reading, struct choice *choice, const json_t *candidate,
                     const char *tag)
{
    choice->count += choice->only != candidate;
    choice->only = candidate;
    if (*tag && is_called(tag, reading->image->name) && !choice->named)
        choice->named = candidate;
    if (*tag && choice->tags.length < 400)
        builder_format(&choice->tags, " %.100s", tag);
}

static const json_t *chosen(const struct reading *reading, const struct choice *choice)
{
    if (choice->named || choice->count == 1 || (choice->count > 0 && choice->tags.length == 0))
        return choice->named ? choice->named : choice->only;
    if (choice->count == 0) {
        error_set(reading->error, "it holds no image for linux/" ARCHITECTURE);
    } else {
        error_set(reading->error, "it holds %zu images", choice->count);
        error_advise(reading->error, "import it under the name of one:%s",
                     builder_text(&choice->tags));
    }
    return NULL;
}

static bool read_oci(const struct reading *reading, struct blob blob, int depth)
{
    auto_json document = load(reading, blob.path, blob.digest, NULL);
    const json_t *manifests = json_object_get(document, "manifests");
    if (!document || depth > DEEPEST_INDEX)
        return document && fail(reading->error, "its indexes are more than %d deep", DEEPEST_INDEX);
    if (!manifests) {
        const json_t *layers = json_object_get(document, "layers");
        for (size_t i = 0; i < json_array_size(layers); i++)
            vector_push(reading->arena, &reading->manifest->layers,
                        blob_of(reading, json_array_get(layers, i)));
        return read_configuration(reading, blob_of(reading, json_object_get(document, "config")));
    }
    struct choice choice = {.tags.arena = reading->arena};
    for (size_t i = json_array_size(manifests); i-- > 0;) {
        const json_t *each = json_array_get(manifests, i);
        const json_t *platform = json_object_get(each, "platform");
        const json_t *annotations = json_object_get(each, "annotations");
        if (platform && (!text_equal(json_text_at(platform, "os"), "linux") ||
                         !text_equal(json_text_at(platform, "architecture"), ARCHITECTURE)))
            continue;
        const char *whole = json_text_at(annotations, "io.containerd.image.name");
        consider(reading, &choice, each,
                 *whole ? whole : json_text_at(annotations, "org.opencontainers.image.ref.name"));
    }
    const json_t *one = chosen(reading, &choice);
    return one && read_oci(reading, blob_of(reading, one), depth + 1);
}

static bool read_docker(const struct reading *reading)
{
    auto_json list = load(reading, "manifest.json", NULL, NULL);
    struct choice choice = {.tags.arena = reading->arena};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *each = json_array_get(list, i);
        const json_t *tags = json_object_get(each, "RepoTags");
        for (size_t tag = 0; tag == 0 || tag < json_array_size(tags); tag++)
            consider(reading, &choice, each, text_in(reading, tags, tag));
    }
    const json_t *one = list ? chosen(reading, &choice) : NULL;
    const json_t *layers = json_object_get(one, "Layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        vector_push(reading->arena, &reading->manifest->layers,
                    {.path = text_in(reading, layers, i)});
    /* The configuration is named by its digest. */
    const char *config = json_text_at(one, "Config");
    const char *name = text_after(path_name(config), "sha256:")
                           ? path_name(config) + strlen("sha256:")
                           : path_name(config);
    return one &&
           read_configuration(
               reading, (struct blob){config, text_format(reading->arena, "sha256:%.64s", name)});
}

bool manifest_read(struct arena *arena, int layout, struct manifest *manifest, struct image *image,
                   struct error *error)
{
    struct reading reading = {arena, layout, manifest, image, error};
    *manifest = (struct manifest){0};
    return faccessat(layout, "index.json", F_OK, AT_SYMLINK_NOFOLLOW) == 0
               ? read_oci(&reading, (struct blob){.path = "index.json"}, 0)
               : read_docker(&reading);
}
