/* Statuses, exit codes and denials. */
#include "backends/api/result.h"

#include "backends/base/clock.h"
#include "backends/base/units.h"

#include <signal.h>

enum { MOST_NOTICES = 100, MOST_DENIALS = 64 };

static const struct {
    const char *name, *flag, *message;
    const char *(*format)(struct arena *, uint64_t);
} limits[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = {"memory", "--memory", "killed at the memory limit of", units_size},
    [LIMIT_CPU] = {"cpu", "--cpus", "reached the CPU limit of", units_cores},
    [LIMIT_PIDS] = {"pids", "--pids", "reached the process and thread limit of", units_count},
    [LIMIT_DISK] = {"disk", "--disk", "ran out of space or files at the disk limit of", units_size},
    [LIMIT_TIMEOUT] = {"timeout", "--timeout", "timed out after", units_duration},
};

const char *status_name(enum status status)
{
    static const char *const names[] = {
        [STATUS_ERROR] = "error",
        [STATUS_EXITED] = "exited",
        [STATUS_SIGNALED] = "signaled",
        [STATUS_TIMEOUT] = "timeout",
        [STATUS_MEMORY_LIMIT] = "memory_limit",
        [STATUS_NOT_EXECUTABLE] = "not_executable",
        [STATUS_NOT_FOUND] = "not_found",
        [STATUS_DENIED] = "denied",
    };
    return names[status];
}

const char *limit_name(enum limit_kind limit)
{
    return limits[limit].name;
}

int result_exit_code(const struct result *result)
{
    switch (result->status) {
    case STATUS_EXITED:
        return result->code;
    case STATUS_SIGNALED:
        return 128 + result->signal;
    case STATUS_TIMEOUT:
        return 124;
    case STATUS_MEMORY_LIMIT:
        return 128 + SIGKILL;
    case STATUS_NOT_EXECUTABLE:
    case STATUS_DENIED:
        return 126;
    case STATUS_NOT_FOUND:
        return 127;
    case STATUS_ERROR:
        break;
    }
    return EXIT_BX_ERROR;
}

void result_lap(struct result *result, const char *name)
{
    int64_t now = clock_now();
    struct lap *lap = result->laps;
    while (lap < result->laps + MOST_LAPS - 1 && lap->name && !text_equal(lap->name, name))
        lap++;
    *lap = (struct lap){name, lap->us + now - result->lap_began};
    result->lap_began = now;
}

void result_deny(struct result *result, struct arena *arena, struct denial denial)
{
    for_each (known, &result->denials) {
        if (text_equal(known->kind, denial.kind) && text_equal(known->what, denial.what)) {
            known->count += denial.count;
            return;
        }
    }
    /* Denials by a limit are always kept. There are only a few, and a flood of others must not
     * crowd them out. */
    if (result->denials.count >= MOST_DENIALS && !text_equal(denial.kind, "limit"))
        return;
    denial.what = text_format(arena, "%s", denial.what);
    denial.hint = denial.hint ? text_format(arena, "%s", denial.hint) : NULL;
    vector_push(arena, &result->denials, denial);
}

void result_notice(struct result *result, struct arena *arena, struct notice notice)
{
    size_t alike = 0;
    for_each (known, &result->notices)
        alike += text_equal(known->kind, notice.kind);
    if (alike >= MOST_NOTICES)
        return;
    notice.what = text_format(arena, "%s", notice.what);
    vector_push(arena, &result->notices, notice);
}

static const char *raising_flag(const struct result *result, struct arena *arena,
                                enum limit_kind limit)
{
    return text_format(arena, "%s %s", limits[limit].flag,
                       limits[limit].format(arena, result->limits[limit].value * 2));
}

void result_explain_limit(const struct result *result, enum limit_kind limit, struct error *line)
{
    auto_arena arena = {0};
    error_set(line, "%s %s", limits[limit].message,
              limits[limit].format(&arena, result->limits[limit].value));
    error_advise(line, "raise it with %s", raising_flag(result, &arena, limit));
}

void result_hit_limit(struct result *result, struct arena *arena, enum limit_kind limit)
{
    result_deny(result, arena,
                (struct denial){.kind = "limit",
                                .what = limits[limit].name,
                                .count = 1,
                                .hint = raising_flag(result, arena, limit)});
    if (limit == LIMIT_MEMORY || limit == LIMIT_TIMEOUT) {
        result->status = limit == LIMIT_MEMORY ? STATUS_MEMORY_LIMIT : STATUS_TIMEOUT;
        result_explain_limit(result, limit, &result->error);
    }
}

bool result_take_interruption(struct result *result, const struct result *own)
{
    if (own->status != STATUS_SIGNALED || !own->forwarded_signal)
        return false;
    result->status = STATUS_SIGNALED;
    result->forwarded_signal = true;
    result->signal = own->signal;
    result->interrupt = own->interrupt;
    return true;
}
