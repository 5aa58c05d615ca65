/* What a client of a live sandbox reads: its record, its monitor's description, and a result. */
#include "backends/api/planner.h"
#include "backends/base/fd.h"
#include "backends/runtime/live/outcome.h"
#include "cli/gate/records.h"
#include "cli/gate/started.h"
#include "test/fuzz/fuzz.h"

static bool read_outcome(struct packed packed, struct result *result, struct arena *arena)
{
    auto_fd file = packed.file;
    *result = (struct result){0};
    return outcome_read(packed, result, arena);
}

/* A result that has been read can be reported, and travels unchanged. */
void fuzz_outcome(struct arena *arena, const char *bytes, size_t size)
{
    struct result first;
    struct result second;
    if (!read_outcome(pack_from_bytes(bytes, size), &first, arena))
        return;
    REQUIRE(read_outcome(outcome_write(&first, arena), &second, arena));
    auto_json before = json_result("id", NULL, &first);
    auto_json after = json_result("id", NULL, &second);
    REQUIRE(json_equal(before, after));
}

/* Only a record that says so is taken for that of a sandbox without rules. */
void fuzz_record(struct arena *arena, const char *bytes, size_t size)
{
    auto_json record = json_loadb(bytes, size, 0, NULL);
    struct live_entry entry = {arena, "box", -1, -1, LIVE_DEAD, record};
    struct gate gate = {.arena = arena, .id = "id", .sandbox_id = json_text_at(record, "id")};
    const struct exported_gate exported = gate_import(&gate, json_object_get(record, "gate"));
    REQUIRE(exported.has_rules || memmem(bytes, size, "false", strlen("false")));
    REQUIRE(gate.level >= 0 && gate.level <= 3 && gate.rules.audit <= AUDIT_REQUIRED);
    REQUIRE(gate.request.policy.timeout_ms <= keys[KEY_TIMEOUT].most &&
            gate.request.policy.output_bytes <= keys[KEY_OUTPUT].most);
    auto_json logged = json_of_request(&gate);
    REQUIRE(json_object_get(logged, "id") && live_request(&entry, "", &(struct error){0}) < 0);
}

/* The description of a sandbox with a token and a ceiling, each of which has `rule`. */
static json_t *description_with(struct arena *arena, const char *rule)
{
    struct resolved_policy bound = {.name = "a bound", .plan = {.arena = arena, .cwd = "/work"}};
    struct error error;
    REQUIRE(settings_init(&bound.settings, arena, &error));
    if (!settings_add(&bound.settings, KEY_TOOLS_DENY, rule, rule, &error))
        return NULL;
    vector_push(arena, &bound.accesses, {rule, ACCESS_WRITE, KEY_RW});
    plan_add_mask(&bound.plan, MASK_HIDE, rule, NULL);
    struct gate gate = {.arena = arena,
                        .request = bound,
                        .granted = bound,
                        .lists_paths = true,
                        .has_token = true,
                        .token = {"id", "key", .expires = INT64_MAX, .tool = "true"}};
    vector_push(arena, &gate.ceilings, bound);
    return gate_describe(&gate, GATE_REQUEST);
}

/* The first line is a rule and a path, which must arrive as they are. Each further line is "INDEX
 * JSON", and replaces an item of the description, which is then judged by if it can be read. */
void fuzz_description(struct arena *arena, const char *bytes, size_t size)
{
    struct strings lines = text_split(arena, text_copy(arena, bytes, size), "\n");
    auto_json description = lines.count > 0 ? description_with(arena, lines.items[0]) : NULL;
    json_t *items = json_object_get(description, GATE_REQUEST);
    struct started started;
    struct result result = {0};
    if (!description)
        return;
    REQUIRE(started_read(&started, arena, description, &result.error));
    REQUIRE(text_equal(started.sandbox.accesses.items[0].path, lines.items[0]) &&
            text_equal(started.gate.granted.plan.masks.items[0].path, lines.items[0]) &&
            started.gate.ceilings.items[0].settings.of[KEY_TOOLS_DENY].count == 1);
    for (size_t i = 1; i < lines.count; i++) {
        char *rest;
        const size_t index = strtoul(lines.items[i], &rest, 10) % json_array_size(items);
        json_array_set_new(items, index, json_loads(rest, JSON_DECODE_ANY, NULL));
    }
    struct gate gate = {.arena = arena,
                        .argv = (const char *[]){"true", NULL},
                        .started = &started,
                        .request.settings.arena = arena};
    if (started_read(&started, arena, description, &result.error))
        REQUIRE(gate_judge_use(&gate, -1, &result) || result.status == STATUS_DENIED);
}
