/* Process 1 of the jail. */
#pragma once

#include "backends/runtime/jail/jail.h"

_Noreturn void init_main(const struct jail *jail, int channel);
