/* usage: sequence [OPTION...] -- SCRIPT...
 *
 * Runs each shell script as a command of its own in one sandbox, and prints "[STATUS]" after each.
 * A script that starts with "!" is the name of a program instead. The options are those of `bx
 * run`. Engines start the running executable inside the sandbox, so it has their subcommands too.
 */
#include "backends/api/sandbox.h"
#include "backends/base/fd.h"
#include "cli/config/options.h"

#include <stdio.h>
#include <unistd.h>

static void show(const struct result *result)
{
    dprintf(STDOUT_FILENO, "[%d]", result_exit_code(result));
    for_each (denial, &result->denials)
        if (!denial->routine)
            dprintf(STDOUT_FILENO, " %s:%s", denial->kind, denial->what);
    if (result->status == STATUS_ERROR || result->status == STATUS_NOT_FOUND)
        dprintf(STDOUT_FILENO, " %s", result->error.message);
    dprintf(STDOUT_FILENO, "\n");
}

static void run_script(struct sandbox *sandbox, const char *script)
{
    const char *const shell[] = {"/bin/sh", "-c", script, NULL};
    const char *const program[] = {script + 1, NULL};
    const struct command command = {.argv = *script == '!' ? program : shell, .stream = true};
    struct result result = {.status = STATUS_ERROR};
    if (sandbox_exec(sandbox, &command, &result))
        sandbox_wait(sandbox, &result);
    show(&result);
}

int main(int argc, char **argv)
{
    auto_arena arena = {0};
    const struct hidden_subcommand *hidden = argc > 1 ? backend_find_subcommand(argv[1]) : NULL;
    struct result result = {.status = STATUS_ERROR};
    struct error *error = &result.error;
    struct options options;
    struct settings settings;
    struct policy policy;
    if (!fd_reserve_standard())
        return EXIT_BX_ERROR;
    if (hidden)
        return hidden->main(&arena, argv + 2);
    const struct plan *plan =
        options_parse(&options, &arena, argv + 1, error) &&
                options_load(&options, &settings, error) &&
                settings_resolve(&settings, &policy, error)
            ? plan_for_policy(&arena, &policy, backend_for_policy(&arena, &policy), error)
            : NULL;
    const struct sandbox_options wanted = {.id = text_unique_id(&arena), .launcher_argv = argv};
    struct sandbox *sandbox = plan ? sandbox_create(plan, &wanted, &result) : NULL;
    if (!sandbox) {
        show(&result);
        return EXIT_BX_ERROR;
    }
    for_each (script, &options.operands)
        run_script(sandbox, *script);
    sandbox_destroy(sandbox, &result);
    return 0;
}
