/* The OCI configuration that runsc is given. */
#pragma once

#include "backends/jail/view/view.h"

/* It starts bx as the guest's init, in GUEST_ROOT. Nothing of the command's is in it. */
bool bundle_config(const struct view *view, bool terminal, const char **config,
                   struct error *error);
