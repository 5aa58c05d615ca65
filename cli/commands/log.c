/* bx log, and its verify, export and prune. */
#include "backends/base/clock.h"
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/report/audit.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/report/otlp.h"
#include "cli/report/pager.h"

#define SIX_MONTHS (184 * 24 * 3600 * SECOND)

static const char usage[] =
    "usage: bx log [--json] [FILTER...]             the audit log, the oldest first\n"
    "       bx log verify [--head HASH]             check its chain, and print its head\n"
    "       bx log export --otlp [FILTER...]        runs as OpenTelemetry spans\n"
    "       bx log prune [--before TIME] [--force]  remove what is over six months old\n\n"
    "FILTER is --since TIME, --until TIME, --session NAME, --sandbox NAME or --status STATUS.\n"
    "TIME is so long ago, as in 2h, or local time, as in 2026-01-31 or '2026-01-31 14:00'.\n"
    "See bx-log(1).\n";

struct filter {
    const char *since, *until, *session, *sandbox, *status;
    int64_t since_us, until_us;
};

static bool parse_time(const char *text, int64_t *time_us, struct error *error)
{
    const char *const formats[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                   "%Y-%m-%d %H:%M", "%Y-%m-%d"};
    uint64_t ago;
    struct timespec now;
    if (!text)
        return true;
    for_each_in (format, formats) {
        struct tm parts = {.tm_isdst = -1};
        const char *rest = strptime(text, *format, &parts);
        if (rest && (!*rest || text_equal(rest, "Z"))) {
            *time_us = (*rest ? timegm(&parts) : mktime(&parts)) * SECOND;
            return true;
        }
    }
    clock_gettime(CLOCK_REALTIME, &now);
    if (!units_parse_duration(text, &ago) || ago > (uint64_t)now.tv_sec * 1000)
        return fail(error, "'%.200s' is not a time such as 2h, 30d or 2026-01-31", text);
    *time_us = now.tv_sec * SECOND + now.tv_nsec / 1000 - (int64_t)ago * MILLISECOND;
    return true;
}

static bool read_filter(const struct invocation *invocation, struct filter *filter,
                        const char *name, const char **given, struct error *error)
{
    const struct action_option options[] = {{name, false, given},
                                            {"--since", true, &filter->since},
                                            {"--until", true, &filter->until},
                                            {"--session", true, &filter->session},
                                            {"--sandbox", true, &filter->sandbox},
                                            {"--status", true, &filter->status},
                                            {0}};
    *filter = (struct filter){.until_us = INT64_MAX};
    if (!actions_parse(invocation, &(struct action_syntax){options}, error))
        return false;
    bool known = !filter->status;
    for (enum status status = 0; status <= STATUS_DENIED; status++)
        known = known || text_equal(filter->status, status_name(status));
    return (known || fail(error, "'%.200s' is no status; see bx-run(1)", filter->status)) &&
           parse_time(filter->since, &filter->since_us, error) &&
           parse_time(filter->until, &filter->until_us, error);
}

static bool matches(const struct filter *filter, const json_t *record)
{
    return record && audit_time_of(record) >= filter->since_us &&
           audit_time_of(record) <= filter->until_us &&
           (!filter->session || text_equal(filter->session, json_text_at(record, "session"))) &&
           (!filter->sandbox || text_equal(filter->sandbox, json_text_at(record, "sandbox"))) &&
           (!filter->status || text_equal(filter->status, json_text_at(record, "status")));
}

/* The command, after the name of its live sandbox if it has one. */
static const char *command_of(struct arena *arena, const json_t *record)
{
    struct strings words = json_leading_texts(arena, json_object_get(record, "command"));
    const char *subcommand = json_text_at(record, "subcommand");
    const char *command = words.count   ? text_shell_command(arena, words.items)
                          : *subcommand ? text_format(arena, "(bx %s)", subcommand)
                                        : "";
    const char *sandbox = json_text_at(record, "sandbox");
    return *sandbox ? text_format(arena, "[%s] %s", sandbox, command) : command;
}

static void show_record(FILE *stream, const json_t *record)
{
    auto_arena arena = {0};
    const json_t *approved = json_object_get(record, "approved");
    const json_t *code = json_object_get(record, "exit_code");
    const char *detail =
        approved ? (json_is_true(approved) ? "yes" : "no")
        : code   ? text_format(&arena, "%s %lld", json_text_at(record, "status"),
                               json_integer_value(code))
                 : json_text_at(record, json_object_get(record, "action") ? "action" : "level");
    const char *error = json_text_at(record, "error");
    fprintf(stream, "%s\n",
            text_printable(&arena,
                           text_format(&arena, "%s  %-16s  %-8s  %-11s  %s%s%s",
                                       units_moment(&arena, audit_time_of(record) / SECOND, false),
                                       json_text_at(record, "id"), json_text_at(record, "event"),
                                       detail, command_of(&arena, record), *error ? "  # " : "",
                                       error)));
}

