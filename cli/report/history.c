/* Reads, verifies and prunes the audit log. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/report/audit.h"
#include "cli/report/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

bool audit_open(struct audit_reader *reader, struct arena *arena, struct error *error)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/audit.jsonl");
    *reader = (struct audit_reader){.stream = path ? fopen(path, "re") : NULL};
    return reader->stream || !path || errno == ENOENT || fail_errno(error, "cannot read %s", path);
}

bool audit_next(struct audit_reader *reader)
{
    ssize_t length =
        reader->stream ? getline(&reader->line, &reader->capacity, reader->stream) : -1;
    reader->torn |= length > 0 && reader->line[length - 1] != '\n';
    if (length <= 0 || reader->torn)
        return false;
    reader->length = (size_t)length - 1;
    reader->number++;
    return true;
}

void audit_close(struct audit_reader *reader)
{
    if (reader->stream)
        fclose(reader->stream);
    free(reader->line);
}

int64_t audit_time_of(const json_t *record)
{
    struct tm parts = {0};
    const char *text = json_string_value(json_object_get(record, "time"));
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S.", &parts) : NULL;
    return rest ? timegm(&parts) * SECOND + strtol(rest, NULL, 10) % SECOND : 0;
}

/* Whether this line says that the records up to the one with `hash` were pruned. */
static bool records_prune_of(const struct audit_reader *reader, const char *hash)
{
    auto_json record = strstr(reader->line, "\"event\":\"prune\"")
                           ? json_loadb(reader->line, reader->length, 0, NULL)
                           : NULL;
    const char *last = json_string_value(json_object_get(record, "last_pruned"));
    return last && text_equal(last, hash);
}

static bool comes_later(struct audit_reader *reader, uint64_t seq)
{
    struct audit_link link;
    while (audit_next(reader))
        if (audit_read_link(reader->line, reader->length, &link) && link.seq == seq)
            return true;
    return false;
}

static bool refuse_order(struct audit_reader *reader, const struct audit_link *link,
                         uint64_t expected, struct error *error)
{
    uint64_t line = reader->number;
    if (link->seq == expected)
        return fail(error,
                    "record %" PRIu64 ", before line %" PRIu64
                    ", has been edited: the next does not follow from it",
                    expected - 1, line);
    if (link->seq < expected)
        return fail(error,
                    "record %" PRIu64 " has been reordered or repeated: it is at line %" PRIu64,
                    link->seq, line);
    return fail(error, "record %" PRIu64 " has been %s: line %" PRIu64 " is record %" PRIu64,
                expected, comes_later(reader, expected) ? "reordered" : "removed", line, link->seq);
}

bool audit_verify(struct audit_reader *reader, const char *known, struct audit_summary *summary,
                  struct error *error)
{
    struct audit_link first = {.seq = 1};
    struct audit_link last = {0};
    bool start_explained = true;
    bool has_known = !known;
    for (struct audit_link link; audit_next(reader); last = link) {
        if (!audit_read_link(reader->line, reader->length, &link) ||
            !audit_hash_matches(reader->line, reader->length, &link))
            return fail(error, "record %" PRIu64 ", at line %" PRIu64 ", has been edited",
                        reader->number > 1 ? last.seq + 1 : 1, reader->number);
        if (reader->number == 1)
            start_explained = (first = link).seq == 1;
        else if (link.seq != last.seq + 1 || !text_equal(link.prev, last.hash))
            return refuse_order(reader, &link,
                                !start_explained && link.seq < first.seq ? first.seq : last.seq + 1,
                                error);
        start_explained = start_explained || records_prune_of(reader, first.prev);
        has_known = has_known || text_equal(link.hash, known) || text_equal(link.prev, known);
    }
    *summary = (struct audit_summary){reader->number, "", reader->torn};
    memcpy(summary->head, last.hash, sizeof summary->head);
    if (reader->stream && ferror(reader->stream))
        return fail_errno(error, "cannot read the log");
    if (!start_explained)
        return fail(error,
                    "record %" PRIu64 " has been removed, with any before it, and not by a prune",
                    first.seq - 1);
    return has_known ||
           fail(error, "no record has the hash %.64s: the log's end has been removed or rewritten",
                known);
}

static bool copy_rest(struct audit_reader *reader, int64_t before_us, int draft,
                      struct audit_link *last, uint64_t *removed)
{
    for (bool keeping = false; audit_next(reader);) {
        auto_json record =
            keeping ? NULL : json_loadb(reader->line, reader->length, JSON_ALLOW_NUL, NULL);
        keeping = keeping || audit_time_of(record) >= before_us;
        if (!keeping)
            *removed += audit_read_link(reader->line, reader->length, last);
        else if (!fd_write_all(draft, reader->line, reader->length + 1))
            return false;
    }
    return !ferror(reader->stream);
}

/* The prune's own record is appended first and is never pruned, so the chain continues from the old
 * end. */
static bool prune_locked(struct arena *arena, int store, int log, int64_t before_us,
                         uint64_t *removed, struct error *error)
{
    struct audit_reader reader;
    struct audit_link last = {0};
    auto_fd null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    auto_fd draft = store_draft(store);
    if (!audit_open(&reader, arena, error))
        return false;
    bool counted = reader.stream && copy_rest(&reader, before_us, null, &last, removed);
    audit_close(&reader);
    if (counted && *removed == 0)
        return true;
    if (!counted ||
        !audit_write(
            log, "prune",
            json_pack("{sI ss}", "removed", (json_int_t)*removed, "last_pruned", last.hash), true,
            error) ||
        !audit_open(&reader, arena, error))
        return counted ? false : fail_errno(error, "cannot read the log");
    for (uint64_t skipped = 0; skipped < *removed && audit_next(&reader);)
        skipped += audit_read_link(reader.line, reader.length, &last);
    bool replaced = draft >= 0 && copy_rest(&reader, INT64_MIN, draft, &last, &(uint64_t){0}) &&
                    store_commit(store, draft, "audit.jsonl") && fchmod(draft, 0600) == 0;
    audit_close(&reader);
    return replaced || fail_errno(error, "cannot rewrite the log");
}

bool audit_prune(struct arena *arena, int64_t before_us, uint64_t *removed, struct error *error)
{
    struct audit_reader reader;
    struct audit_summary summary;
    auto_fd store = -1;
    auto_fd log = audit_lock(arena, &store, error);
    *removed = 0;
    if (log < 0 || !audit_open(&reader, arena, error))
        return false;
    /* Pruning must not erase the evidence that a log has been tampered with. */
    bool intact = audit_verify(&reader, NULL, &summary, error);
    audit_close(&reader);
    if (!intact)
        return fail_advising(
            error, "nothing was pruned; keep that log elsewhere, and let a new one begin");
    return prune_locked(arena, store, log, before_us, removed, error);
}
