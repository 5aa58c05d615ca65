/* bx profile list | show | check | diff. */
#include "backends/base/path.h"
#include "cli/commands/actions.h"
#include "cli/config/options.h"
#include "cli/config/profiles.h"
#include "cli/gate/gate.h"
#include "cli/report/message.h"

static const char usage[] =
    "usage: bx profile list                     the profiles that -p can name\n"
    "       bx profile show [OPTION...] [NAME]  the policy that `bx run OPTION...` would use\n"
    "       bx profile check FILE...            whether each file is a valid profile\n"
    "       bx profile diff A B                 where B is narrower or wider than A; exits 1 if "
    "wider\n\n"
    "See bx(1) for these actions, and bx-profile(5) for the format.\n";

static int list(struct arena *arena)
{
    struct builder out = {.arena = arena};
    struct profile_entries profiles = profile_list(arena);
    for_each (profile, &profiles) {
        const char *summary = profile->shadowed ? "(shadowed)" : profile->summary;
        const char *line = text_format(arena, "%-12s %s%s%s", profile->name, profile->place,
                                       *summary ? "  " : "", summary);
        builder_format(&out, "%s\n", text_printable(arena, line));
    }
    return message_output(builder_text(&out));
}

static int show(struct arena *arena, char **arguments)
{
    struct error error;
    struct options options;
    struct gate gate = {.arena = arena};
    struct result result = {0};
    if (!options_parse_in(&(struct option_scope){"profile"}, &options, arena, arguments, &error))
        return message_error(&error);
    if (options.help)
        return message_output(usage);
    if (options.operands.count > (options.profile ? 0 : 1) || options.json || options.result_file ||
        options.shell_text) {
        error_set(
            &error,
            "`bx profile show` takes the options that set a policy, then at most one profile");
        return message_error(&error);
    }
    if (options.operands.count == 1)
        options.profile = options.operands.items[0];
    if (gate_preview_policy(&gate, &options, &result))
        return message_output(settings_show(&gate.request.settings));
    return message_refusal(&result);
}

/* For `check` and `diff`, an argument names a file if there is one, and a profile otherwise. */
static bool load(struct settings *settings, struct arena *arena, const char *named,
                 struct error *error)
{
    bool is_bare_file_name =
        !profile_is_path(named) && path_exists(named) && !path_is_directory(named);
    return settings_init(settings, arena, error) &&
           profile_apply(settings, is_bare_file_name ? text_format(arena, "./%s", named) : named,
                         error);
}

static int check(struct arena *arena, char **files)
{
    int status = 0;
    for (; *files; files++) {
        struct error error;
        struct settings settings;
        struct policy policy;
        if (!load(&settings, arena, *files, &error) ||
            !settings_resolve(&settings, &policy, &error))
            status = message_error(&error);
        else if (message_output(text_format(arena, "%s: ok\n", text_printable(arena, *files))) != 0)
            status = EXIT_BX_ERROR;
    }
    return status;
}

static int diff(struct arena *arena, char **names)
{
    struct error error;
    struct resolved_policy both[2] = {0};
    struct builder out = {.arena = arena};
    int widens = 0;
    for (int i = 0; i < 2; i++)
        if (!load(&both[i].settings, arena, names[i], &error) ||
            !resolved_policy_resolve(&both[i], &error))
            return message_error(&error);
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        for (int wider = 0; wider < 2; wider++) {
            const char *found = policy_diff(&both[wider], &both[!wider], key);
            if (!found && key == KEY_RO)
                found = policy_diff_writable(&both[wider], &both[!wider]);
            if (found)
                builder_format(&out, "%-8s  %s: only %s has %s\n", wider ? "wider" : "narrower",
                               keys[key].name, text_printable(arena, names[wider]),
                               text_printable(arena, found));
            widens |= wider && found;
        }
    }
    return message_output(builder_text(&out)) ? EXIT_BX_ERROR : widens;
}

int command_profile(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    char **arguments = invocation->arguments;
    const char *action = arguments[0] ? arguments[0] : "";
    if (asks_for_help(action) ||
        (*action && arguments[1] && text_in_list(arguments[1], "--help -h", ' ')))
        return message_output(usage);
    if (text_equal(action, "list") && !arguments[1])
        return list(arena);
    if (text_equal(action, "show"))
        return show(arena, arguments + 1);
    if (text_equal(action, "check") && arguments[1])
        return check(arena, arguments + 1);
    if (text_equal(action, "diff") && arguments[1] && arguments[2] && !arguments[3])
        return diff(arena, arguments + 1);

    struct error error;
    struct strings actions = text_split(arena, PROFILE_ACTIONS, " ");
    if (*action && !strings_contain(&actions, action))
        actions_refuse(action, &actions, &error);
    else
        error_set(&error, "wrong arguments for `bx profile`");
    error_advise(&error, "usage: bx profile list | show [OPTION...] | check FILE | diff A B");
    return message_error(&error);
}
