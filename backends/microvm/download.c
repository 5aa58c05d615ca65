/* Fetches the distribution's kernel with apt, which checks its signature. Installing it would
 * change the host's boot loader, so it is only downloaded. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/program.h"
#include "backends/base/tree.h"
#include "backends/microvm/internal.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define APT_CACHE "/usr/bin/apt-cache"
#define APT_GET "/usr/bin/apt-get"
#define DOWNLOADS "download"
#define USE_KERNEL_FLAG "name a kernel, or a package of one, with --kernel FILE"

/* Debian and Ubuntu split a kernel into packages with these prefixes, each followed by the kernel's
 * release. */
static bool is_kernel_part(const char *package)
{
    const char *const kinds[] = {"linux-image-", "linux-binary-", "linux-modules-"};
    for_each_in (kind, kinds)
        if (text_after(package, *kind) && isdigit((unsigned char)*text_after(package, *kind)))
            return true;
    return false;
}

static void add_parts(struct arena *arena, const char *package, struct strings *parts)
{
    /* apt-cache translates labels such as "Depends", so only the package names are parsed. */
    const char *listing = program_output(
        arena, &(struct program_call){
                   .argv = (const char *[]){APT_CACHE, "depends", "--important", package, NULL},
                   .environment = (const char *const *)environ});
    struct strings lines = text_split(arena, listing ? listing : "", "\n");
    for_each (line, &lines) {
        const char *needed = strstr(*line, ": ") ? strstr(*line, ": ") + 2 : NULL;
        if (needed && is_kernel_part(needed) && !strings_contain(parts, needed)) {
            vector_push(arena, parts, needed);
            add_parts(arena, needed, parts);
        }
    }
}

static bool fetch(const struct vm *vm, const struct strings *parts, struct packages *packages,
                  struct error *error)
{
    struct arena *arena = vm->arena;
    struct strings argv = text_split(arena, APT_GET " download -qq", " ");
    for_each (part, parts)
        vector_push(arena, &argv, *part);
    auto_dir dir = mkdirat(vm->store, DOWNLOADS, 0700) < 0 ? NULL : dir_open(vm->store, DOWNLOADS);
    if (!dir)
        return fail_errno(error, "cannot make a directory to download the kernel to");
    /* The caller's environment may name a proxy. */
    struct program_call call = {.argv = argv.items,
                                .environment = (const char *const *)environ,
                                .directory = text_format(arena, "%s", fd_name(dirfd(dir)).path)};
    const char *output = program_output(arena, &call);
    for (const struct dirent *entry; output && call.status == 0 && (entry = dir_next(dir));)
        if (text_ends_with(entry->d_name, ".deb"))
            vector_push(arena, packages, openat(dirfd(dir), entry->d_name, O_RDONLY | O_CLOEXEC));
    if (packages->count > 0)
        return true;
    error_set(error, "cannot download %s: %s", packages->name,
              output ? text_trim(arena, output, strlen(output)) : "apt-get does not run");
    return fail_advising(error, "run `sudo apt-get update` first, or " USE_KERNEL_FLAG);
}

bool download_kernel(const struct vm *vm, const struct vm_request *request,
                     struct packages *packages, struct error *error)
{
    struct strings parts = {0};
    const char *const metapackages[] = {"linux-image-amd64", "linux-image-generic"};
    for_each_in (name, metapackages)
        if (parts.count == 0 && path_exists(APT_CACHE))
            add_parts(vm->arena, *name, &parts);
    if (parts.count == 0) {
        error_set(error, "no installed kernel will do, and apt knows of none to download");
        return fail_advising(error, "%s" USE_KERNEL_FLAG,
                             path_exists(APT_CACHE) ? "run `sudo apt-get update`, or " : "");
    }
    packages->name = parts.items[0];
    request->say(text_format(vm->arena, "downloading %s", packages->name));
    /* Signals are blocked so that Ctrl-C ends apt at once, but bx only after it has removed the
     * directory. The packages stay readable through their descriptors. */
    sigset_t ending;
    sigset_t before;
    sigemptyset(&ending);
    const int numbers[] = {SIGINT, SIGHUP, SIGTERM};
    for_each_in (number, numbers)
        sigaddset(&ending, *number);
    sigprocmask(SIG_BLOCK, &ending, &before);
    bool fetched = fetch(vm, &parts, packages, error);
    tree_remove(vm->store, DOWNLOADS);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return fetched;
}
