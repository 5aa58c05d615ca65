/* Writes config.json, as the OCI runtime specification defines it. */
#include "backends/base/libraries.h"
#include "backends/base/path.h"
#include "backends/gvisor/internal.h"

#include <jansson.h>
#include <stdlib.h>

static json_t *bind_of(const struct plan *plan, const char *source, const char *place,
                       const char *option)
{
    return json_pack("{ss ss ss s[ss]}", "destination", place, "source",
                     text_format(plan->arena, GUEST_ROOT "%s", source), "type", "bind", "options",
                     "rbind", option);
}

/* runsc caches its root as if nobody else changed it, and mounts memory of its own on /tmp. So each
 * writable place gets a mount, which includes those below it. The jail's own mounts still decide
 * what may be written. */
static bool add_writable(json_t *mounts, const struct plan *plan, const struct guest_config *guest,
                         struct error *error)
{
    /* In a live sandbox the host's changes are to show in what is read-only, too. */
    for_each (mount, &plan->mounts) {
        bool covered =
            !guest->settings.live || mount->kind != MOUNT_RO || !mount_follows_host(mount);
        for_each (place, &guest->writable)
            covered |= path_below(mount->target, *place) != NULL;
        if (!covered)
            json_array_append_new(mounts, bind_of(plan, mount->target, mount->target, "rw"));
    }
    for_each (place, &guest->writable) {
        json_t *entry = bind_of(plan, *place, *place, plan->restricts_programs ? "noexec" : "rw");
        /* JSON cannot carry the name. The workspace's second name can be done without. */
        if (json_array_append_new(mounts, entry) < 0 &&
            !(plan->aliased && text_equal(*place, plan->workspace))) {
            error_set(error, "gVisor cannot mount at %s, which is not UTF-8", *place);
            return fail_advising(error, "give the grant another destination");
        }
    }
    for_each (place, &guest->runnable)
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

static json_t *process_of(const struct jail *jail, const struct guest_settings *settings)
{
    /* While a command runs, init uses only CAP_KILL, and the command has none. Mapping the guest's
     * root into the command's user namespace takes CAP_SETFCAP. */
    json_t *held = json_pack("[sssssss]", "CAP_CHOWN", "CAP_FOWNER", "CAP_KILL", "CAP_SETFCAP",
                             "CAP_SETGID", "CAP_SETUID", "CAP_SYS_RESOURCE");
    if (settings->late_root) {
        json_array_append_new(held, json_string("CAP_SYS_ADMIN"));
        json_array_append_new(held, json_string("CAP_SYS_CHROOT"));
    }
    return json_pack("{sb s{sisi} so s[] ss sb s{sO sO so}}", "terminal", settings->has_terminal,
                     "user", "uid", 0, "gid", 0, "args", arguments_of(jail->plan), "env", "cwd",
                     "/", "noNewPrivileges", 1, "capabilities", "bounding", held, "permitted", held,
                     "effective", held);
}

bool bundle_config(const struct jail *jail, const struct guest_config *guest, const char **config,
                   struct error *error)
{
    const struct plan *plan = jail->plan;
    json_t *mounts = json_array();
    json_t *namespaces = json_pack("[{ss}{ss}{ss}{ss}]", "type", "pid", "type", "mount", "type",
                                   "ipc", "type", "uts");
    bool listed = guest->settings.late_root || add_writable(mounts, plan, guest, error);
    if (guest->settings.late_root) {
        json_array_append_new(mounts, bind_of(plan, LATE_DIRECTORY, LIVE_DIRECTORY, "rw"));
        json_array_append_new(mounts, bind_of(plan, LATE_DIRECTORY, NOEXEC_DIRECTORY, "noexec"));
    }
    /* The jail has made the root read-only. If runsc were asked to, it would try to drop nosuid. */
    json_t *whole = json_pack("{ss ss s{ss sb} so so s{so}}", "ociVersion", "1.0.2", "hostname",
                              SANDBOX_HOSTNAME, "root", "path", GUEST_ROOT, "readonly", 0,
                              "process", process_of(jail, &guest->settings), "mounts", mounts,
                              "linux", "namespaces", namespaces);
    char *text = listed ? json_dumps(whole, JSON_COMPACT) : NULL;
    json_decref(whole);
    *config = text ? text_format(plan->arena, "%s", text) : NULL;
    free(text);
    return listed && (*config || fail(error, "cannot write gVisor's configuration"));
}
