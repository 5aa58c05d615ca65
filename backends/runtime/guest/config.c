/* Packs a guest's configuration, and unpacks it. */
#include "backends/runtime/guest/config.h"

static struct pack pack_of(struct guest_config *config)
{
    return (struct pack){.header = &config->settings,
                         .header_size = sizeof config->settings,
                         .lists = {&config->writable, &config->runnable, &config->shared,
                                   &config->aliases, &config->endpoints, &config->published}};
}

struct packed guest_config_write(struct guest_config *config, struct arena *arena)
{
    struct pack pack = pack_of(config);
    return pack_write(&pack, arena);
}

bool guest_config_parse(struct guest_config *config, const char *bytes, size_t size,
                        struct arena *arena, struct error *error)
{
    *config = (struct guest_config){0};
    struct pack pack = pack_of(config);
    return pack_parse(&pack, bytes, size, arena) ||
           fail(error, "the guest cannot read its configuration");
}
