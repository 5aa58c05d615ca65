/* The OCI configuration that runsc is given. */
#pragma once

#include "backends/runtime/engine.h"
#include "backends/runtime/jail/jail.h"

/* Under an image, what the guest's init is started with. */
#define GUEST_LIBRARIES ENGINE_DIRECTORY "/lib"
#define GUEST_LOADER GUEST_LIBRARIES "/loader"

/* It starts bx as the guest's init, in GUEST_ROOT. Nothing of the command's is in it. */
bool bundle_config(const struct jail *jail, const char **config, struct error *error);
