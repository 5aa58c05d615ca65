/* The gate of `bx cp`, which judges a copy as --copy-in or --copy-out. */
#include "backends/api/host_files.h"
#include "backends/api/planner.h"
#include "backends/base/path.h"
#include "cli/gate/started.h"

#include <sys/param.h>

static bool is_in_workspace(const struct plan *sandbox, const char *inside)
{
    const char *path = path_clean(sandbox->arena, path_join(sandbox->arena, sandbox->cwd, inside));
    return !text_equal(inside, "~") && !text_after(inside, "~/") &&
           (path_below(path, WORK_DIRECTORY) ||
            (sandbox->aliased && path_below(path, sandbox->workspace)));
}

/* A bound that names the programs lets a run read files only through those, and --copy-in writes
 * only to the workspace. Elsewhere a file could stand in for one of them. */
static bool check_programs(struct gate *gate, const struct gated_copy *copy, struct result *result)
{
    const char *kind = gate_bound_naming_programs(gate);
    if (!kind || (copy->into_sandbox ? is_in_workspace(&gate->started->sandbox.plan, copy->inside)
                                     : copy->host != NULL))
        return true;
    error_set(&result->error, "the %s lets only certain programs run, so a copy %s", kind,
              copy->into_sandbox ? "can go only to the workspace" : "cannot go to standard output");
    return gate_deny(gate, result, kind,
                     keys[copy->into_sandbox ? KEY_COPY_IN : KEY_COPY_OUT].name);
}

/* A directory gets the source under its name, unless that stands for what is in it. */
static int level_of_copy_out(const struct plan *plan, const char *real, const char *inside)
{
    struct strings names = text_split(plan->arena, inside, "/");
    const char *name = names.count > 0 ? names.items[names.count - 1] : ".";
    const bool is_named = path_is_directory(real) && !text_in_list(name, ". .. ~", ' ');
    return MAX(2,
               gate_level_of_writing(plan, is_named ? path_join(plan->arena, real, name) : real));
}

/* Puts the copy in the request. `*level` is -1 for a stream that leaves the sandbox. */
static bool add_copy(struct gate *gate, const struct gated_copy *copy, int *level,
                     struct error *error)
{
    struct resolved_policy *request = &gate->request;
    struct plan *plan = &request->plan;
    const enum key_id key = copy->into_sandbox ? KEY_COPY_IN : KEY_COPY_OUT;
    const char *text = copy->host ? copy->host : "-";
    plan_begin(plan, gate->arena, NULL);
    plan->workspace = gate->started->sandbox.plan.workspace;
    vector_push(
        gate->arena, &request->settings.of[key],
        {.text = copy->into_sandbox ? text : text_format(gate->arena, "%s:%s", copy->inside, text),
         .origin = "bx cp"});
    *level = copy->into_sandbox ? 1 : -1;
    if (!copy->host)
        return true;
    const char *real = copy->into_sandbox ? plan_resolve_input(plan, copy->host, error)
                                          : plan_resolve_output(plan, copy->host, error);
    if (!real || !gate_check_links(gate, copy->host, real, error))
        return fail_within(error, "cannot copy %s %.200s", copy->into_sandbox ? "from" : "to",
                           text);
    plan_add_judged_path(plan, copy->host, real);
    vector_push(gate->arena, &request->accesses,
                {real, copy->into_sandbox ? ACCESS_READ : ACCESS_WRITE, key});
    if (!copy->into_sandbox)
        *level = level_of_copy_out(plan, real, copy->inside);
    return true;
}

/* The copy itself finds the git configuration that is to be rewritten. */
static void take_masks(const struct gate *gate, struct gated_copy *copy)
{
    const struct gate *const both[] = {&gate->started->gate, gate};
    for_each_in (each, both)
        for_each (mask, &(*each)->request.plan.imposed)
            if (mask->kind != MASK_REPLACE)
                vector_push(gate->arena, &copy->masks, {.kind = mask->kind, .path = mask->path});
}

/* An approval to make a file is none to replace one. */
static bool check_still_absent(const struct judged_path *path, struct error *error)
{
    if (path->info.st_mode || !path_exists(path->real))
        return true;
    error_set(error, "%s has appeared since the copy was judged", path->real);
    return fail_advising(error, "see what it is, and copy again");
}

bool gate_pass_copy(struct gate *gate, const struct live_entry *entry,
                    const struct sandbox_use *use, struct gated_copy *copy, struct result *result)
{
    const struct options options = {.token = use->token, .ceilings = use->ceilings};
    int level;
    gate_import(gate, json_object_get(entry->record, "gate"));
    if (!gate_open_use(gate, entry, &options, GATE_PATHS_REQUEST, result) ||
        !add_copy(gate, copy, &level, &result->error) || !gate_judge_use(gate, level, result) ||
        !check_programs(gate, copy, result) || !gate_admit_use(gate, result))
        return false;
    if (copy->host)
        copy->judged = gate->request.plan.judged_paths.items[0];
    take_masks(gate, copy);
    return !copy->host || gate->concerns.count == 0 ||
           check_still_absent(&copy->judged, &result->error);
}
