/* Files that bx itself reads or writes for a request. No mount stands between them and the caller,
 * so the gate has to. */
#include "backends/api/classify.h"
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "cli/gate/started.h"
#include "cli/gate/tools.h"

#include <errno.h>
#include <fcntl.h>

#define NOT_QUOTED "a run does not quote a file that it may not read; "

static bool all_give(const struct gate *gate, const struct host_access *wanted)
{
    bool given = !gate->has_token || resolved_policy_gives(&gate->granted, wanted);
    for_each (ceiling, &gate->ceilings)
        given &= resolved_policy_gives(ceiling, wanted);
    return given && (!gate->started || all_give(&gate->started->gate, wanted));
}

bool gate_permits_writing(const struct gate *gate, const char *real)
{
    return gate->knows_bounds &&
           all_give(gate, &(struct host_access){real, ACCESS_WRITE, KEY_COPY_OUT});
}

bool gate_permits_reading(const struct gate *gate, const char *real)
{
    const struct resolved_policy *first = gate->has_token ? &gate->granted : gate->ceilings.items;
    /* Until the token has been read, the ceilings may all be the caller's own. */
    return first && gate->has_token == gate->expects_token &&
           !plan_is_own_path(&first->plan, real) &&
           all_give(gate, &(struct host_access){real, ACCESS_READ, KEY_RO});
}

static bool is_withheld(const struct gate *gate, const struct profile_file *file)
{
    return file->real && !gate_permits_reading(gate, file->real);
}

static bool gives_value(const struct profile_file *file, const struct setting *setting)
{
    for_each (value, setting) {
        const char *rest = text_after(value->origin, file->label);
        if (rest && *rest == ':')
            return true;
    }
    return false;
}

static bool gives_any_value(const struct profile_file *file, const struct settings *settings)
{
    for_each_in (setting, settings->of)
        if (gives_value(file, setting))
            return true;
    return false;
}

bool gate_withhold(const struct gate *gate, const struct settings *settings, struct error *error)
{
    for_each (file, &settings->read) {
        if (!is_withheld(gate, file) || !(settings->bad_profile || gives_any_value(file, settings)))
            continue;
        error_set(error, "%.400s %s", file->label,
                  settings->bad_profile ? "is not a valid profile"
                                        : "or a flag asks for what cannot be granted");
        return fail_advising(error, NOT_QUOTED "%s says why",
                             settings->bad_profile ? "`bx profile check`"
                                                   : "a run without the ceiling or the token");
    }
    return false;
}

static bool may_quote_from(const struct gate *gate, const struct settings *settings,
                           enum key_id key)
{
    for_each (file, &settings->read)
        if (gives_value(file, &gate->request.settings.of[key]) && is_withheld(gate, file))
            return false;
    return true;
}

bool gate_may_quote(const struct gate *gate, enum key_id key)
{
    bool may = !gate->token_is_withheld && may_quote_from(gate, &gate->request.settings, key);
    /* A ceiling's values become the request's where they narrow it. */
    for_each (ceiling, &gate->ceilings)
        may &= ceiling == gate->ceilings.items || may_quote_from(gate, &ceiling->settings, key);
    return may;
}

bool gate_withhold_outcome(const struct gate *gate, struct result *result)
{
    if (result->status != STATUS_ERROR || !gate_is_bounded(gate))
        return false;
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        if (gate_may_quote(gate, key))
            continue;
        error_set(
            &result->error,
            "the run failed, and the reason could quote a profile, a ceiling or a token's file");
        return fail_advising(&result->error,
                             NOT_QUOTED "a run without the ceiling or the token says why");
    }
    return false;
}

static bool hides(const struct resolved_policy *bound, const char *real)
{
    return plan_stand_in(&bound->plan, "/", real) &&
           !resolved_policy_gives(bound, &(struct host_access){real, ACCESS_READ, KEY_RO});
}

bool gate_check_profiles(struct gate *gate, struct result *result)
{
    for_each (file, &gate->request.settings.read) {
        bool by_token = file->real && gate->has_token && hides(&gate->granted, file->real);
        bool hidden = by_token;
        for_each (ceiling, &gate->ceilings)
            hidden |= file->real && hides(ceiling, file->real);
        if (!hidden)
            continue;
        error_set(&result->error, "%.400s is hidden from the run, so it cannot be its profile",
                  file->label);
        error_advise(&result->error, "keep the profile outside the hidden files");
        return gate_deny(gate, result, by_token ? "token" : "ceiling", keys[KEY_HIDE].name);
    }
    return true;
}

