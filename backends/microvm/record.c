/* Reads and writes the record of the prepared guest, and removes unused files from its
 * directory. */
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/tree.h"
#include "backends/microvm/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { RECORD_VERSION = 1, LARGEST_RECORD = 64 << 10, MOST_SNAPSHOTS = 6 };
/* A snapshot with another stamp may belong to a second build of bx, so it is kept if it was used
 * within this many seconds. */
enum { OTHER_STAMP_SECONDS = 24 * 3600 };

static const char *copy_or_null(struct arena *arena, const char *text)
{
    return text ? text_format(arena, "%s", text) : NULL;
}

bool record_read(struct vm *vm, bool *present, struct error *error)
{
    const char *text = file_read(vm->arena, vm->store, VM_RECORD, LARGEST_RECORD);
    *present = text || errno != ENOENT;
    if (!*present)
        return true;
    struct vm_record record = {0};
    int version = 0;
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    bool valid =
        json_unpack(json, "{si ss ss ss ss s?s}", "version", &version, "kernel", &record.kernel,
                    "release", &record.release, "source", &record.source, "accelerator",
                    &record.accelerator, "why_not_kvm", &record.why_not_kvm) == 0 &&
        version == RECORD_VERSION && !strchr(record.kernel, '/') &&
        text_in_list(record.accelerator, ACCELERATOR_KVM " " ACCELERATOR_TCG, ' ');
    if (valid)
        vm->record = (struct vm_record){
            copy_or_null(vm->arena, record.kernel), copy_or_null(vm->arena, record.release),
            copy_or_null(vm->arena, record.source), copy_or_null(vm->arena, record.accelerator),
            copy_or_null(vm->arena, record.why_not_kvm)};
    json_decref(json);
    if (valid)
        return true;
    error_set(error, "the record of the microVM's guest is damaged, or is a later release's");
    return fail_advising(error, "make it again with `bx vm prepare`");
}

bool record_write(const struct vm *vm, struct error *error)
{
    const struct vm_record *record = &vm->record;
    json_t *json = json_pack(
        "{si ss ss ss ss ss*}", "version", RECORD_VERSION, "kernel", record->kernel, "release",
        text_printable(vm->arena, record->release), "source",
        text_printable(vm->arena, record->source), "accelerator", record->accelerator,
        "why_not_kvm", record->why_not_kvm ? text_printable(vm->arena, record->why_not_kvm) : NULL);
    char *text = json_dumps(json, JSON_INDENT(1));
    bool written = text && store_put(vm->store, VM_RECORD, text, strlen(text));
    if (!written)
        error_set_errno(error, "cannot record the guest");
    free(text);
    json_decref(json);
    return written;
}

int record_lock(const struct vm *vm, struct error *error)
{
    auto_fd lock = openat(vm->store, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0 && isatty(STDERR_FILENO))
        dprintf(STDERR_FILENO, "bx: waiting for another bx, which is making the microVM's guest\n");
    if (lock >= 0 && flock(lock, LOCK_EX) == 0)
        return fd_take(&lock);
    error_set_errno(error, "cannot lock the guest's directory");
    return -1;
}

/* A run locks the snapshot that it is about to start from. */
static void remove_unless_locked(int store, const char *name)
{
    auto_fd file = openat(store, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || flock(file, LOCK_EX | LOCK_NB) == 0)
        tree_remove(store, name);
}

void record_sweep(const struct vm *vm)
{
    const char *oldest = NULL;
    time_t oldest_use = 0;
    size_t snapshots = 0;
    auto_dir dir = dir_open(vm->store, ".");
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        const char *name = entry->d_name;
        struct stat info;
        if (vm->stamp && text_ends_with(name, SNAPSHOT_SUFFIX) &&
            fstatat(vm->store, name, &info, 0) == 0 &&
            (text_after(name, vm->stamp) || info.st_mtime > time(NULL) - OTHER_STAMP_SECONDS)) {
            if (snapshots++ == 0 || info.st_mtime < oldest_use) {
                oldest = text_format(vm->arena, "%s", name);
                oldest_use = info.st_mtime;
            }
        } else if (!vm->record.kernel ||
                   !(text_equal(name, VM_RECORD) || text_after(name, vm->record.kernel))) {
            remove_unless_locked(vm->store, name);
        }
    }
    if (snapshots > MOST_SNAPSHOTS)
        remove_unless_locked(vm->store, oldest);
}
