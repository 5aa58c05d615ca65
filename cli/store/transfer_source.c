#include "cli/store/transfer_source.h"

#include "backends/api/classify.h"
#include "backends/base/path.h"

static const char *host_path_of(const struct host_source *source, struct arena *arena,
                                const char *path)
{
    return source->is_directory ? path_join(arena, source->path, path) : source->path;
}

static bool is_wanted(void *context, int parent, const char *path)
{
    const struct host_source *source = context;
    auto_arena arena = {0};
    const char *host_path = host_path_of(source, &arena, path);
    const char *content;
    (void)parent;
    if (source->skips && source->skips(source->next, path, host_path))
        return false;
    bool wanted = plan_lets_in(source->plan, source->path, host_path, &content);
    if (!wanted && source->withheld)
        source->withheld(source->next, host_path);
    return wanted;
}

static ssize_t read_text(void *source, void *into, size_t size)
{
    const char **text = source;
    size_t length = strnlen(*text, size);
    memcpy(into, *text, length);
    *text += length;
    return (ssize_t)length;
}

static bool rewrite_item(struct sink *sink, const struct item *item, struct error *error)
{
    const struct host_source *source = (struct host_source *)sink;
    auto_arena arena = {0};
    struct item passed = *item;
    const char *content = NULL;
    if (S_ISREG(item->mode) &&
        plan_lets_in(source->plan, source->path, host_path_of(source, &arena, item->path),
                     &content) &&
        content) {
        passed.size = strlen(content);
        passed.read = read_text;
        passed.source = (void *)&content;
    }
    return source->next->take(source->next, &passed, error);
}

bool host_source_read(struct host_source *source, int parent, struct error *error)
{
    const char *name = path_name(source->path);
    source->sink.take = rewrite_item;
    source->is_directory = path_is_directory(source->path);
    return plan_protect_input(source->plan, source->path, true, error) &&
           walk_tree(&(struct walk){&source->sink, is_wanted, source}, parent, *name ? name : ".",
                     error);
}
