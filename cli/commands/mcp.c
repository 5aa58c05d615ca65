/* bx mcp serve | wrap. */
#include "cli/mcp/mcp.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/commands/actions.h"
#include "cli/report/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_CONFIGURATION = 64 << 20, MOST_BACKUPS = 1000 };

static const char usage[] =
    "usage: bx mcp serve [OPTION...]   offer a `run` tool on stdio, with the options of `bx run`\n"
    "       bx mcp wrap [--write] [--profile [SERVER=]PROFILE]... [--secret [SERVER=]NAME@HOST]... "
    "CONFIG\n"
    "                                  put each local server of a client's in a sandbox\n\n"
    "See bx-mcp(1).\n";

/* What suits a model, unless the user has said otherwise. */
static bool add_defaults(struct arena *arena, struct strings *words, struct error *error)
{
    struct options options;
    struct settings settings;
    if (!options_parse(&options, arena, (char **)words->items, error))
        return false;
    if (options.operands.count > 0 || options.shell_text || options.json || options.result_file ||
        options.from || strings_contain(words, "--"))
        return fail(error, "`bx mcp serve` takes the options that set a policy, and no command");
    /* The gate meets the same mistake, and knows how much may be said of it. */
    if (!options_load(&options, &settings, error))
        return true;
    if (settings_is_default(&settings, KEY_TRUST))
        vector_push(arena, words, "--untrusted");
    if (settings_is_default(&settings, KEY_OUTPUT))
        vector_push(arena, words, "--max-output=64Ki");
    return true;
}

static int serve(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct gate gate = {.arena = arena};
    struct result result = {0};
    struct strings words = {0};
    struct options options;
    const char *given = getenv("BX_TOKEN");
    const char *token = given ? text_format(arena, "%s", given) : NULL;
    for (char **word = invocation->arguments; *word; word++)
        vector_push(arena, &words, *word);
    /* The gate takes the token out of the environment, and each run is to find it there. */
    if (add_defaults(arena, &words, &result.error) &&
        options_parse(&options, arena, (char **)words.items, &result.error) &&
        gate_settle(&gate, &options, false, &result) &&
        (!token || setenv("BX_TOKEN", token, 1) == 0) &&
        plan_assess(&(struct plan){0},
                    &(struct job){.arena = arena, .policy = &gate.request.policy}, false,
                    &result.error) &&
        resolved_policy_resolve(&gate.request, &result.error)) {
        if (!gate.request.plan.workspace)
            message_note("there is no workspace, so no file will last from one call to the next; "
                         "name one with -w DIR");
        if (server_run(&gate, &words, &result.error))
            return 0;
    }
    message_error(&result.error);
    return result_exit_code(&result);
}

/* With the fewest digits that keep every number as it was. */
static const char *indented(struct arena *arena, const json_t *value)
{
    for (size_t digits = 15;; digits++) {
        char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
        auto_json again = text ? json_loads(text, 0, NULL) : NULL;
        const char *kept = text ? text_format(arena, "%s\n", text) : NULL;
        free(text);
        if (json_equal(value, again) || digits == 17)
            return kept;
    }
}

static bool replace(struct arena *arena, const char *path, const char *text, struct error *error)
{
    struct stat info;
    const char *real = path_real(arena, path);
    if (!real || stat(real, &info) < 0)
        return fail_errno(error, "cannot find it");
    char *draft = text_format(arena, "%s.XXXXXX", real);
    auto_fd file = mkostemp(draft, O_CLOEXEC);
    bool written = file >= 0 && fd_write_all(file, text, strlen(text)) &&
                   (geteuid() != 0 || fchown(file, info.st_uid, info.st_gid) == 0) &&
                   fchmod(file, info.st_mode & 0777) == 0 && fsync(file) == 0;
    /* The old file itself becomes the backup, and no earlier backup is lost. */
    const char *backup = text_format(arena, "%s.bak", real);
    for (int number = 2; written && link(real, backup) < 0; number++) {
        written = errno == EEXIST && number <= MOST_BACKUPS;
        backup = text_format(arena, "%s.bak%d", real, number);
    }
    if (written && rename(draft, real) == 0) {
        message_note(text_format(arena, "wrote %s; the old one is %s", path, backup));
        return true;
    }
    error_set_errno(error, "cannot replace it");
    unlink(draft);
    return false;
}

static bool wrap_file(struct wrapping *wrapping, const char *path, bool write, struct error *error)
{
    struct arena *arena = wrapping->arena;
    json_error_t complaint;
    size_t length;
    auto_fd file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    const char *text = file < 0 ? NULL : fd_read_all(arena, file, LARGEST_CONFIGURATION, &length);
    if (!text)
        return fail_errno(error, "cannot read it");
    size_t mark = text_after(text, "\ufeff") ? strlen("\ufeff") : 0;
    auto_json before = json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &complaint);
    auto_json after = json_deep_copy(before);
    /* What follows " near " may be a key. */
    if (!before)
        return fail(error, "line %d, column %d: %.*s", complaint.line, complaint.column,
                    (int)(strstr(complaint.text, " near ")
                              ? strstr(complaint.text, " near ") - complaint.text
                              : JSON_ERROR_TEXT_LENGTH),
                    complaint.text);
    if (!wrap_configuration(wrapping, after, error) || !(text = indented(arena, after)))
        return false;
    for_each (line, &wrapping->notes)
        message_note(*line);
    if (!write)
        return fd_write_all(STDOUT_FILENO, text, strlen(text)) ||
               fail_errno(error, "cannot print it");
    return json_equal(before, after) || replace(arena, path, text, error);
}

static int wrap(const struct invocation *invocation)
{
    struct error error;
    struct wrapping wrapping = {.arena = invocation->arena};
    const char *write = NULL;
    const char *last = NULL;
    const struct action_option options[] = {{"--write", false, &write},
                                            {"--profile", true, &last, &wrapping.profiles},
                                            {"-p", true, &last, &wrapping.profiles},
                                            {"--secret", true, &last, &wrapping.secrets},
                                            {0}};
    struct action_syntax syntax = {options, 1, 1};
    if (!actions_parse(invocation, &syntax, &error))
        return message_error(&error);
    if (wrap_file(&wrapping, syntax.words.items[0], write, &error))
        return 0;
    error_prefix(&error, "%s", syntax.words.items[0]);
    return message_error(&error);
}

int command_mcp(const struct invocation *invocation)
{
    static const struct action actions[] = {{"serve", serve}, {"wrap", wrap}, {0}};
    return actions_run(invocation, actions, usage);
}
