/* bx logs: the output of a live sandbox's detached commands. */
#include "backends/api/live.h"
#include "backends/base/fd.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/gate/exec.h"
#include "cli/report/message.h"
#include "cli/store/live/registry.h"

#include <unistd.h>

static const char usage[] =
    "usage: bx logs NAME [--follow] [--token TOKEN] [--ceiling FILE]\n\n"
    "Prints the last megabyte that detached commands, and processes left in the background, have\n"
    "written. With --follow or -f, goes on until they have all ended. See bx-start(1).\n";

int command_logs(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    const char *follow = NULL;
    struct sandbox_use use = {"logs"};
    struct result refusal;
    const struct action_option options[] = {
        {"--follow", false, &follow}, {"-f", false, &follow}, SANDBOX_USE_OPTIONS(use), {0}};
    struct action_syntax syntax = {options, 1, 1};
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    auto_fd connection = -1;
    uint64_t dropped = 0;
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!actions_parse(invocation, &syntax, &error) ||
        !live_find(&entry, arena, syntax.words.items[0], &error))
        return message_error(&error);
    if (!gate_pass_use(&entry, &use, &refusal))
        return message_refusal(&refusal);
    if ((connection = live_request(&entry, LIVE_LOG, &error)) < 0 ||
        !live_copy_log(connection, STDOUT_FILENO, follow, &dropped, &error))
        return message_error(&error);
    if (dropped > 0)
        message_note(text_format(arena, "the log had dropped %s of older output",
                                 units_rough_size(arena, dropped)));
    return 0;
}
