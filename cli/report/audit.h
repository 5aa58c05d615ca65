/* The audit log: $XDG_STATE_HOME/bx/audit.jsonl, one JSON object on each line. Each ends with
 *
 *     ,"seq":N,"prev":"HASH","hash":"HASH"}
 *
 * where `hash` is the SHA-256 of all of the line before ,"hash", and `prev` is the
 * `hash` of the previous line.
 */
#pragma once

#include "backends/base/text.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

enum { AUDIT_VERSION = 1, HASH_DIGITS = 64 };

/* The three fields that chain a record to the one before. */
struct audit_link {
    uint64_t seq;
    char prev[HASH_DIGITS + 1], hash[HASH_DIGITS + 1];
};

/* audit.c */
/* Opens the log and locks it against other writers. Returns its descriptor, or -1. */
int audit_lock(struct arena *arena, int *store, struct error *error);
/* Appends `record` with the version, the time and the link. Takes over the reference. */
bool audit_write(int log, const char *event, json_t *record, bool durable, struct error *error);
/* Whether the run `id` has no end on record. It reads back only as far as the run's start. */
bool audit_awaits_end(int log, const char *id);
/* Parses the link at the end of a line. `length` does not count the newline. */
bool audit_read_link(const char *line, size_t length, struct audit_link *link);
bool audit_hash_matches(const char *line, size_t length, const struct audit_link *link);

/* history.c */
struct audit_reader {
    FILE *stream; /* NULL if there is no log */
    char *line;
    size_t capacity, length;
    uint64_t number;
    bool torn; /* the last line has no newline */
};
bool audit_open(struct audit_reader *reader, struct arena *arena, struct error *error);
bool audit_next(struct audit_reader *reader);
void audit_close(struct audit_reader *reader);
/* A record's time in microseconds, or 0. */
int64_t audit_time_of(const json_t *record);

struct audit_summary {
    uint64_t records;
    char head[HASH_DIGITS + 1];
    bool torn;
};
/* Checks the chain. `known` is a hash that must be in it, or NULL. */
bool audit_verify(struct audit_reader *reader, const char *known, struct audit_summary *summary,
                  struct error *error);
/* Removes the records at the start of the log that are older than `before_us`. */
bool audit_prune(struct arena *arena, int64_t before_us, uint64_t *removed, struct error *error);
