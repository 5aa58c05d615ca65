/* The package managers' download caches, copy-on-write, so that builds work without a network. */
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <stdlib.h>

/* Only the downloads: the settings beside them hold registry tokens. Each is looked for below the
 * first variable that is set, and appears where the tool will look without that variable. */
static const struct {
    const char *variables[2][2];
    const char *in_home;
} caches[] = {
    {{{"CARGO_HOME", "registry"}}, ".cargo/registry"},
    {{{"CARGO_HOME", "git"}}, ".cargo/git"},
    {{{"GOMODCACHE", ""}, {"GOPATH", "pkg/mod"}}, "go/pkg/mod"},
    {{{NULL, NULL}}, ".m2/repository"},
    {{{"npm_config_cache", "_cacache"}}, ".npm/_cacache"},
    {{{"PIP_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "pip"}}, ".cache/pip"},
};

void find_package_caches(struct plan *plan)
{
    struct arena *arena = plan->arena;
    for_each_in (cache, caches) {
        const char *source =
            plan->host_home ? path_join(arena, plan->host_home, cache->in_home) : NULL;
        for (int i = 1; i >= 0; i--) {
            const char *moved = cache->variables[i][0] ? getenv(cache->variables[i][0]) : NULL;
            if (moved && *moved == '/')
                source = path_clean(arena, path_join(arena, moved, cache->variables[i][1]));
        }
        struct plan_mount mount = {.kind = MOUNT_COW, .as_owner = true};
        mount.target = path_join(arena, plan->home, cache->in_home);
        mount.source = source ? path_real(arena, source) : NULL;
        if (mount.source && stat(mount.source, &mount.info) == 0 && S_ISDIR(mount.info.st_mode) &&
            !is_granted(plan, mount.target))
            vector_push(arena, &plan->package_caches, mount);
    }
}
