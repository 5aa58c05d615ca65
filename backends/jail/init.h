/* Process 1 of the jail. */
#pragma once

#include "backends/jail/jail.h"

_Noreturn void init_main(struct jail *jail, int channel);
