/* The system directories, and the harmless parts of /etc. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/jail/view/parts.h"

#include <fcntl.h>
#include <fnmatch.h>

static const char *const system_directories[] = {"/usr",   "/bin",   "/sbin",  "/lib",
                                                 "/lib32", "/lib64", "/libx32"};

/* An allowlist: package mirrors, proxies and shell profiles often hold credentials. Where `parts`
 * is set, the directory also holds keys or passwords, and only those parts are shown. */
static const struct {
    const char *pattern, *parts;
} etc_entries[] = {
    {"alternatives", NULL},
    {"ld.so.c*", NULL},
    {"ld-musl-*.path", NULL},
    {"localtime", NULL},
    {"os-release", NULL},
    {"lsb-release", NULL},
    {"debian_version", NULL},
    {"mime.types", NULL},
    {"protocols", NULL},
    {"services", NULL},
    {"terminfo", NULL},
    {"inputrc", NULL},
    {"vim", NULL},
    {"vimrc", NULL},
    {"fonts", NULL},
    {"groff", NULL},
    {"manpath.config", NULL},
    {"texmf", NULL},
    {"ImageMagick-*", NULL},
    {"java*", NULL},
    {"php", NULL},
    {"R", NULL},
    {"crypto-policies", NULL},
    {"ca-certificates", "extracted"},
    {"maven", "m2.conf logging"},
    {"ssl", "certs cert.pem openssl.cnf"},
    {"pki", "ca-trust java tls/certs tls/cert.pem tls/openssl.cnf"},
};

bool is_system_path(const char *path)
{
    for_each_in (directory, system_directories)
        if (path_below(path, *directory))
            return true;
    return path_below(path, "/etc") != NULL;
}

bool is_kernel_path(const char *path)
{
    return path_below(path, "/proc") || path_below(path, "/sys") ||
           (path_below(path, "/dev") && !path_below(path, "/dev/shm"));
}

/* A link into /usr stays a link, since programs read the zone's name from /etc/localtime. */
static void add_system_path(struct view *view, const char *path)
{
    struct view_mount mount = {.kind = MOUNT_SYSTEM, .source = path, .target = path};
    if (lstat(path, &mount.info) < 0)
        return;
    if (S_ISLNK(mount.info.st_mode)) {
        const char *link = path_link_target(view->arena, AT_FDCWD, path);
        const char *parent = path_parent(view->arena, path);
        if (link &&
            path_below(path_clean(view->arena, path_join(view->arena, parent, link)), "/usr")) {
            vector_push(view->arena, &view->files, {.path = path, .link = link});
            return;
        }
        if (stat(path, &mount.info) < 0)
            return;
    }
    if (S_ISDIR(mount.info.st_mode) || S_ISREG(mount.info.st_mode))
        vector_push(view->arena, &view->mounts, mount);
}

static void add_etc_entry(struct view *view, const char *name)
{
    for_each_in (entry, etc_entries) {
        if (entry->pattern[0] != name[0] || fnmatch(entry->pattern, name, 0) != 0)
            continue;
        const char *path = path_join(view->arena, "/etc", name);
        if (!entry->parts) {
            add_system_path(view, path);
            return;
        }
        struct strings parts = text_split(view->arena, entry->parts, " ");
        for_each (part, &parts)
            add_system_path(view, path_join(view->arena, path, *part));
        return;
    }
}

static void add_accounts(struct view *view)
{
    const struct policy *policy = view->policy;
    const char *home = strpbrk(view->home, ":\n") ? "/" : view->home;
    view_add_file(view, "/etc/passwd",
                  text_format(view->arena,
                              SANDBOX_USER ":x:%u:%u:bx sandbox:%s:/bin/sh\n"
                                           "root:x:0:0:root:/nonexistent:/bin/false\n"
                                           "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
                              policy->uid, policy->gid, home));
    view_add_file(view, "/etc/group",
                  text_format(view->arena, SANDBOX_USER ":x:%u:\nroot:x:0:\nnogroup:x:65534:\n",
                              policy->gid));
}

static void add_name_service(struct view *view)
{
    const char *hosts = "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost\n";
    const char *sources = "files";
    if (view->policy->host_network) {
        const char *known = file_read(view->arena, AT_FDCWD, "/etc/hosts", 64U << 20);
        hosts = text_format(view->arena, "%s%s", hosts, known ? known : "");
        sources = "files dns";
        add_system_path(view, "/etc/resolv.conf");
    }
    view_add_file(view, "/etc/hosts", hosts);
    view_add_file(view, "/etc/nsswitch.conf",
                  text_format(view->arena, "passwd: files\ngroup: files\nhosts: %s\n", sources));
}

bool plan_system(struct view *view, const char *backend, struct error *error)
{
    for_each_in (directory, system_directories)
        add_system_path(view, *directory);
    auto_dir etc = opendir("/etc");
    if (!etc)
        return fail_errno(error, "cannot list /etc");
    for (const struct dirent *entry; (entry = dir_next(etc));)
        add_etc_entry(view, entry->d_name);

    add_accounts(view);
    add_name_service(view);
    view_add_file(view, SANDBOX_MARKER, text_format(view->arena, "%s\n", backend));
    vector_push(view->arena, &view->files, {.path = "/etc/mtab", .link = "/proc/self/mounts"});
    /* npm keeps its global settings, tokens included, under its installation prefix. */
    view_add_mask(view, MASK_HIDE, "/usr/etc/npmrc", NULL);
    view_add_mask(view, MASK_HIDE, "/usr/local/etc/npmrc", NULL);
    return true;
}
