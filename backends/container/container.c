/* The container backend: the command runs in the jail itself, on the host's kernel. */
#include "backends/api/backend.h"
#include "backends/runtime/jail/jail.h"

static bool run_container(const struct job *job, struct result *result)
{
    return jail_run(job, container_backend.name, NULL, result);
}

const struct backend container_backend = {.name = "container", .run = run_container};