bool gate_may_read_token(const struct gate *gate, const char *given)
{
    const char *real =
        gate->ceilings.count == 0 || token_is_literal(given) ? NULL : path_real(gate->arena, given);
    return !real || all_give(gate, &(struct host_access){real, ACCESS_READ, KEY_RO});
}

static bool is_reached(const struct resolved_policy *request, const char *path)
{
    for_each (host_access, &request->accesses)
        if (path_below(path, host_access->path))
            return true;
    return false;
}

/* A ceiling that lists a program by its whole path has chosen it. */
static bool may_run(const struct resolved_policy *ceiling, const char *program, const char *real)
{
    struct strings programs = tools_programs(&ceiling->settings);
    return (*program == '/' && strings_contain(&programs, program)) ||
           resolved_policy_gives(ceiling, &(struct host_access){real, ACCESS_READ, KEY_RO});
}

const char *gate_module_diff(const struct gate *gate, const struct resolved_policy *ceiling)
{
    return gate->module && !may_run(ceiling, gate->argv[0], gate->module)
               ? text_format(gate->arena, "reading %s", gate->module)
               : NULL;
}

/* The descriptor stays open until bx exits. The module is loaded through it, and no other file can
 * be given its inode number meanwhile. */
static bool open_module(struct plan *plan, struct error *error)
{
    int file = open(plan->program.path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return fail_errno(error, "cannot read %s", plan->program.path);
    plan->program.opened = text_format(plan->arena, "%s", fd_name(file).path);
    return true;
}

/* A file that a ceiling keeps from the caller is not even opened to see what it is. */
static bool is_readable_module(const struct gate *gate, const struct plan_program *program)
{
    for_each (ceiling, &gate->ceilings)
        if (!program->on_path && !may_run(ceiling, program->name, program->path))
            return false;
    return backend_for_module(program->path) != NULL;
}

bool gate_find_module(struct gate *gate, struct error *error)
{
    struct resolved_policy *request = &gate->request;
    struct plan *plan = &request->plan;
    struct error failure;
    if (!gate->argv)
        return true;
    const struct backend *named = backend_named(request->policy.backend);
    bool by_name = backend_for_suffix(gate->argv[0]) || (named && named->modules);
    bool found = plan_find_program(plan, gate->argv[0], &failure);
    if (!found && by_name && failure.number == EXDEV) {
        *error = failure;
        return false;
    }
    if (!found || !gate->lists_paths)
        return true;
    /* What is not judged as a module now must not be loaded as one later. */
    if (!by_name && !is_readable_module(gate, &plan->program)) {
        plan->program.path = NULL;
        return true;
    }
    if (!open_module(plan, error))
        return false;
    if (plan->program.on_path)
        return true;
    const char *real = plan->program.path;
    plan_add_judged_path(plan, real, real);
    gate->module = real;
    if (!is_reached(request, real))
        vector_push(gate->arena, &request->accesses, {real, ACCESS_READ, KEY_COUNT});
    return true;
}

/* One that does not exist is left for whoever reads it to name. */
static bool resolve_file(struct gate *gate, const char *named, const char **real,
                         struct error *error)
{
    struct resolved_policy *request = &gate->request;
    const char *path = path_expand_home(gate->arena, named);
    *real = named;
    if (!path || text_after(path, "/dev/fd/") || text_equal(path, "/dev/stdin"))
        return true;
    const char *found = plan_resolve_named(&request->plan, path, error);
    if (!found)
        return error->number != EXDEV;
    *real = found;
    if (gate->lists_paths) {
        plan_add_judged_path(&request->plan, found, found);
        vector_push(gate->arena, &request->files, {.named = named, .real = found});
        vector_push(gate->arena, &request->accesses, {found, ACCESS_READ, KEY_COUNT});
    }
    return true;
}

bool gate_resolve_files(struct gate *gate, struct error *error)
{
    struct policy *policy = &gate->request.policy;
    struct error failure;
    bool resolved =
        !policy->ca_file || resolve_file(gate, policy->ca_file, &policy->ca_file, &failure);
    for_each (secret, &policy->secrets) {
        const char *file = text_after(secret->from, "file:");
        if (resolved && file && (resolved = resolve_file(gate, file, &file, &failure)))
            secret->from = text_format(gate->arena, "file:%s", file);
    }
    if (!resolved)
        *error = failure;
    return resolved;
}
