/* What runsc needs of the jail: its privileges, its files and its command line. */
#include "backends/base/libraries.h"
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/gvisor/internal.h"

#include <sys/resource.h>

#define RUNSC_DIRECTORY ENGINE_DIRECTORY "/engine"
#define STATE_DIRECTORY ENGINE_DIRECTORY "/state"

/* Each of the guest's threads takes a host process and a thread of the sentry, and sometimes more.
 */
enum { HOST_TASKS_PER_TASK = 4, ENGINE_TASKS = 256 };

enum { FEWEST_DESCRIPTORS = 512, AMPLE_DESCRIPTORS = 16384 };

/* The sentry's own number, or the one from fit_descriptor_limit. */
static unsigned cached_files(const struct runsc *runsc)
{
    struct rlimit files;
    bool fitted = getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < AMPLE_DESCRIPTORS &&
                  runsc_offers(runsc, "dcache");
    return fitted ? (unsigned)files.rlim_max / 8 : 1000;
}

bool gvisor_open(const struct gvisor *gvisor, struct jail *jail, struct guest_config *config,
                 struct result *result)
{
    const struct engine engine = {
        .name = "runsc",
        /* It writes to the files that its guest creates read-only, and builds namespaces of its
         * own. Only the command's user is mapped, so this reaches nobody else's files. */
        .capabilities = CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_ADMIN) |
                        CAPABILITY(CAP_SYS_CHROOT) | CAPABILITY(CAP_SETUID) |
                        CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_SETFCAP),
        .runs_as_root = true,
        .mounts = true,
        .filter = &filter_engine,
        .needs_openat2 = true,
        .cached_files = cached_files(&gvisor->runsc),
        .extra_memory = 48 * MIB,
        .extra_tasks = jail->plan->policy->pids * HOST_TASKS_PER_TASK + ENGINE_TASKS,
        .holds_commands_memory = true,
        .process_counter = COUNTED_BY_GUEST_RLIMIT,
        /* It may run its guest's threads by ptrace, and fails if another process stops them. */
        .cannot_be_stopped = true,
        .needs_public_streams = true,
        .needs_terminal = gvisor->needs_terminal,
        .logs_to_terminal = true,
        .has_many_descriptors = true,
    };
    if (!jail_open(jail, &engine, result))
        return false;
    *config = guest_config_for(jail);
    workarounds_apply(gvisor, jail, &config->settings);
    return true;
}

/* The guest's init is bx, and an image may have another C library, or none. */
static bool add_own_libraries(struct jail *jail, struct error *error)
{
    struct own_libraries own = libraries_of_self(jail->arena);
    for_each (path, &own.libraries)
        if (!rootfs_add_bind(&jail->root, *path,
                             path_join(jail->arena, GUEST_LIBRARIES, path_name(*path)), error))
            return false;
    return !own.loader || rootfs_add_bind(&jail->root, own.loader, GUEST_LOADER, error);
}

static bool add_files(const struct runsc *runsc, struct jail *jail, bool late_root,
                      struct error *error)
{
    struct rootfs_spec *root = &jail->root;
    const char *helpers =
        path_join(jail->arena, path_parent(jail->arena, runsc->path), RUNSC_HELPERS);
    if (!rootfs_add_self(root, error) ||
        (jail->plan->policy->image && !add_own_libraries(jail, error)))
        return false;
    rootfs_add_guest_root(root, SOCKET_IN_GUEST_ROOT);
    rootfs_add_tmpfs(root, STATE_DIRECTORY, 4 * MIB);
    if (late_root)
        rootfs_add_late_directory(root);
    return rootfs_add_bind(root, runsc->path, RUNSC_DIRECTORY "/runsc", error) &&
           (!path_is_directory(helpers) ||
            rootfs_add_bind(root, helpers, RUNSC_DIRECTORY "/" RUNSC_HELPERS, error));
}

/* runsc keeps a host descriptor or more for each file in its caches, a thousand for each mount. */
static bool fit_descriptor_limit(const struct runsc *runsc, struct arena *arena,
                                 struct strings *argv, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max >= AMPLE_DESCRIPTORS)
        return true;
    if (files.rlim_max < FEWEST_DESCRIPTORS) {
        error_set(error, "runsc needs %d descriptors, and the hard limit is %d", FEWEST_DESCRIPTORS,
                  (int)files.rlim_max);
        return fail_advising(error, "raise it; see: ulimit -Hn");
    }
    if (runsc_offers(runsc, "dcache"))
        vector_push(arena, argv, text_format(arena, "--dcache=%d", (int)files.rlim_max / 8));
    return true;
}

bool gvisor_boot(const struct gvisor *gvisor, struct jail *jail, struct guest_config *config,
                 struct result *result)
{
    struct arena *arena = jail->arena;
    struct error *error = &result->error;
    struct process runsc = {
        .argv = text_split(arena, RUNSC_DIRECTORY "/runsc --root=" STATE_DIRECTORY, " "),
        .environment = text_split(arena, "PATH=/usr/bin:/bin", " ")};
    const char *bundle;
    if (!runsc_flags(&gvisor->runsc, gvisor->jail_network, arena, &runsc.argv, error) ||
        !fit_descriptor_limit(&gvisor->runsc, arena, &runsc.argv, error) ||
        !bundle_config(jail, config, &bundle, error) ||
        !add_files(&gvisor->runsc, jail, config->settings.late_root, error))
        return false;
    rootfs_add_file(&jail->root, ENGINE_DIRECTORY "/config.json", bundle, 0);
    const char *const action[] = {"run", "--bundle", ENGINE_DIRECTORY,
                                  text_format(arena, "bx-%s", jail->options->id)};
    for_each_in (word, action)
        vector_push(arena, &runsc.argv, *word);
    return guest_boot(jail, &runsc, config, result);
}
