/* From settings to the policy that the backends read. */
#include "cli/config/network.h"
#include "cli/config/settings.h"

#include <stdlib.h>

static const struct value *value_of(const struct settings *settings, enum key_id id)
{
    return &settings->of[id].items[0];
}

static struct strings texts_of(const struct settings *settings, enum key_id id)
{
    struct strings texts = {0};
    for_each (value, &settings->of[id])
        vector_push(settings->arena, &texts, value->text);
    return texts;
}

static const char *text_or_none(const struct settings *settings, enum key_id id)
{
    const char *text = value_of(settings, id)->text;
    return text_equal(text, "none") ? NULL : text;
}

static bool from_flag(const struct value *value)
{
    return *value->origin == '-';
}

const char *settings_start_directory(const struct settings *settings)
{
    const struct value *chdir = value_of(settings, KEY_CHDIR);
    bool follow = text_equal(chdir->origin, ORIGIN_DEFAULT) &&
                  text_equal(value_of(settings, KEY_WORKSPACE)->text, "git");
    return follow ? "auto" : chdir->text;
}

static void resolve_workspace(const struct settings *settings, struct policy *policy)
{
    const struct value *workspace = value_of(settings, KEY_WORKSPACE);
    policy->workspace = WORKSPACE_NAMED;
    policy->workspace_path = workspace->text;
    if (text_equal(workspace->text, "auto"))
        policy->workspace = WORKSPACE_CURRENT;
    else if (text_equal(workspace->text, "none"))
        policy->workspace = WORKSPACE_NONE;
    else if (text_equal(workspace->text, "git"))
        policy->workspace =
            from_flag(workspace) ? WORKSPACE_REPOSITORY : WORKSPACE_REPOSITORY_OR_CURRENT;
    const char *start = settings_start_directory(settings);
    policy->chdir = text_equal(start, "auto") ? NULL : start;
}

static int by_order(const void *a, const void *b)
{
    unsigned first = ((const struct ordered_grant *)a)->value->order;
    unsigned second = ((const struct ordered_grant *)b)->value->order;
    return (first > second) - (first < second);
}

struct ordered_grants settings_grants(const struct settings *settings)
{
    struct ordered_grants grants = {0};
    for (enum key_id id = KEY_RO; id <= KEY_SOCKET; id++)
        for_each (value, &settings->of[id])
            vector_push(settings->arena, &grants, {id, value});
    if (grants.count > 1)
        qsort(grants.items, grants.count, sizeof *grants.items, by_order);
    return grants;
}

static void resolve_grants(const struct settings *settings, struct policy *policy)
{
    static const enum grant_kind kinds[] = {[KEY_RO] = GRANT_RO,
                                            [KEY_RW] = GRANT_RW,
                                            [KEY_TMPFS] = GRANT_TMPFS,
                                            [KEY_CACHE] = GRANT_CACHE,
                                            [KEY_SOCKET] = GRANT_SOCKET};
    struct ordered_grants grants = settings_grants(settings);
    for_each (grant, &grants) {
        const struct value *value = grant->value;
        vector_push(settings->arena, &policy->grants,
                    {kinds[grant->key], value->first, value->second, value->number, value->origin});
    }
}

bool settings_resolve(const struct settings *settings, struct policy *policy, struct error *error)
{
    *policy = (struct policy){
        .untrusted = value_of(settings, KEY_TRUST)->number,
        .backend = value_of(settings, KEY_BACKEND)->text,
        .snapshot = value_of(settings, KEY_SNAPSHOT)->number,
        .session = text_or_none(settings, KEY_SESSION),
        .files = settings->files,
        .image = text_or_none(settings, KEY_IMAGE),
        .uid = (uid_t)value_of(settings, KEY_USER)->number,
        .gid = (gid_t)value_of(settings, KEY_USER)->group,
        .seccomp_strict = value_of(settings, KEY_SECCOMP)->number,
        .seccomp_allow = texts_of(settings, KEY_SECCOMP_ALLOW),
        .seccomp_deny = texts_of(settings, KEY_SECCOMP_DENY),
        .apparmor = text_or_none(settings, KEY_APPARMOR),
        .mode = (enum workspace_mode)value_of(settings, KEY_MODE)->number,
        .hide = texts_of(settings, KEY_HIDE),
        .toolchains = value_of(settings, KEY_TOOLCHAINS)->number,
        .package_caches = value_of(settings, KEY_PACKAGE_CACHES)->number,
        .keep = value_of(settings, KEY_KEEP)->number,
        .copy_in = texts_of(settings, KEY_COPY_IN),
        .env_set = texts_of(settings, KEY_ENV_SET),
        .env_pass = texts_of(settings, KEY_ENV_PASS),
        .network = (enum network_mode)value_of(settings, KEY_NETWORK)->number,
        .ca_file = text_or_none(settings, KEY_CA_FILE),
        .memory_bytes = value_of(settings, KEY_MEMORY)->number,
        .millicores = value_of(settings, KEY_CPU)->number,
        .pids = value_of(settings, KEY_PIDS)->number,
        .disk_bytes = value_of(settings, KEY_SIZE)->number,
        .timeout_ms = value_of(settings, KEY_TIMEOUT)->number,
        .output_bytes = value_of(settings, KEY_OUTPUT)->number,
        .require_hard = value_of(settings, KEY_REQUIRE_HARD)->number,
    };
    resolve_workspace(settings, policy);
    resolve_grants(settings, policy);
    for_each (value, &settings->of[KEY_COPY_OUT])
        vector_push(settings->arena, &policy->copy_out, {value->first, value->second});
    /* The host's toolchains are built for the host's libraries. */
    policy->toolchains &= !policy->image;
    int sized = 0;
    for_each (value, &settings->of[KEY_TMPFS])
        if (value->number != NO_LIMIT && ++sized > MOST_SIZED_TMPFS)
            return fail(error, "%s: at most %d tmpfs can have a size of their own", value->origin,
                        MOST_SIZED_TMPFS);
    if (policy->untrusted && text_equal(policy->backend, "container")) {
        error_set(error, "untrusted code (%s) never runs on the container backend (%s)",
                  value_of(settings, KEY_TRUST)->origin, value_of(settings, KEY_BACKEND)->origin);
        return fail_advising(error,
                             "leave the backend at auto, or pass --trusted; see bx-security(7)");
    }
    return network_resolve(settings, policy, error);
}
