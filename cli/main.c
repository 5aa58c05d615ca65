/* The command table. */
#include "backends/api/backend.h"
#include "backends/base/fd.h"
#include "backends/base/version.h"
#include "cli/commands/commands.h"
#include "cli/report/message.h"

const struct subcommand subcommands[] = {
    {"run", command_run, "run a command in a sandbox"},
    {"start", command_start, "start a sandbox that lasts, and print its name", NULL,
     "--name --idle --ttl --parent"},
    {"exec", command_exec, "run a command in it", NULL,
     "--persist --detach --chdir --env --timeout --max-output --json --result --shell "
     "--token --ceiling"},
    {"cp", command_cp, "copy files into it or out of it", NULL, "--token --ceiling"},
    {"logs", command_logs, "show the output of its detached commands", NULL,
     "--follow --token --ceiling"},
    {"ls", command_ls, "list such sandboxes", NULL, "--json"},
    {"stop", command_stop, "end them, and keep their changes", NULL, "--all --discard --json"},
    {"snapshot", command_snapshot, "keep the changes of one that goes on running", NULL,
     "--json --token --ceiling"},
    {"shell", command_shell, "open a shell in a sandbox, and review its changes afterwards", NULL,
     "--name --ttl"},
    {"changes", command_changes, "list the runs that --keep has kept", NULL, "--json --session"},
    {"diff", command_diff, "show a kept run's changes", NULL,
     "--stat --json --include-guarded --session"},
    {"apply", command_apply, "make them in the project", NULL, "--include-guarded --session"},
    {"discard", command_discard, "forget them", NULL, "--all --force --session"},
    {"image", command_image, "import, list or remove root file systems", "import list remove",
     "--max-size --json"},
    {"profile", command_profile, "list, show, check or compare profiles", PROFILE_ACTIONS},
    {"pool", command_pool, "keep gVisor sandboxes booted, so that untrusted code starts at once",
     "start status stop", "--size --idle --foreground --json"},
    {"mcp", command_mcp, "sandbox a client's MCP servers, or be one", "serve wrap",
     "--write --profile --secret"},
    {"token", command_token, "make keys, and issue or verify capability tokens",
     "keygen issue verify", "--tool --level --ttl --once --retire-old --ceiling"},
    {"log", command_log, "read, verify, export or prune the audit log", "verify export prune",
     "--json --since --until --session --sandbox --status --head --otlp --before --force"},
    {"vm", command_vm, "prepare the guest of the microVM backend", "prepare status remove",
     "--kernel --accelerator --json"},
    {"doctor", command_doctor, "try what works on this machine, and say how to fix the rest", NULL,
     "--json"},
    {"__complete", command_complete, NULL},
    {NULL, NULL, NULL},
};

static int show_help(struct arena *arena)
{
    struct builder help = {.arena = arena};
    builder_format(&help, "usage: bx SUBCOMMAND [ARG...]\n\n");
    for (const struct subcommand *command = subcommands; command->name; command++)
        if (command->summary)
            builder_format(&help, "  %-9s %s\n", command->name, command->summary);
    builder_format(
        &help,
        "\nFor example: bx run -- make test\nMore: bx SUBCOMMAND --help, bx --version, man bx\n");
    return message_output(builder_text(&help));
}

static int refuse(struct arena *arena, const char *word)
{
    struct error error;
    struct strings names = {0};
    for (const struct subcommand *command = subcommands; command->name; command++)
        if (command->summary)
            vector_push(arena, &names, command->name);
    if (!word)
        error_set(&error, "no subcommand");
    else
        error_set(&error, "unknown subcommand '%.200s'; did you mean '%s'?", word,
                  text_nearest(word, &names));
    error_advise(&error, "to sandbox a command: bx run -- COMMAND; for the rest: bx --help");
    return message_error(&error);
}

int main(int argc, char **argv)
{
    auto_arena arena = {0};
    if (!fd_reserve_standard())
        return EXIT_BX_ERROR;
    const char *word = argc > 1 ? argv[1] : NULL;
    bool help = asks_for_help(word);
    if (help && argc == 2)
        return show_help(&arena);
    if (word && text_in_list(word, "--version version", ' '))
        return message_output("bx " BX_VERSION "\n");
    word = help ? argv[2] : word;
    char *just_help[] = {(char[]){"--help"}, NULL};
    for (const struct subcommand *command = subcommands; word && command->name; command++)
        if (text_equal(command->name, word))
            return command->run(&(struct invocation){&arena, help ? just_help : argv + 2, argv});
    const struct hidden_subcommand *hidden = word && !help ? backend_find_subcommand(word) : NULL;
    return hidden ? hidden->main(&arena, argv + 2) : refuse(&arena, word);
}
