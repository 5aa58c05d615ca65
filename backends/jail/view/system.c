/* The system directories, and the harmless parts of /etc. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/egress/egress.h"
#include "backends/egress/rules.h"
#include "backends/jail/view/parts.h"

#include <fcntl.h>

static const char *const system_directories[] = {"/usr",   "/bin",   "/sbin",  "/lib",
                                                 "/lib32", "/lib64", "/libx32"};

/* An allowlist: package mirrors, proxies and shell profiles often hold credentials, and of the
 * directories that also hold keys or passwords only parts are shown. */
static const char etc_entries[] =
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime os-release lsb-release "
    "debian_version mime.types protocols services terminfo inputrc vim vimrc fonts groff "
    "manpath.config texmf ImageMagick-6 ImageMagick-7 java php R crypto-policies "
    "ca-certificates/extracted maven/m2.conf maven/logging ssl/certs ssl/cert.pem ssl/openssl.cnf "
    "pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf";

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
    bool engine_only = view->policy->image;
    struct view_mount mount = {
        .kind = engine_only ? MOUNT_ENGINE_SYSTEM : MOUNT_SYSTEM, .source = path, .target = path};
    if (lstat(path, &mount.info) < 0)
        return;
    if (S_ISLNK(mount.info.st_mode)) {
        const char *link = path_link_target(view->arena, AT_FDCWD, path);
        const char *parent = path_parent(view->arena, path);
        if (link &&
            path_below(path_clean(view->arena, path_join(view->arena, parent, link)), "/usr")) {
            vector_push(view->arena, &view->files,
                        {.path = path, .link = link, .engine_only = engine_only});
            return;
        }
        if (stat(path, &mount.info) < 0)
            return;
    }
    if (S_ISDIR(mount.info.st_mode) || S_ISREG(mount.info.st_mode))
        vector_push(view->arena, &view->mounts, mount);
}

/* The JDK in /usr/lib/jvm/java-17-openjdk-amd64 links to its settings in /etc/java-17-openjdk.
 * Finding them from there is quicker than listing /etc. */
static void add_java_settings(struct view *view)
{
    struct strings added = {0};
    auto_dir jvms = opendir("/usr/lib/jvm");
    for (const struct dirent *entry; jvms && (entry = dir_next(jvms));) {
        const char *vendor = strstr(entry->d_name, "-openjdk");
        if (!vendor || entry->d_type == DT_LNK || !text_after(entry->d_name, "java"))
            continue;
        const char *path = text_format(view->arena, "/etc/%.*s-openjdk",
                                       (int)(vendor - entry->d_name), entry->d_name);
        if (!strings_contain(&added, path))
            add_system_path(view, path);
        vector_push(view->arena, &added, path);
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
    if (view->policy->network == NETWORK_HOST) {
        const char *known = file_read(view->arena, AT_FDCWD, "/etc/hosts", 64U << 20);
        for_each (added, &view->policy->added_hosts)
            hosts = text_format(view->arena, "%s%s %s\n", hosts, added->address, added->name);
        hosts = text_format(view->arena, "%s%s", hosts, known ? known : "");
        sources = "files dns";
        const char *resolver = view->policy->image
                                   ? file_read(view->arena, AT_FDCWD, "/etc/resolv.conf", 1U << 20)
                                   : NULL;
        if (resolver)
            view_add_file(view, "/etc/resolv.conf", resolver);
        else
            add_system_path(view, "/etc/resolv.conf");
    }
    if (view->policy->network == NETWORK_ALLOWLIST) {
        sources = "files dns";
        view_add_file(view, "/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS "\n");
    }
    if (view->egress && view->egress->certificates)
        view_add_file(view, TRUST_FILE, view->egress->certificates);
    view_add_file(view, "/etc/hosts", hosts);
    view_add_file(view, "/etc/nsswitch.conf",
                  text_format(view->arena, "passwd: files\ngroup: files\nhosts: %s\n", sources));
}

void plan_system(struct view *view, const char *backend)
{
    for_each_in (directory, system_directories)
        add_system_path(view, *directory);
    struct strings entries =
        text_split(view->arena, view->policy->image ? "ld.so.cache" : etc_entries, " ");
    for_each (entry, &entries)
        add_system_path(view, path_join(view->arena, "/etc", *entry));
    if (!view->policy->image)
        add_java_settings(view);
    add_accounts(view);
    add_name_service(view);
    view_add_file(view, SANDBOX_MARKER, text_format(view->arena, "%s\n", backend));
    vector_push(view->arena, &view->files, {.path = "/etc/mtab", .link = "/proc/self/mounts"});
    /* npm keeps its global settings, tokens included, under its installation prefix. */
    view_add_mask(view, MASK_HIDE, "/usr/etc/npmrc", NULL);
    view_add_mask(view, MASK_HIDE, "/usr/local/etc/npmrc", NULL);
}
