/* Who the command is on the host, and how it gets there.
 *
 * Started by a user, the command is that user under another number. Started by root, it is a host
 * user of its own that owns nothing, and idmapped mounts lend it the granted directories. */
#pragma once

#include "backends/api/sandbox_fs.h"

enum builder_role {
    BUILD_AS_USER,          /* init builds the jail inside the command's user namespace */
    BUILD_AS_ROOT,          /* init builds it as root; the command then enters a user namespace */
    BUILD_AS_CONFINED_ROOT, /* the same from within a first one, for root without CAP_SYS_ADMIN */
};

struct identity {
    enum builder_role role;
    uid_t host_uid, uid;
    gid_t host_gid, gid;
};

bool identity_choose(struct identity *identity, const struct policy *policy, struct error *error);

static inline bool identity_is_root(const struct identity *identity)
{
    return identity->role != BUILD_AS_USER;
}

static inline struct command_user identity_on_host(const struct identity *identity)
{
    return (struct command_user){identity_is_root(identity), identity->host_uid,
                                 identity->host_gid};
}

/* Gives the command a file that bx made for it. With an empty name, `directory` is the file. */
bool identity_give(const struct identity *identity, int directory, const char *name);

/* In the supervisor, for BUILD_AS_CONFINED_ROOT: lets init keep every id that root has. */
bool identity_map_confined_root(pid_t init, struct error *error);
/* In a new user namespace: becomes the policy's user. */
bool identity_map_self(const struct identity *identity, struct error *error);
/* From root to the command's host user. Capabilities stay until they are dropped. */
bool identity_leave_root(const struct identity *identity, struct error *error);

enum privileges {
    KEEP_NOTHING,        /* not even the bounding set */
    KEEP_FOR_INIT,       /* only that, since init never execs */
    KEEP_FOR_GUEST_INIT, /* and CAP_KILL */
    KEEP_FOR_ENGINE,     /* what runsc needs, within its own user namespace */
    KEEP_FOR_EMULATOR,   /* what QEMU needs there to serve files */
};

/* But for the `count` capabilities in `kept`. */
bool identity_empty_bounding_set(const int *kept, int count, struct error *error);
/* Gives up capabilities, and sets no-new-privileges. */
bool identity_drop_privileges(enum privileges keep, struct error *error);

/* A user namespace for an idmapped mount that shows this owner's files as the command's. */
int identity_open_idmap(const struct identity *identity, uid_t owner, gid_t group);
