/* What a run may do. The command line builds it once, and backends only read it.
 * cli/config/key_table.h says which key fills which field. */
#pragma once

#include "backends/base/text.h"

#include <stdint.h>
#include <sys/types.h>

/* Where the workspace appears inside every sandbox. */
#define WORK_DIRECTORY "/work"

/* The value of a limit that is `none`. */
enum { NO_LIMIT = 0 };

/* Each tmpfs with a size of its own is watched through a descriptor. */
enum { MOST_SIZED_TMPFS = 8 };

enum workspace_choice {
    WORKSPACE_CURRENT, /* the current directory, if it is a project */
    WORKSPACE_NONE,
    WORKSPACE_REPOSITORY,            /* the enclosing repository, which must exist */
    WORKSPACE_REPOSITORY_OR_CURRENT, /* the same, or outside one the current directory */
    WORKSPACE_NAMED,
};

enum workspace_mode { MODE_COW, MODE_COPY, MODE_RO, MODE_RW };

enum grant_kind { GRANT_RO, GRANT_RW, GRANT_TMPFS, GRANT_CACHE, GRANT_SOCKET };

struct grant {
    enum grant_kind kind;
    const char *source; /* a host path, perhaps relative; a cache's name; NULL for a tmpfs */
    const char *target; /* the path inside, or NULL for the source's own */
    uint64_t size;      /* of a tmpfs; NO_LIMIT shares the run's disk */
    const char *origin; /* the flag or profile line, for messages */
};

enum network_mode { NETWORK_NONE, NETWORK_HOST, NETWORK_ALLOWLIST };

struct host_rule {
    const char *name; /* a name or an address; with `wildcard`, the parent domain */
    bool wildcard;
    uint16_t port; /* 0 stands for both 80 and 443 */
};

struct host_rules {
    VECTOR_OF(struct host_rule);
};

struct added_host {
    const char *name, *address;
};

struct published_port {
    uint16_t host, inside;
};

struct secret {
    const char *name;
    const char *from; /* env:VARIABLE, file:PATH or command:TEXT */
    struct host_rules hosts;
};

struct copy_out {
    const char *path; /* the path inside the sandbox */
    const char *destination;
};

struct policy {
    bool untrusted;
    const char *backend;
    bool snapshot;       /* a virtual machine may start from a snapshot */
    const char *session; /* or NULL */
    /* The profiles that were given by path. The command must not rewrite them for the next run. */
    struct strings files;

    const char *image;      /* its name, or NULL for the host's system directories */
    const char *image_root; /* its directory, once it has been looked up */
    struct strings image_environment;

    uid_t uid;
    gid_t gid;
    bool seccomp_strict;
    struct strings seccomp_allow, seccomp_deny;
    const char *apparmor; /* NULL for none */

    enum workspace_choice workspace;
    const char *workspace_path; /* with WORKSPACE_NAMED */
    enum workspace_mode mode;
    struct {
        VECTOR_OF(struct grant);
    } grants; /* in the order given: of two for one target, the later wins */
    struct strings hide;
    bool toolchains, package_caches;
    const char *chdir; /* NULL for the current directory's place in the workspace */
    bool host_path;    /* that place is named as on the host, and not below /work */
    bool keep;
    struct strings copy_in;
    struct {
        VECTOR_OF(struct copy_out);
    } copy_out;

    struct strings env_set;  /* NAME=VALUE */
    struct strings env_pass; /* names or patterns */

    enum network_mode network;
    struct host_rules allowed; /* including the secrets' hosts */
    struct {
        VECTOR_OF(struct added_host);
    } added_hosts;
    struct {
        VECTOR_OF(struct published_port);
    } published;
    struct {
        VECTOR_OF(struct secret);
    } secrets;
    /* The `from` of every declared secret, used or not. The command sees none of these sources. */
    struct strings secret_sources;
    const char *ca_file; /* or NULL */

    /* Under tool rules, a program may be started only if it is in every one of these lists. */
    struct {
        VECTOR_OF(struct strings);
    } program_lists;

    uint64_t memory_bytes, millicores, pids, disk_bytes, timeout_ms, output_bytes;
    uint64_t idle_ms, ttl_ms; /* of a live sandbox */
    int64_t expires;          /* the Unix time at which a live sandbox's token ends, or 0 */
    bool require_hard;
};

/* Whether the system call `name` may appear in seccomp_allow, or in seccomp_deny. */
bool policy_check_syscall(const char *name, bool allowing, struct error *error);
