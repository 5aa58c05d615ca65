/* Carries a sandbox's policy and bounds from its monitor to a client of the same build, as one flat
 * list of numbers and texts. Each move_ function both writes and reads, so the two cannot differ.
 */
#include "backends/api/classify.h"
#include "backends/api/planner.h"
#include "cli/gate/started.h"

#include <sys/param.h>

struct cursor {
    struct arena *arena;
    json_t *items;
    size_t next;
    bool reading, broken;
};

/* JSON holds only UTF-8, and a path or a rule may hold any byte. */
static json_t *escaped(const char *text)
{
    auto_arena arena = {0};
    struct builder out = {.arena = &arena};
    if (!text || (!strchr(text, '%') && text_is_utf8(text)))
        return json_from_text(text);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        builder_format(&out, *at == '%' || *at > '~' ? "%%%02x" : "%c", *at);
    return json_from_text(out.data);
}

static void move_optional_text(struct cursor *cursor, const char **text)
{
    if (!cursor->reading) {
        json_array_append_new(cursor->items, escaped(*text));
        return;
    }
    const json_t *item = json_array_get(cursor->items, cursor->next++);
    cursor->broken |= !json_is_string(item) && !json_is_null(item);
    *text = json_is_string(item) ? text_unescape_percent(cursor->arena, json_string_value(item),
                                                         json_string_length(item), &(size_t){0})
                                 : NULL;
}

static void move_text(struct cursor *cursor, const char **text)
{
    move_optional_text(cursor, text);
    cursor->broken |= !*text;
    *text = *text ? *text : "";
}

static uint64_t move_number(struct cursor *cursor, uint64_t number, uint64_t highest)
{
    if (!cursor->reading) {
        json_array_append_new(cursor->items, json_integer((json_int_t)number));
        return number;
    }
    const json_t *item = json_array_get(cursor->items, cursor->next++);
    number = (uint64_t)json_integer_value(item);
    cursor->broken |= !json_is_integer(item) || number > highest;
    return cursor->broken ? 0 : number;
}

#define MOVE_NUMBER(cursor, field, highest)                                                        \
    ((field) = (__typeof__(field))move_number(cursor, (uint64_t)(field), highest))

/* Moves a vector's length, and points `item` at each element. A vector that is read grows one
 * element at a time, so a false length takes no memory. */
#define MOVE_EACH(cursor, item, vector)                                                            \
    for (size_t length_ = move_number(cursor, (vector)->count, SIZE_MAX), at_ = 0;                 \
         at_ < length_ && !(cursor)->broken; at_++)                                                \
        for (__typeof__((vector)->items) item = ({                                                 \
                 if ((cursor)->reading)                                                            \
                     vector_push((cursor)->arena, vector, {0});                                    \
                 (vector)->items + at_;                                                            \
             });                                                                                   \
             item; item = NULL)

static void move_texts(struct cursor *cursor, struct strings *texts)
{
    MOVE_EACH (cursor, text, texts)
        move_text(cursor, text);
}

static void move_value(struct cursor *cursor, enum key_id key, struct value *value)
{
    const char *text = value->text;
    move_text(cursor, &text);
    if (cursor->reading && !cursor->broken)
        cursor->broken = !value_parse(cursor->arena, key, text, value, &(struct error){0});
    move_text(cursor, &value->origin);
}

static void move_policy(struct cursor *cursor, struct resolved_policy *resolved)
{
    struct settings *settings = &resolved->settings;
    move_optional_text(cursor, &resolved->name);
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        MOVE_EACH (cursor, value, &settings->of[key])
            move_value(cursor, key, value);
        cursor->broken |= !keys[key].list && keys[key].fallback && settings->of[key].count != 1;
    }
    MOVE_EACH (cursor, host_access, &resolved->accesses) {
        move_text(cursor, &host_access->path);
        MOVE_NUMBER(cursor, host_access->access, ACCESS_CONNECT);
        MOVE_NUMBER(cursor, host_access->key, KEY_COUNT);
    }
    MOVE_EACH (cursor, mask, &resolved->plan.masks) {
        move_text(cursor, &mask->path);
        MOVE_NUMBER(cursor, mask->kind, MASK_KINDS - 1);
    }
    if (!cursor->reading || cursor->broken)
        return;
    settings->arena = resolved->plan.arena = cursor->arena;
    cursor->broken = !settings_resolve(settings, &resolved->policy, &(struct error){0});
}

