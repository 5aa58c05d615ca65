/* The system directories, and the harmless parts of /etc. */
#include "backends/api/hosts.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/runtime/plan/internal.h"

#include <fcntl.h>

/* An allowlist: package mirrors, proxies and shell profiles often hold credentials, and of the
 * directories that also hold keys or passwords only parts are shown. */
static const char etc_entries[] =
    "alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime os-release lsb-release "
    "debian_version mime.types protocols services terminfo inputrc vim vimrc fonts groff "
    "manpath.config texmf ImageMagick-6 ImageMagick-7 java php R crypto-policies "
    "ca-certificates/extracted maven/m2.conf maven/logging ssl/certs ssl/cert.pem ssl/openssl.cnf "
    "pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf";

/* A link into /usr stays a link, since programs read the zone's name from /etc/localtime. */
static void add_system_path(struct plan *plan, const char *path)
{
    bool engine_only = plan->policy->image;
    struct plan_mount mount = {
        .kind = engine_only ? MOUNT_ENGINE_SYSTEM : MOUNT_SYSTEM, .source = path, .target = path};
    if (lstat(path, &mount.info) < 0)
        return;
    if (S_ISLNK(mount.info.st_mode)) {
        const char *link = path_link_target(plan->arena, AT_FDCWD, path);
        const char *parent = path_parent(plan->arena, path);
        if (link &&
            path_below(path_clean(plan->arena, path_join(plan->arena, parent, link)), "/usr")) {
            vector_push(plan->arena, &plan->files,
                        {.path = path, .link = link, .engine_only = engine_only});
            return;
        }
        if (stat(path, &mount.info) < 0)
            return;
    }
    if (S_ISDIR(mount.info.st_mode) || S_ISREG(mount.info.st_mode))
        vector_push(plan->arena, &plan->mounts, mount);
}

/* The JDK in /usr/lib/jvm/java-17-openjdk-amd64 links to its settings in /etc/java-17-openjdk.
 * Finding them from there is quicker than listing /etc. */
static void add_java_settings(struct plan *plan)
{
    struct strings added = {0};
    auto_dir jvms = opendir("/usr/lib/jvm");
    for (const struct dirent *entry; jvms && (entry = dir_next(jvms));) {
        const char *vendor = strstr(entry->d_name, "-openjdk");
        if (!vendor || entry->d_type == DT_LNK || !text_after(entry->d_name, "java"))
            continue;
        const char *path = text_format(plan->arena, "/etc/%.*s-openjdk",
                                       (int)(vendor - entry->d_name), entry->d_name);
        if (!strings_contain(&added, path))
            add_system_path(plan, path);
        vector_push(plan->arena, &added, path);
    }
}

static void add_accounts(struct plan *plan)
{
    const struct policy *policy = plan->policy;
    const char *home = strpbrk(plan->home, ":\n") ? "/" : plan->home;
    plan_add_file(plan, "/etc/passwd",
                  text_format(plan->arena,
                              SANDBOX_USER ":x:%u:%u:bx sandbox:%s:/bin/sh\n"
                                           "root:x:0:0:root:/nonexistent:/bin/false\n"
                                           "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
                              policy->uid, policy->gid, home));
    plan_add_file(plan, "/etc/group",
                  text_format(plan->arena, SANDBOX_USER ":x:%u:\nroot:x:0:\nnogroup:x:65534:\n",
                              policy->gid));
}

static void add_name_service(struct plan *plan)
{
    const char *hosts = "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost\n";
    const char *sources = "files";
    if (plan->policy->network == NETWORK_HOST) {
        const char *known = file_read(plan->arena, AT_FDCWD, "/etc/hosts", 64U << 20);
        for_each (added, &plan->policy->added_hosts)
            hosts = text_format(plan->arena, "%s%s %s\n", hosts, added->address, added->name);
        hosts = text_format(plan->arena, "%s%s", hosts, known ? known : "");
        sources = "files dns";
        const char *resolver = plan->policy->image
                                   ? file_read(plan->arena, AT_FDCWD, "/etc/resolv.conf", 1U << 20)
                                   : NULL;
        if (resolver)
            plan_add_file(plan, "/etc/resolv.conf", resolver);
        else
            add_system_path(plan, "/etc/resolv.conf");
    }
    if (plan->policy->network == NETWORK_ALLOWLIST) {
        sources = "files dns";
        plan_add_file(plan, "/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS "\n");
    }
    plan_add_file(plan, "/etc/hosts", hosts);
    plan_add_file(plan, "/etc/nsswitch.conf",
                  text_format(plan->arena, "passwd: files\ngroup: files\nhosts: %s\n", sources));
}

void plan_system(struct plan *plan, const char *backend)
{
    static const char *const directories[] = {SYSTEM_DIRECTORIES};
    for_each_in (directory, directories)
        add_system_path(plan, *directory);
    struct strings entries =
        text_split(plan->arena, plan->policy->image ? "ld.so.cache" : etc_entries, " ");
    for_each (entry, &entries)
        add_system_path(plan, path_join(plan->arena, "/etc", *entry));
    if (!plan->policy->image)
        add_java_settings(plan);
    add_accounts(plan);
    add_name_service(plan);
    plan_add_file(plan, SANDBOX_MARKER, text_format(plan->arena, "%s\n", backend));
    vector_push(plan->arena, &plan->files, {.path = "/etc/mtab", .link = "/proc/self/mounts"});
    /* npm keeps its global settings, tokens included, under its installation prefix. */
    plan_add_mask(plan, MASK_HIDE, "/usr/etc/npmrc", NULL);
    plan_add_mask(plan, MASK_HIDE, "/usr/local/etc/npmrc", NULL);
}
