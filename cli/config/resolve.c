/* Turns settings into the policy that the backends read. */
#include "backends/api/backend.h"
#include "cli/config/network.h"
#include "cli/config/settings.h"

#include <stdlib.h>

/* Stores a key's value in the field that its row names. */
static void resolve_field(const struct settings *settings, enum key_id id, struct policy *policy)
{
    const struct value *value = settings_value(settings, id);
    void *field = (char *)policy + keys[id].field.offset;
    switch (value ? keys[id].field.type : FIELD_NONE) {
    case FIELD_BOOL:
        *(bool *)field = value->number;
        break;
    case FIELD_ENUM:
        *(unsigned *)field = (unsigned)value->number;
        break;
    case FIELD_NUMBER:
        *(uint64_t *)field = value->number;
        break;
    case FIELD_TEXT:
        *(const char **)field = text_equal(value->text, "none") ? NULL : value->text;
        break;
    case FIELD_TEXTS:
        *(struct strings *)field = settings_texts(settings, id);
        break;
    case FIELD_GRANT: /* resolve_grants stores these, in their order across keys */
    case FIELD_NONE:
        break;
    }
}

static bool from_flag(const struct value *value)
{
    return *value->origin == '-';
}

const char *settings_start_directory(const struct settings *settings)
{
    const struct value *chdir = settings_value(settings, KEY_CHDIR);
    bool follow =
        value_is_default(chdir) && text_equal(settings_value(settings, KEY_WORKSPACE)->text, "git");
    return follow ? "auto" : chdir->text;
}

static void resolve_workspace(const struct settings *settings, struct policy *policy)
{
    const struct value *workspace = settings_value(settings, KEY_WORKSPACE);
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
    policy->host_path = text_equal(start, "host");
    policy->chdir = policy->host_path || text_equal(start, "auto") ? NULL : start;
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
    for (enum key_id id = 0; id < KEY_COUNT; id++)
        for_each (value, &settings->of[id])
            if (keys[id].field.type == FIELD_GRANT)
                vector_push(settings->arena, &grants, {id, value});
    if (grants.count > 1)
        qsort(grants.items, grants.count, sizeof *grants.items, by_order);
    return grants;
}

static void resolve_grants(const struct settings *settings, struct policy *policy)
{
    struct ordered_grants grants = settings_grants(settings);
    for_each (grant, &grants) {
        const struct value *value = grant->value;
        vector_push(settings->arena, &policy->grants,
                    {keys[grant->key].field.grant, value->first, value->second, value->number,
                     value->origin});
    }
}

bool settings_resolve(const struct settings *settings, struct policy *policy, struct error *error)
{
    const struct value *user = settings_value(settings, KEY_USER);
    *policy = (struct policy){
        .files = settings->files, .uid = (uid_t)user->number, .gid = (gid_t)user->group};
    for (enum key_id id = 0; id < KEY_COUNT; id++)
        resolve_field(settings, id, policy);
    resolve_workspace(settings, policy);
    resolve_grants(settings, policy);
    for_each (value, &settings->of[KEY_COPY_OUT])
        vector_push(settings->arena, &policy->copy_out, {value->first, value->second});
    /* The host's toolchains are built for the host's libraries, so an image does not get them. */
    policy->toolchains &= !policy->image;
    int sized = 0;
    for_each (value, &settings->of[KEY_TMPFS])
        if (value->number != NO_LIMIT && ++sized > MOST_SIZED_TMPFS)
            return fail(error, "%s: at most %d tmpfs can have a size of their own", value->origin,
                        MOST_SIZED_TMPFS);
    const struct backend *named = backend_named(policy->backend);
    if (policy->untrusted && named && !named->contains_untrusted) {
        error_set(error, "untrusted code (%s) never runs on the %s backend (%s)",
                  settings_value(settings, KEY_TRUST)->origin, named->name,
                  settings_value(settings, KEY_BACKEND)->origin);
        return fail_advising(error,
                             "leave the backend at auto, or pass --trusted; see bx-security(7)");
    }
    return network_resolve(settings, policy, error);
}
