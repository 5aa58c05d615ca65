/* bx snapshot: keeps the changes of a live sandbox, which goes on running. */
#include "backends/base/fd.h"
#include "cli/commands/actions.h"
#include "cli/gate/exec.h"
#include "cli/report/changes.h"
#include "cli/report/message.h"

static const char usage[] =
    "usage: bx snapshot [--json] [--token TOKEN] [--ceiling FILE] NAME\n\n"
    "Keeps the changes that a running sandbox has made to the project so far, and prints the ID "
    "of\n"
    "that kept run. `bx start --from ID` starts another sandbox on them. See bx-start(1).\n";

int command_snapshot(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    struct kept kept;
    struct strings left_out;
    const char *json = NULL;
    struct sandbox_use use = {"snapshot"};
    struct result refusal;
    const struct action_option options[] = {
        {"--json", false, &json}, SANDBOX_USE_OPTIONS(use), {0}};
    struct action_syntax syntax = {options, 1, 1};
    auto_live_entry entry = LIVE_ENTRY_CLOSED;
    if (actions_want_help(invocation))
        return message_output(usage);
    if (!actions_parse(invocation, &syntax, &error) ||
        !live_find(&entry, arena, syntax.words.items[0], &error))
        return message_error(&error);
    if (!gate_pass_use(&entry, &use, &refusal))
        return message_refusal(&refusal);
    if (!live_open_changes(&entry, LIVE_SNAPSHOT, &kept, &left_out, &error))
        return message_error(&error);
    fd_close(&kept.directory);
    if (!json) {
        message_left_out(&left_out, "--json");
        return message_output(text_format(arena, "%s\n", kept.id));
    }
    json_t *object = json_pack("{si}", "schema", CHANGES_SCHEMA);
    json_object_update_new(object, json_of_kept(&kept));
    json_object_set_new(object, "left_out", json_from_texts(left_out.items));
    return message_output(json_line(arena, object));
}
