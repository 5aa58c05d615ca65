/* The pools' sockets: their names, who may connect, and how to ask a pool something. */
#include "backends/base/fd.h"
#include "backends/base/socket.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "backends/runtime/network/egress.h"
#include "backends/runtime/pool/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define POOL_STORE "pool/v1"

enum { MOST_GROUPS = 1024, AMPLE_DESCRIPTORS = 16384, ANSWER_MS = 10000 };

const char *pool_shape(struct arena *arena, const struct policy *policy)
{
    return text_format(
        arena, "memory %s, cpus %s, pids %s, user %u:%u, network %s%s%s",
        policy->memory_bytes ? units_size(arena, policy->memory_bytes) : "none",
        policy->millicores ? units_cores(arena, policy->millicores) : "none",
        policy->pids ? units_count(arena, policy->pids) : "none", policy->uid, policy->gid,
        policy->network == NETWORK_HOST ? "host"
        : egress_is_needed(policy)      ? "relayed"
                                        : "none",
        policy->apparmor ? ", AppArmor " : "", policy->apparmor ? policy->apparmor : "");
}

const char *pool_build(struct arena *arena)
{
    struct stat info;
    return stat("/proc/self/exe", &info) == 0 ? store_stamp(arena, &info) : "";
}

const char *pool_name(struct arena *arena, const struct policy *policy, const char *engine_stamp)
{
    struct builder key = {.arena = arena};
    struct stat network = {0};
    gid_t groups[MOST_GROUPS];
    cpu_set_t cores;
    int count = getgroups(MOST_GROUPS, groups);
    if (policy->network == NETWORK_HOST)
        stat("/proc/self/ns/net", &network);
    builder_format(&key, "%s|%s|%s|%ju|%u|%d|", pool_shape(arena, policy), pool_build(arena),
                   engine_stamp, (uintmax_t)network.st_ino, getegid(), count);
    /* The engine inherits these. Past a point, more descriptors make no difference to it. */
    const int limited[] = {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE};
    for_each_in (resource, limited) {
        struct rlimit limit = {0};
        getrlimit(*resource, &limit);
        builder_format(&key, "%ju|",
                       (uintmax_t)(*resource == RLIMIT_NOFILE
                                       ? MIN(limit.rlim_max, AMPLE_DESCRIPTORS)
                                       : limit.rlim_cur));
    }
    if (count > 0)
        builder_append(&key, (const char *)groups, (size_t)count * sizeof *groups);
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        builder_append(&key, (const char *)&cores, sizeof cores);
    return store_digest(arena, key.data, key.length);
}

int pool_directory(struct arena *arena, struct error *error)
{
    enum user_directory which =
        path_in_user_directory(arena, USER_RUNTIME, "") ? USER_RUNTIME : USER_STATE;
    const char *path = path_in_user_directory(arena, which, "bx/" POOL_STORE);
    if (error)
        return store_require(arena, which, POOL_STORE, "the pool's socket", error);
    return path && path_exists(path) ? store_open(arena, which, POOL_STORE) : -1;
}

/* Holds the directory's lock, or a socket that is bound and not yet listening could be taken for
 * dead. */
static int lock_and_sweep(int directory, const char *name, int how)
{
    auto_fd lock = openat(directory, ".", O_RDONLY | O_CLOEXEC);
    if (lock < 0 || flock(lock, how) < 0)
        return -1;
    auto_fd alive = socket_connect_at(directory, name);
    if (alive < 0 && errno == ECONNREFUSED)
        unlinkat(directory, name, 0);
    return fd_take(&lock);
}

void pool_sweep(int directory, const char *name)
{
    int lock = lock_and_sweep(directory, name, LOCK_EX | LOCK_NB);
    fd_close(&lock);
}

int pool_listen(int directory, const char *name)
{
    auto_fd lock = lock_and_sweep(directory, name, LOCK_EX);
    return lock < 0 ? -1 : socket_listen_at(directory, name);
}

int pool_ask(int directory, const char *name, const struct pool_request *request)
{
    auto_fd connection = socket_connect_at(directory, name);
    if (connection < 0 && errno == ECONNREFUSED)
        pool_sweep(directory, name);
    return connection >= 0 && socket_peer_is_own(connection) &&
                   fd_send(connection, request, sizeof *request, NULL, 0)
               ? fd_take(&connection)
               : -1;
}

bool pool_survey(struct arena *arena, bool stop, struct pool_states *states, struct error *error)
{
    auto_fd directory = pool_directory(arena, NULL);
    auto_dir dir = directory < 0 ? NULL : dir_open(directory, ".");
    bool answered = true;
    *states = (struct pool_states){0};
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        struct pool_state state;
        char bytes[sizeof state];
        auto_fd connection = pool_ask(directory, entry->d_name,
                                      &(struct pool_request){.type = stop ? ASK_STOP : ASK_STATE});
        struct pollfd wait = {connection, POLLIN, 0};
        if (connection >= 0 && poll(&wait, 1, ANSWER_MS) <= 0)
            answered = fail(error, "a pool does not answer; it may have been stopped by a signal");
        if (connection < 0 ||
            !pool_parse_state(&state, bytes, read(connection, bytes, sizeof bytes)))
            continue;
        vector_push(arena, states, state);
        /* The pool closes the connection when its sandboxes are gone. */
        if (stop && poll(&wait, 1, ANSWER_MS) <= 0)
            answered = fail(error, "the pool with pid %d has not ended", state.pid);
    }
    return answered;
}
