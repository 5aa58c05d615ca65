/* The checks of `bx doctor`. Each starts a real sandbox and tries one mechanism in it. */
#pragma once

#include "backends/api/doctor.h"

struct findings doctor_run_checks(struct arena *arena);
