/* Prepares, describes and removes the guest that the microVM backend boots. */
#pragma once

#include "backends/base/text.h"

#include <stdint.h>

#define ACCELERATOR_KVM "kvm"
#define ACCELERATOR_TCG "tcg"

/* What `bx vm prepare` recorded. */
struct vm_record {
    const char *kernel; /* the hash that its files are named by */
    const char *release, *source;
    const char *accelerator;
    const char *why_not_kvm; /* or NULL */
};

struct vm_request {
    const char *kernel;      /* a kernel or a package of one; NULL to find one */
    const char *accelerator; /* NULL for the best that works */
    void (*say)(const char *step);
};

struct vm_status {
    bool prepared;
    struct vm_record record;
    const char *directory;
    const char *qemu; /* its path, or NULL if there is none */
    size_t snapshots; /* that this bx and this QEMU can start from */
    uint64_t bytes;   /* on disk */
};

bool vm_prepare(struct arena *arena, const struct vm_request *request, struct error *error);
bool vm_status(struct arena *arena, struct vm_status *status, struct error *error);
bool vm_remove(struct arena *arena, struct error *error);
