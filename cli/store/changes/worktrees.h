/* git keeps a record of each linked worktree in worktrees/NAME, with its HEAD, index and reflog. A
 * command cannot see a worktree outside its workspace, and so may remove a record that is in use.
 */
#pragma once

#include "cli/store/changes/apply.h"

/* Returns the record's directory if this change shows that the run removed it, or else NULL. */
const char *worktree_removed_by(const struct change *change, struct arena *arena);
/* Takes out of `wanted` the removal or replacement of each record that must stay, and the deletion
 * of any object of its repository. */
void worktrees_hold_back(const struct project *project, bool *wanted, struct apply_state *apply);
