/* What a jail's root is built from: the plan, and the files that bx adds for its own purposes. */
#pragma once

#include "backends/runtime/engine.h"

/* Which root has GUEST_SOCKET. Under an image, the engine has another root than the guest. */
enum guest_socket_place { SOCKET_NOWHERE, SOCKET_IN_GUEST_ROOT, SOCKET_IN_ENGINE_ROOT };

struct rootfs_spec {
    const struct plan *plan;
    struct {
        VECTOR_OF(struct plan_mount);
    } mounts; /* below ENGINE_DIRECTORY, after the plan's */
    struct {
        VECTOR_OF(struct plan_file);
    } files;
    enum guest_socket_place guest_socket;
    bool live;       /* the sandbox outlasts its first command */
    bool late_root;  /* the command's files are mounted later, by rootfs_build_late */
    bool whole_proc; /* nothing in /proc is covered */
};

/* `size` is 0 if `content` is text. */
void rootfs_add_file(struct rootfs_spec *spec, const char *path, const void *content, size_t size);
void rootfs_add_tmpfs(struct rootfs_spec *spec, const char *target, uint64_t size);
/* Mounts a file or directory of bx's own or of an engine's, read-only, at `target`. */
bool rootfs_add_bind(struct rootfs_spec *spec, const char *path, const char *target,
                     struct error *error);
/* Mounts the running executable at ENGINE_SELF. */
bool rootfs_add_self(struct rootfs_spec *spec, struct error *error);
/* Mounts all that is there so far again at GUEST_ROOT. Only the engine sees what is added later. */
void rootfs_add_guest_root(struct rootfs_spec *spec, enum guest_socket_place socket);
/* Adds LATE_DIRECTORY to the guest's root, as a mount whose submounts propagate to the engine. */
void rootfs_add_late_directory(struct rootfs_spec *spec);
/* Returns the path in the jail of what the command sees as "/". */
const char *rootfs_command_root(const struct rootfs_spec *spec);
