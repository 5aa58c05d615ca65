/* What users and agents write: profiles, quantities, tool rules, tokens and the log's lines. */
#include "backends/base/json.h"
#include "backends/base/units.h"
#include "cli/config/inifile.h"
#include "cli/config/quoting.h"
#include "cli/gate/token.h"
#include "cli/gate/tools.h"
#include "cli/report/audit.h"
#include "cli/report/otlp.h"
#include "test/fuzz/fuzz.h"

#include <sodium.h>

static bool read_profile(struct settings *settings, struct arena *arena, const char *bytes,
                         size_t size)
{
    struct error error;
    struct ini_entries entries;
    bool good = settings_init(settings, arena, &error) &&
                inifile_parse(arena, "input", bytes, size, &entries, &error);
    for (size_t i = 0; good && i < entries.count; i++)
        good = settings_assign(settings, entries.items[i].name, entries.items[i].raw, true, "",
                               &error);
    return good && settings_resolve(settings, &(struct policy){0}, &error);
}

/* A profile that bx prints must read back as the same values. Tokens rely on that. */
void fuzz_profile(struct arena *arena, const char *bytes, size_t size)
{
    struct settings first;
    struct settings second;
    if (!read_profile(&first, arena, bytes, size))
        return;
    const char *shown = settings_show(&first);
    REQUIRE(read_profile(&second, arena, shown, strlen(shown)));
    for (enum key_id key = KEY_TRUST; key < KEY_COUNT; key++) {
        REQUIRE(first.of[key].count == second.of[key].count);
        for (size_t i = 0; key != KEY_CHDIR && i < first.of[key].count; i++)
            REQUIRE(text_equal(first.of[key].items[i].text, second.of[key].items[i].text));
    }
}

void fuzz_units(struct arena *arena, const char *bytes, size_t size)
{
    const struct {
        bool (*parse)(const char *, uint64_t *);
        const char *(*spell)(struct arena *, uint64_t);
    } kinds[] = {{units_parse_size, units_size},
                 {units_parse_duration, units_duration},
                 {units_parse_cores, units_cores},
                 {units_parse_count, units_count}};
    for_each_in (kind, kinds) {
        uint64_t value;
        uint64_t again;
        REQUIRE(size == 0 || !kind->parse(bytes, &value) ||
                (kind->parse(kind->spell(arena, value), &again) && again == value));
    }
}

/* The input is two rules and a command's words, one on each line. If the first rule covers the
 * second, it allows every command that the second does. A deny rule wins over the same allow
 * rule. */
void fuzz_tools(struct arena *arena, const char *bytes, size_t size)
{
    struct strings lines = text_split(arena, text_copy(arena, bytes, size), "\n");
    struct settings wide = {.arena = arena};
    struct settings narrow = {.arena = arena};
    struct error error;
    if (lines.count < 3 || !settings_add(&wide, KEY_TOOLS_ALLOW, lines.items[0], "", &error) ||
        !settings_add(&narrow, KEY_TOOLS_ALLOW, lines.items[1], "", &error))
        return;
    bool allowed = tools_judge(&wide, lines.items + 2).verdict == TOOL_ALLOWED;
    REQUIRE(allowed || !tools_rule_covers(lines.items[0], lines.items[1]) ||
            tools_judge(&narrow, lines.items + 2).verdict == TOOL_DENIED);
    REQUIRE(settings_add(&wide, KEY_TOOLS_DENY, lines.items[0], "", &error) &&
            tools_judge(&wide, lines.items + 2).verdict == TOOL_DENIED);
}

static const char *encode(struct arena *arena, const void *bytes, size_t size, int variant)
{
    size_t room = sodium_base64_encoded_len(size, variant);
    return sodium_bin2base64(arena_alloc(arena, room), room, bytes, size, variant);
}

/* Tries the input as a token, which must never pass, and as a claim that a trusted key has
 * signed. */
void fuzz_token(struct arena *arena, const char *bytes, size_t size)
{
    unsigned char key[PUBLIC_KEY_SIZE];
    unsigned char secret[SECRET_KEY_SIZE];
    unsigned char signature[crypto_sign_BYTES];
    struct token token;
    struct error error;
    const char *fault;
    crypto_sign_seed_keypair(key, secret, (const unsigned char[crypto_sign_SEEDBYTES]){0});
    const char *line = text_format(arena, "bx-public-1:%s",
                                   encode(arena, key, sizeof key, sodium_base64_VARIANT_ORIGINAL));
    const struct strings trusted = {.items = &line, .count = 1};
    REQUIRE(strchr(bytes, '/') || !token_read(&token, arena, text_format(arena, "bx1.%s", bytes),
                                              &trusted, &fault, &error));
    const char *body = text_format(
        arena, "bx1.%s", encode(arena, bytes, size, sodium_base64_VARIANT_URLSAFE_NO_PADDING));
    crypto_sign_detached(signature, NULL, (const unsigned char *)body, strlen(body), secret);
    if (!token_read(&token, arena,
                    text_format(arena, "%s.%s", body,
                                encode(arena, signature, sizeof signature,
                                       sodium_base64_VARIANT_URLSAFE_NO_PADDING)),
                    &trusted, &fault, &error))
        return;
    REQUIRE(token.level < 3 || (token.approved && !token.tool));
    token_covers(&token, (const char *[]){"true", NULL}, &error);
    token_settings(&token, &(struct settings){0}, arena, &error);
}

void fuzz_audit(struct arena *arena, const char *bytes, size_t size)
{
    struct audit_reader reader = {
        .stream = size ? fmemopen(text_copy(arena, bytes, size), size, "r") : NULL};
    auto_json record = json_loadb(bytes, size, JSON_DISABLE_EOF_CHECK, NULL);
    audit_verify(&reader, NULL, &(struct audit_summary){0}, &(struct error){0});
    audit_close(&reader);
    json_decref(otlp_request(record, record));
}
