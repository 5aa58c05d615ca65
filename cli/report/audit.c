/* Appends to the audit log. Only its end is read, so the cost does not grow with its size. */
#include "cli/report/audit.h"

#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "backends/base/units.h"
#include "cli/report/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define LOG "audit.jsonl"
#define SEQ ",\"seq\":"
#define PREV ",\"prev\":\""
#define HASH "\",\"hash\":\""
#define END "\"}"
/* A stopped process that holds the lock must not block every run. */
#define LOCK_TIMEOUT (10 * SECOND)

enum { UNHASHED_TAIL = sizeof HASH - 2 + HASH_DIGITS + sizeof END - 1, LONGEST_LINK = 256 };
enum { LONGEST_HEAD = 128 };

static void hash_of(const char *bytes, size_t length, char *digits)
{
    unsigned char sum[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(sum, (const unsigned char *)bytes, length);
    sodium_bin2hex(digits, HASH_DIGITS + 1, sum, sizeof sum);
}

bool audit_read_link(const char *line, size_t length, struct audit_link *link)
{
    char tail[LONGEST_LINK + 1] = "";
    size_t kept = MIN(length, LONGEST_LINK);
    const char *last = NULL;
    memcpy(tail, line + length - kept, kept);
    for (const char *at = tail; (at = strstr(at, SEQ)); at++)
        last = at;
    char *rest = NULL;
    link->seq = last ? strtoull(last + strlen(SEQ), &rest, 10) : 0;
    const char *prev = last ? text_after(rest, PREV) : NULL;
    const char *hash = prev && strspn(prev, "0123456789abcdef") == HASH_DIGITS
                           ? text_after(prev + HASH_DIGITS, HASH)
                           : NULL;
    if (!hash || strspn(hash, "0123456789abcdef") != HASH_DIGITS ||
        !text_equal(hash + HASH_DIGITS, END))
        return false;
    snprintf(link->prev, sizeof link->prev, "%.64s", prev);
    snprintf(link->hash, sizeof link->hash, "%.64s", hash);
    return true;
}

bool audit_hash_matches(const char *line, size_t length, const struct audit_link *link)
{
    char digits[HASH_DIGITS + 1];
    hash_of(line, length - UNHASHED_TAIL, digits);
    return text_equal(digits, link->hash);
}

int audit_lock(struct arena *arena, int *store, struct error *error)
{
    if ((*store = store_require(arena, USER_STATE, "", "the audit log", error)) < 0)
        return -1;
    for (int64_t deadline = clock_now() + LOCK_TIMEOUT; clock_now() < deadline; usleep(1000)) {
        struct stat info;
        auto_fd log = openat(
            *store, LOG, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
        if (log < 0)
            break;
        /* `bx log prune` replaces the file, so the one that was locked may have been unlinked. */
        if (flock(log, LOCK_EX | LOCK_NB) == 0 && fstat(log, &info) == 0 && info.st_nlink > 0)
            return !(info.st_mode & 077) || fchmod(log, 0600) == 0 ? fd_take(&log) : -1;
        errno = EBUSY;
    }
    error_set_errno(error, "cannot open the audit log");
    return -1;
}

/* Where the line that holds the byte before `end` starts; -1 if the log cannot be read. */
static off_t start_of_line(int log, off_t end)
{
    char chunk[512];
    for (off_t size; end > 0; end -= size) {
        size = MIN(end, (off_t)sizeof chunk);
        if (pread(log, chunk, (size_t)size, end - size) != size)
            return -1;
        const char *newline = memrchr(chunk, '\n', (size_t)size);
        if (newline)
            return end - size + (newline + 1 - chunk);
    }
    return 0;
}

/* Finds the last intact link. A damaged line is skipped, and stays for `bx log verify` to report.
 */
static struct audit_link last_link(int log, off_t end)
{
    struct audit_link link = {0};
    char tail[LONGEST_LINK];
    for (; end > 0; end = start_of_line(log, end - 1)) {
        off_t size = MIN(end - 1, LONGEST_LINK);
        if (pread(log, tail, (size_t)size, end - 1 - size) == size &&
            audit_read_link(tail, (size_t)size, &link))
            return link;
    }
    link.seq = 0;
    memset(link.hash, '0', HASH_DIGITS);
    return link;
}

bool audit_write(int log, const char *event, json_t *record, bool durable, struct error *error)
{
    auto_arena arena = {0};
    struct timespec now;
    char digits[HASH_DIGITS + 1];
    off_t size = lseek(log, 0, SEEK_END);
    off_t whole = start_of_line(log, size);
    clock_gettime(CLOCK_REALTIME, &now);
    json_t *stamped =
        json_pack("{si ss ss}", "v", AUDIT_VERSION, "event", event, "time",
                  text_format(&arena, "%.19s.%06ldZ", units_moment(&arena, now.tv_sec, true),
                              now.tv_nsec / 1000));
    json_object_update_new(stamped, record);
    /* A writer that was killed may have left part of a line. That is removed, and the record says
     * so. */
    if (whole < size)
        json_object_set_new(stamped, "torn_bytes", json_integer(size - whole));
    const char *body = json_line(&arena, stamped);
    struct audit_link last = last_link(log, whole);
    const char *start = text_format(&arena, "%.*s" SEQ "%" PRIu64 PREV "%s\"",
                                    (int)strlen(body) - 2, body, last.seq + 1, last.hash);
    hash_of(start, strlen(start), digits);
    const char *line = text_format(&arena, "%s%s%s" END "\n", start, &HASH[1], digits);
    /* A write past RLIMIT_FSIZE would kill bx with SIGXFSZ instead of failing. */
    struct rlimit largest;
    if (getrlimit(RLIMIT_FSIZE, &largest) == 0 && (rlim_t)size + strlen(line) > largest.rlim_cur)
        return fail(error, "the audit log is larger than `ulimit -f` allows");
    return (whole >= 0 && (whole == size || ftruncate(log, whole) == 0) &&
            fd_write_all(log, line, strlen(line)) && (!durable || fdatasync(log) == 0)) ||
           fail_errno(error, "cannot write the audit log");
}

/* A record begins with its version, its event, its time and its id. */
static bool is_record_of(const char *line, size_t length, const char *event, const char *id)
{
    const size_t head = MIN(length, LONGEST_HEAD);
    return memmem(line, head, event, strlen(event)) && memmem(line, head, id, strlen(id));
}

bool audit_awaits_end(int log, const char *id)
{
    auto_arena arena = {0};
    const char *field = text_format(&arena, "Z\",\"id\":\"%s\"", id);
    /* An unfinished last line is no record. */
    const off_t size = start_of_line(log, lseek(log, 0, SEEK_END));
    char *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, log, 0) : MAP_FAILED;
    bool started = false;
    bool ended = false;
    if (bytes == MAP_FAILED)
        return true;
    for (size_t end = (size_t)size, start; end > 0 && !started && !ended; end = start) {
        const char *newline = memrchr(bytes, '\n', end - 1);
        start = newline ? (size_t)(newline + 1 - bytes) : 0;
        started = is_record_of(bytes + start, end - start, "\"event\":\"start\"", field);
        ended = is_record_of(bytes + start, end - start, "\"event\":\"end\"", field);
    }
    munmap(bytes, (size_t)size);
    return !ended;
}
