/* Only the supervisor can see that a command which the sandbox lacks exists outside it. */
#include "backends/base/path.h"
#include "backends/runtime/jail/internal.h"

#include <stdlib.h>

void advise_on_missing_command(const struct plan *plan, const char *program, struct error *error)
{
    struct arena *arena = plan->arena;
    const char *outside =
        strchr(program, '/') ? program : path_search(arena, program, getenv("PATH"));
    const char *real =
        outside ? path_real(arena, path_join(arena, plan->host_cwd ? plan->host_cwd : ".", outside))
                : NULL;
    const char *hidden = NULL;
    for_each (mask, &plan->masks)
        if (real && plan->workspace && mask->kind >= MASK_STUB && path_below(real, mask->path))
            hidden = path_below(mask->path, plan->workspace);
    if (*error->remedy)
        return;
    if (plan->policy->image && !strchr(program, '/')) {
        error_advise(error, "the image %s does not have it on its PATH", plan->policy->image);
    } else if (!real) {
        error_advise(error, "install it, or grant its directory with --ro DIR");
    } else if (*outside != '/' && !plan->workspace) {
        error_advise(error, "/work is empty because there is no workspace; pass -w .");
    } else if (hidden) {
        error_advise(error, "it is hidden; show it with --hide %s",
                     text_shell_word(arena, text_format(arena, "!%s", hidden)));
    } else if (*outside != '/' && !plan_locate(plan, real)) {
        error_advise(error, "it is outside the workspace; widen that with -w git or -w DIR");
    } else if (!plan_locate(plan, real) || *outside == '/') {
        const char *missing = plan_locate(plan, real) ? outside : real;
        error_advise(error, "it exists outside; grant it with --ro %s",
                     text_shell_word(arena, path_parent(arena, missing)));
    } else {
        error_advise(error, "the command starts in %s; see --chdir", plan->cwd);
    }
}