static json_t *parse_record(const struct audit_reader *reader)
{
    auto_arena arena = {0};
    json_t *record = json_loadb(reader->line, reader->length, 0, NULL);
    if (!record)
        message_note(text_format(&arena, "line %ju of the log is damaged; see `bx log verify`",
                                 (uintmax_t)reader->number));
    return record;
}

static int list(const struct invocation *invocation)
{
    struct filter filter;
    struct audit_reader reader;
    struct error error;
    struct pager pager;
    const char *json = NULL;
    if (!read_filter(invocation, &filter, "--json", &json, &error) ||
        !audit_open(&reader, invocation->arena, &error))
        return message_error(&error);
    pager_open(&pager);
    while (!ferror(pager.stream) && audit_next(&reader)) {
        json_t *record = parse_record(&reader);
        if (matches(&filter, record) && json)
            fwrite(reader.line, 1, reader.length + 1, pager.stream);
        else if (matches(&filter, record))
            show_record(pager.stream, record);
        json_decref(record);
    }
    audit_close(&reader);
    return pager_close(&pager, &error) ? 0 : message_error(&error);
}

static void export_span(const struct filter *filter, const json_t *start, const json_t *end)
{
    auto_arena arena = {0};
    if (start && matches(filter, end ? end : start))
        fputs(json_line(&arena, otlp_request(start, end)), stdout);
}

static int export(const struct invocation *invocation)
{
    struct filter filter;
    struct audit_reader reader;
    struct error error;
    const char *otlp = NULL;
    if (!read_filter(invocation, &filter, "--otlp", &otlp, &error) ||
        (!otlp && !fail(&error, "name the format: bx log export --otlp")) ||
        !audit_open(&reader, invocation->arena, &error))
        return message_error(&error);
    json_t *started = json_object();
    while (audit_next(&reader)) {
        json_t *record = parse_record(&reader);
        const char *event = json_text_at(record, "event");
        const char *id = json_text_at(record, "id");
        otlp_join_sandbox(record, json_object_get(started, json_text_at(record, "sandbox_id")));
        if (text_equal(event, "start"))
            json_object_set(started, id, record);
        if (text_in_list(event, "end refusal", ' ')) {
            export_span(&filter, text_equal(event, "end") ? json_object_get(started, id) : record,
                        record);
            json_object_del(started, id);
        }
        json_decref(record);
    }
    for (void *at = json_object_iter(started); at; at = json_object_iter_next(started, at))
        export_span(&filter, json_object_iter_value(at), NULL);
    json_decref(started);
    audit_close(&reader);
    return pager_close(&(struct pager){stdout, false}, &error) ? 0 : message_error(&error);
}

static int verify(const struct invocation *invocation)
{
    struct audit_reader reader;
    struct audit_summary summary;
    struct error error;
    const char *known = NULL;
    const struct action_option options[] = {{"--head", true, &known}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !audit_open(&reader, invocation->arena, &error))
        return message_error(&error);
    bool intact = audit_verify(&reader, known, &summary, &error);
    audit_close(&reader);
    if (!intact)
        return message_error(&error) != 0;
    if (summary.torn)
        message_note(
            "the last line is unfinished, as a kill leaves it; the next record takes its place");
    return message_output(text_format(invocation->arena, "%ju records verified; head %s\n",
                                      (uintmax_t)summary.records,
                                      summary.records ? summary.head : "none"));
}

static int prune(const struct invocation *invocation)
{
    struct error error;
    const char *before = NULL;
    const char *force = NULL;
    const struct action_option options[] = {
        {"--before", true, &before}, {"--force", false, &force}, {0}};
    int64_t oldest_kept = time(NULL) * SECOND - SIX_MONTHS;
    int64_t time_us = oldest_kept;
    uint64_t removed;
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !parse_time(before, &time_us, &error))
        return message_error(&error);
    if (time_us > oldest_kept + SECOND && !force) {
        error_set(&error, "records are kept for six months, and %.40s is less than that ago",
                  before);
        error_advise(&error, "if you mean it, add --force");
        return message_error(&error);
    }
    if (!audit_prune(invocation->arena, time_us, &removed, &error))
        return message_error(&error);
    message_note(text_format(invocation->arena, "pruned %ju record%s", (uintmax_t)removed,
                             removed == 1 ? "" : "s"));
    return 0;
}

int command_log(const struct invocation *invocation)
{
    static const struct action actions[] = {
        {"verify", verify}, {"export", export}, {"prune", prune}, {0}};
    const char *word = invocation->arguments[0];
    return (!word || *word == '-') && !actions_want_help(invocation)
               ? list(invocation)
               : actions_run(invocation, actions, usage);
}
