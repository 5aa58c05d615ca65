/* A token's grants, as a profile that means the same from any directory. */
#include "backends/api/host_files.h"
#include "backends/base/path.h"
#include "cli/config/inifile.h"
#include "cli/gate/token.h"

/* Where `named` led when the request was judged, or NULL if it led nowhere. */
static const char *judged_path(const struct resolved_policy *request, const char *named)
{
    for_each (mount, &request->plan.mounts)
        if (mount->named && text_equal(mount->named, named))
            return mount->source;
    for_each (path, &request->plan.judged_paths)
        if (text_equal(path->named, named))
            return path->real;
    return NULL;
}

static const char *real_path(const struct resolved_policy *request, const char *named)
{
    const char *judged = judged_path(request, named);
    if (judged)
        return judged;
    const char *real = plan_resolve_destination(&request->plan, named, &(struct error){0});
    return real ? real : named;
}

/* Of a file that bx itself reads, which a link in the project may lead to. */
static const char *real_file(const struct resolved_policy *request, const char *named)
{
    for_each (file, &request->files)
        if (text_equal(file->named, named))
            return file->real;
    const char *path = path_expand_home(request->settings.arena, named);
    const char *real = path ? plan_resolve_named(&request->plan, path, &(struct error){0}) : NULL;
    return real ? real : real_path(request, named);
}

static const char *absolute_text(const struct resolved_policy *request, enum key_id key,
                                 struct value *value)
{
    struct arena *arena = request->settings.arena;
    const struct plan *plan = &request->plan;
    if (key == KEY_WORKSPACE || key == KEY_CHDIR)
        return key == KEY_CHDIR ? plan->cwd : plan->workspace ? plan->workspace : "none";
    if (keys[key].type == TYPE_MOUNT) {
        const char *real = real_path(request, value->first);
        const char *expanded = path_expand_home(arena, value->first);
        const char *named = expanded && plan->host_cwd
                                ? path_clean(arena, path_join(arena, plan->host_cwd, expanded))
                                : real;
        /* Through a link, it appears under the name that it was given by. */
        const char *target = value->second ? value->second : text_equal(named, real) ? NULL : named;
        return text_format(arena, "%s%s%s", real, target ? ":" : "", target ? target : "");
    }
    if (keys[key].type == TYPE_COPY_OUT)
        return text_format(arena, "%s:%s", value->first, real_path(request, value->second));
    const char *path = value_host_path(&keys[key], value);
    if (path && keys[key].type == TYPE_SECRET_SOURCE)
        value->second = text_format(arena, "file:%s", real_file(request, path));
    if (path && keys[key].type == TYPE_HOST_PATH)
        return real_file(request, path);
    return path && keys[key].type == TYPE_COPY_IN ? real_path(request, path) : value->text;
}

const char *token_grants(const struct resolved_policy *request)
{
    struct arena *arena = request->settings.arena;
    struct settings absolute = {.arena = arena};
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        absolute.of[key].cleared_by = "";
        for_each (value, &request->settings.of[key]) {
            /* A token that says nothing of live sandboxes stays readable for 0.1.0. */
            if (keys[key].only_live && value_is_default(value))
                continue;
            struct value copy = *value;
            copy.text = absolute_text(request, key, &copy);
            copy.origin = "";
            vector_push(arena, &absolute.of[key], copy);
        }
    }
    return settings_show_grants(&absolute);
}

bool token_settings(const struct token *token, struct settings *settings, struct arena *arena,
                    struct error *error)
{
    struct ini_entries entries;
    if (!settings_init(settings, arena, error) ||
        !inifile_parse(arena, "the token", token->grants, strlen(token->grants), &entries, error))
        return false;
    for_each (entry, &entries)
        if (!settings_assign(settings, entry->name, entry->raw, true, "the token", error))
            return fail_within(error, "the token");
    return true;
}

bool token_paths_hold(const struct settings *settings, struct error *error)
{
    struct arena *arena = settings->arena;
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        for_each (value, &settings->of[key]) {
            const char *path = value_host_path(&keys[key], value);
            if (!path)
                continue;
            if (*path == '/' && !path_exists(path))
                path = path_parent(arena, path);
            const char *real = *path == '/' ? path_real(arena, path) : NULL;
            if (real && !text_equal(real, path))
                return fail(error, "the token is for %s, which now leads to %s", path, real);
        }
    }
    return true;
}
