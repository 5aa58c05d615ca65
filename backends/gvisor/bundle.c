/* Writes config.json, as the OCI runtime specification defines it. */
#include "backends/gvisor/bundle.h"

#include "backends/base/libraries.h"
#include "backends/base/path.h"
#include "backends/runtime/engine.h"

#include <jansson.h>
#include <stdlib.h>

static json_t *bind_of(const struct plan *plan, const char *source, const char *place,
                       const char *option)
{
    return json_pack("{ss ss ss s[ss]}", "destination", place, "source",
                     text_format(plan->arena, GUEST_ROOT "%s", source), "type", "bind", "options",
                     "rbind", option);
}

/* runsc caches its root as if nobody else changed it, and puts memory of its own on /tmp. So each
 * writable place gets a mount, which brings those below it along. What may be written is decided by
 * the jail's own mounts all the same. */
static bool add_writable(json_t *mounts, const struct plan *plan, struct error *error)
{
    struct strings places = plan_writable_places(plan);
    for_each (place, &places) {
        json_t *entry = bind_of(plan, *place, *place, plan->restricts_programs ? "noexec" : "rw");
        /* JSON cannot carry the name. The workspace's second name can be done without. */
        if (json_array_append_new(mounts, entry) < 0 &&
            !(plan->aliased && text_equal(*place, plan->workspace))) {
            error_set(error, "gVisor cannot mount at %s, which is not UTF-8", *place);
            return fail_advising(error, "give the grant another destination");
        }
    }
    struct strings runnable = plan_runnable_places(plan);
    for_each (place, &runnable)
        json_array_append_new(mounts, bind_of(plan, *place, *place, "rw"));
    return true;
}

static json_t *arguments_of(const struct plan *plan)
{
    if (!plan->policy->image || !libraries_of_self(plan->arena).loader)
        return json_pack("[ss]", ENGINE_SELF, GUEST_SUBCOMMAND);
    return json_pack("[ssssss]", GUEST_LOADER, "--inhibit-cache", "--library-path", GUEST_LIBRARIES,
                     ENGINE_SELF, GUEST_SUBCOMMAND);
}

static json_t *process_of(const struct jail *jail)
{
    /* Init gives all of these up but CAP_KILL before the command runs, and the command has none.
     * Mapping the guest's root into the command's user namespace takes CAP_SETFCAP. */
    json_t *held = json_pack("[sssssss]", "CAP_CHOWN", "CAP_FOWNER", "CAP_KILL", "CAP_SETFCAP",
                             "CAP_SETGID", "CAP_SETUID", "CAP_SYS_RESOURCE");
    if (jail_parks(jail)) {
        json_array_append_new(held, json_string("CAP_SYS_ADMIN"));
        json_array_append_new(held, json_string("CAP_SYS_CHROOT"));
    }
    return json_pack("{sb s{sisi} so s[] ss sb s{sO sO so}}", "terminal", jail_has_terminal(jail),
                     "user", "uid", 0, "gid", 0, "args", arguments_of(&jail->plan), "env", "cwd",
                     "/", "noNewPrivileges", 1, "capabilities", "bounding", held, "permitted", held,
                     "effective", held);
}

bool bundle_config(const struct jail *jail, const char **config, struct error *error)
{
    const struct plan *plan = &jail->plan;
    json_t *mounts = json_array();
    json_t *namespaces = json_pack("[{ss}{ss}{ss}{ss}]", "type", "pid", "type", "mount", "type",
                                   "ipc", "type", "uts");
    bool listed = jail_parks(jail) || add_writable(mounts, plan, error);
    if (jail_parks(jail)) {
        json_array_append_new(mounts, bind_of(plan, LATE_DIRECTORY, LIVE_DIRECTORY, "rw"));
        json_array_append_new(mounts, bind_of(plan, LATE_DIRECTORY, NOEXEC_DIRECTORY, "noexec"));
    }
    /* The jail has made the root read-only. Asked to as well, runsc would try to drop its nosuid.
     */
    json_t *whole =
        json_pack("{ss ss s{ss sb} so so s{so}}", "ociVersion", "1.0.2", "hostname",
                  SANDBOX_HOSTNAME, "root", "path", GUEST_ROOT, "readonly", 0, "process",
                  process_of(jail), "mounts", mounts, "linux", "namespaces", namespaces);
    char *text = listed ? json_dumps(whole, JSON_COMPACT) : NULL;
    json_decref(whole);
    *config = text ? text_format(plan->arena, "%s", text) : NULL;
    free(text);
    return listed && (*config || fail(error, "cannot write gVisor's configuration"));
}
