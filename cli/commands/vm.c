/* bx vm prepare | status | remove. */
#include "backends/api/vm.h"

#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/report/json.h"
#include "cli/report/message.h"

enum { STATUS_SCHEMA = 1 };

static const char usage[] =
    "usage: bx vm prepare [--kernel FILE] [--accelerator kvm|tcg]\n"
    "                              make the guest that --backend microvm boots\n"
    "       bx vm status [--json]  describe it; exits 1 if there is none\n"
    "       bx vm remove           delete it\n\n"
    "FILE is a vmlinuz or a linux-image .deb. Without one, bx takes the installed kernel or\n"
    "downloads the distribution's, and installs nothing. See bx-backends(7).\n";

static const char *describe_use(const struct vm_record *record)
{
    return text_equal(record->accelerator, ACCELERATOR_KVM)
               ? "KVM; --untrusted now runs here"
               : "software emulation, which is slow and no hardware boundary; only --backend "
                 "microvm uses it";
}

static int prepare(const struct invocation *invocation)
{
    struct error error;
    struct vm_status status;
    struct vm_request request = {.say = message_note};
    const struct action_option options[] = {
        {"--kernel", true, &request.kernel}, {"--accelerator", true, &request.accelerator}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error))
        return message_error(&error);
    if (request.accelerator &&
        !text_in_list(request.accelerator, ACCELERATOR_KVM " " ACCELERATOR_TCG, ' ')) {
        error_set(&error, "--accelerator: '%.200s' is neither kvm nor tcg", request.accelerator);
        return message_error(&error);
    }
    if (!vm_prepare(invocation->arena, &request, &error) ||
        !vm_status(invocation->arena, &status, &error))
        return message_error(&error);
    if (status.prepared)
        message_note(text_format(invocation->arena, "the guest is ready, on %s",
                                 describe_use(&status.record)));
    return 0;
}

static const char *as_text(struct arena *arena, const struct vm_status *status)
{
    const struct vm_record *record = &status->record;
    if (!status->prepared)
        return "There is no guest. `bx vm prepare` makes one.\n";
    const char *const lines[][2] = {
        {"kernel", text_format(arena, "Linux %s, from %s", record->release, record->source)},
        {"runs on", describe_use(record)},
        {"not KVM", record->why_not_kvm},
        {"QEMU", status->qemu ? status->qemu : "is not installed"},
        {"snapshots", status->snapshots ? units_count(arena, status->snapshots)
                                        : "none for this bx and QEMU; the next run makes one"},
        {"kept in",
         text_format(arena, "%s, %s", status->directory, units_rough_size(arena, status->bytes))},
    };
    struct builder out = {.arena = arena};
    for_each_in (line, lines)
        if ((*line)[1])
            builder_format(&out, "%-10s %s\n", (*line)[0], text_printable(arena, (*line)[1]));
    return builder_text(&out);
}

static const char *as_json(struct arena *arena, const struct vm_status *status)
{
    const struct vm_record *record = &status->record;
    return json_line(
        arena,
        json_pack("{si sb so so so so so sI sI so}", "schema", STATUS_SCHEMA, "prepared",
                  status->prepared, "kernel", json_from_text(record->release), "source",
                  json_from_text(record->source), "accelerator",
                  json_from_text(record->accelerator), "why_not_kvm",
                  json_from_text(record->why_not_kvm), "qemu", json_from_text(status->qemu),
                  "snapshots", (json_int_t)status->snapshots, "bytes", (json_int_t)status->bytes,
                  "directory", json_from_text(status->directory)));
}

static int show_status(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    struct vm_status status;
    const char *json = NULL;
    const struct action_option options[] = {{"--json", false, &json}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !vm_status(arena, &status, &error))
        return message_error(&error);
    int failure = message_output(json ? as_json(arena, &status) : as_text(arena, &status));
    return failure ? failure : !status.prepared;
}

static int remove_guest(const struct invocation *invocation)
{
    struct error error;
    return actions_parse(invocation, &(struct action_syntax){0}, &error) &&
                   vm_remove(invocation->arena, &error)
               ? 0
               : message_error(&error);
}

int command_vm(const struct invocation *invocation)
{
    static const struct action actions[] = {
        {"prepare", prepare}, {"status", show_status}, {"remove", remove_guest}, {0}};
    return actions_run(invocation, actions, usage);
}
