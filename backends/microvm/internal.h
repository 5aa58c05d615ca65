/* The host's side of the backend. Private to this directory.
 *
 * Everything is kept in $XDG_DATA_HOME/bx/vm/v1, and each file appears there whole:
 *
 *     guest.json                   the record, written last
 *     HASH.vmlinuz, HASH.modules   the kernel, and its modules as a cpio archive
 *     STAMP-MIB-CPUS.snapshot      a booted machine of one size; STAMP hashes what it depends on */
#pragma once

#include "backends/api/doctor.h"
#include "backends/api/sandbox.h"
#include "backends/api/vm.h"
#include "backends/base/libarchive.h"

#define VM_STORE "vm/v1"
#define VM_RECORD "guest.json"
#define SNAPSHOT_SUFFIX ".snapshot"

struct shape {
    uint64_t memory_bytes;
    unsigned cpus;
};

struct vm {
    struct arena *arena;
    int store;
    struct vm_record record;
    const char *qemu;
    const char *stamp;
    bool testing; /* the guest is being tested, and its record is not written yet */
};

static inline bool vm_uses_kvm(const struct vm *vm)
{
    return text_equal(vm->record.accelerator, ACCELERATOR_KVM);
}

extern const struct backend microvm_backend;

/* record.c */
/* Sets `*present`. Fails only on a record that cannot be used. */
bool record_read(struct vm *vm, bool *present, struct error *error);
bool record_write(const struct vm *vm, struct error *error);
/* Waits for whoever else is changing the store. Returns the lock, or -1. */
int record_lock(const struct vm *vm, struct error *error);
/* Under the lock: removes all that `vm` has no use for, and the snapshots used longest ago. */
void record_sweep(const struct vm *vm);

/* qemu.c */
bool qemu_find(struct vm *vm, struct error *error);
/* Sets `stamp`, for the record as it is. */
bool qemu_stamp(struct vm *vm, struct error *error);
struct shape qemu_shape(const struct policy *policy);
/* Appends QEMU's command line. `mode` is the bridge's. */
void qemu_arguments(const struct vm *vm, struct shape shape, const char *mode,
                    struct strings *argv);

/* kernel.c: puts a kernel in the store, and names it in the record. */
bool kernel_obtain(struct vm *vm, const struct vm_request *request, struct error *error);
/* download.c: opens the packages of the distribution's current kernel. */
struct packages {
    VECTOR_OF(int);
    const char *name;
};
bool download_kernel(const struct vm *vm, const struct vm_request *request,
                     struct packages *packages, struct error *error);

/* initramfs.c */
struct cpio_file {
    const char *path;
    const char *bytes; /* NULL for a directory */
    size_t size;
};
struct cpio_files {
    VECTOR_OF(struct cpio_file);
};
bool cpio_write(const struct libarchive *library, int file, const struct cpio_files *files,
                struct error *error);
/* An anonymous file with the modules, this bx as /init, and the libraries it runs with; or -1. */
int initramfs_build(const struct vm *vm, struct error *error);

/* engine.c */
struct launch {
    const char *mode; /* the bridge's */
    struct shape shape;
    const char *snapshot; /* the path of the one to restore, or NULL */
    int memory;           /* the file to save one to, or -1 */
};
/* Opens the jail, and starts the bridge and QEMU in it. */
bool vm_launch(const struct vm *vm, const struct launch *launch, struct jail *jail,
               struct result *result);

/* snapshot.c: like vm_launch, from the snapshot that fits the jail's policy, unless that says not
 * to use one. It takes the snapshot if need be. Close `*snapshot` after the jail. */
bool vm_start(const struct vm *vm, struct jail *jail, int *snapshot, struct result *result);

/* own_job.c */
/* Returns a policy with no grant and no workspace. */
struct policy own_job_policy(void);
/* Runs a command without input, and captures its output. Without `launch`, it uses vm_start. */
void own_job_run(const struct vm *vm, const struct launch *launch, const struct policy *policy,
                 struct command command, struct result *result);

/* doctor.c */
void microvm_check(struct doctor *doctor);

/* preload.c, compiled and embedded when bx is built. */
extern const unsigned char microvm_preload[];
extern const size_t microvm_preload_size;