static void move_token(struct cursor *cursor, struct token *token)
{
    move_text(cursor, &token->id);
    move_text(cursor, &token->key);
    MOVE_NUMBER(cursor, token->expires, INT64_MAX);
    MOVE_NUMBER(cursor, token->level, 3);
    MOVE_NUMBER(cursor, token->once, true);
    MOVE_NUMBER(cursor, token->approved, true);
    move_optional_text(cursor, &token->tool);
    move_texts(cursor, &token->command);
    cursor->broken |= !token->tool && token->command.count == 0;
}

static void move_started(struct cursor *cursor, struct started *started)
{
    struct gate *gate = &started->gate;
    struct resolved_policy *sandbox = &started->sandbox;
    MOVE_NUMBER(cursor, started->level, 3);
    MOVE_NUMBER(cursor, gate->rules.approve_from, NEVER_ASK);
    MOVE_NUMBER(cursor, gate->rules.max_level, 3);
    MOVE_NUMBER(cursor, gate->rules.approval_ms, keys[KEY_APPROVAL_TIMEOUT].most);
    MOVE_NUMBER(cursor, gate->rules.audit, AUDIT_REQUIRED);
    move_optional_text(cursor, &gate->rules.approver);
    MOVE_EACH (cursor, ceiling, &gate->ceilings)
        move_policy(cursor, ceiling);
    if (MOVE_NUMBER(cursor, gate->has_token, true)) {
        MOVE_NUMBER(cursor, gate->token_is_withheld, true);
        move_token(cursor, &gate->token);
        move_policy(cursor, &gate->granted);
    }
    move_policy(cursor, sandbox);
    move_optional_text(cursor, &sandbox->plan.workspace);
    move_text(cursor, &sandbox->plan.cwd);
    MOVE_NUMBER(cursor, sandbox->plan.aliased, sandbox->plan.workspace != NULL);
    move_texts(cursor, &started->writable);
    /* The bounds have added to these two. */
    if (cursor->reading)
        sandbox->policy.secret_sources = (struct strings){0};
    move_texts(cursor, &sandbox->policy.secret_sources);
    MOVE_EACH (cursor, programs, &sandbox->policy.program_lists)
        move_texts(cursor, programs);
}

/* The sandbox gets the same masks before its next command. */
static bool renew_masks(struct gate *gate, struct error *error)
{
    if (!plan_renew_masks(&gate->request.plan, error))
        return false;
    for_each (ceiling, &gate->ceilings)
        if (!plan_renew_masks(&ceiling->plan, error))
            return false;
    return !gate->has_token || plan_renew_masks(&gate->granted.plan, error);
}

json_t *gate_describe(struct gate *gate, const char *request)
{
    struct error error;
    if (text_equal(request, GATE_PATHS_REQUEST) && !renew_masks(gate, &error))
        return live_failure_answer(&error);
    const struct plan *plan = &gate->request.plan;
    struct cursor cursor = {gate->arena, json_array()};
    struct started started = {
        .gate = *gate, .sandbox = gate->request, .level = MAX(gate->level, plan->level)};
    struct resolved_policy listed = gate->request;
    listed.accesses = (__typeof__(listed.accesses)){0};
    /* This adds the masks of the copies. It can fail only for a copy, and then the paths have been
     * listed at the start. */
    started.sandbox.plan = plan_duplicate(plan);
    resolved_policy_list_accesses(&listed, &started.sandbox.plan, &(struct error){0});
    if (!gate->lists_paths)
        started.sandbox.accesses = listed.accesses;
    for_each (mount, &plan->mounts)
        if (mount->kind == MOUNT_RW)
            vector_push(gate->arena, &started.writable, mount->source);
    move_started(&cursor, &started);
    return json_pack("{so}", GATE_REQUEST, cursor.items);
}

bool started_read(struct started *started, struct arena *arena, const json_t *description,
                  struct error *error)
{
    struct cursor cursor = {arena, json_object_get(description, GATE_REQUEST), .reading = true};
    *started = (struct started){.gate = {.arena = arena, .knows_bounds = true}};
    move_started(&cursor, started);
    for_each (ceiling, &started->gate.ceilings)
        cursor.broken |= !ceiling->name;
    cursor.broken |= started->gate.has_token && !started->gate.granted.name;
    return (!cursor.broken && cursor.next == json_array_size(cursor.items)) ||
           fail(error, "the sandbox's monitor has sent a malformed description");
}
