/* Who the command is on the host, and how it gets there.
 *
 * Started by a user, the command is that user under another number. Started by root, it is a host
 * user of its own that owns nothing, and idmapped mounts give it the granted directories. */
#pragma once

#include "backends/api/sandbox_fs.h"

#include <linux/capability.h>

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

/* A set of capabilities has one bit for each. */
#define CAPABILITY(number) (UINT64_C(1) << (number))

bool identity_limit_bounding_set(uint64_t kept, struct error *error);
/* Gives up every capability that is not `kept`, and sets no-new-privileges. This is enough for a
 * process that never calls exec. */
bool identity_drop_privileges(uint64_t kept, struct error *error);
/* The same, so that it holds for the next program too. `as_root` says whether the process is user 0
 * of its namespace. */
bool identity_drop_for_exec(uint64_t kept, bool as_root, struct error *error);
/* Makes those permitted capabilities effective that are `wanted`, and no others. */
bool identity_use_only(uint64_t wanted, struct error *error);

/* A user namespace for an idmapped mount that shows this owner's files as the command's. */
int identity_open_idmap(const struct identity *identity, uid_t owner, gid_t group);
