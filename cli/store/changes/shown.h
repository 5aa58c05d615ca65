/* Remembers which kept run `bx diff` last showed on a terminal, so that `bx apply` there does not
 * take one that nobody has seen. Without a terminal these do nothing. */
#pragma once

#include "cli/store/changes/kept.h"

void shown_remember(const struct kept *kept);
/* Fails if another run of this directory and session was shown, with other changes. If the run
 * was asked for `by_name`, only what was shown of that sandbox counts. */
bool shown_check(const struct kept *kept, bool by_name, struct error *error);
/* Call this after a run has been applied or discarded. `remains` says whether a part is still
 * kept. */
void shown_update(const struct kept *kept, bool remains);
