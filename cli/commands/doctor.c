/* bx doctor: prints the findings of the checks. */
#include "cli/commands/commands.h"
#include "cli/commands/doctor_checks.h"
#include "cli/report/json.h"
#include "cli/report/message.h"

enum { DOCTOR_SCHEMA = 1 };

static const char *const health_names[] = {
    [HEALTH_OK] = "ok", [HEALTH_WARN] = "warn", [HEALTH_FAIL] = "fail"};

static const char *as_text(struct arena *arena, const struct findings *findings)
{
    struct builder out = {.arena = arena};
    for_each (finding, findings) {
        builder_format(&out, "%-5s %-11s %s\n", health_names[finding->health], finding->name,
                       text_printable(arena, finding->detail));
        if (finding->fix)
            builder_format(&out, "%17s %s\n", "fix:", text_printable(arena, finding->fix));
    }
    return builder_text(&out);
}

static const char *as_json(struct arena *arena, const struct findings *findings, bool usable)
{
    json_t *checks = json_array();
    for_each (finding, findings)
        json_array_append_new(checks, json_pack("{ss ss so so}", "name", finding->name, "status",
                                                health_names[finding->health], "detail",
                                                json_from_text(finding->detail), "fix",
                                                json_from_text(finding->fix)));
    return json_line(
        arena, json_pack("{si sb so}", "schema", DOCTOR_SCHEMA, "ok", usable, "checks", checks));
}

int command_doctor(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    char **arguments = invocation->arguments;
    if (asks_for_help(arguments[0]))
        return message_output(
            "usage: bx doctor [--json]\n\nTries each mechanism in a real sandbox, and "
            "prints the fix for any that does not work.\nExits 1 if a check fails. See bx(1).\n");
    bool json = arguments[0] && text_equal(arguments[0], "--json");
    if (arguments[json]) {
        struct error error;
        error_set(&error, "unknown argument '%.200s'", arguments[json]);
        error_advise(&error, "usage: bx doctor [--json]");
        return message_error(&error);
    }
    struct findings findings = doctor_run_checks(arena);
    bool usable = true;
    for_each (finding, &findings)
        usable &= finding->health != HEALTH_FAIL;
    int status =
        message_output(json ? as_json(arena, &findings, usable) : as_text(arena, &findings));
    return status ? status : !usable;
}
