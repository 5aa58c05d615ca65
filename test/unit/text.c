/* Units, paths, UTF-8 and captured output. */
#include "backends/base/path.h"
#include "backends/base/units.h"
#include "backends/runtime/stdio/capture.h"
#include "test/unit/check.h"

#include <sys/param.h>

static void expect(struct test *test, bool (*parse)(const char *, uint64_t *),
                   const char *spellings, uint64_t expected)
{
    struct strings each = text_split(test->arena, spellings, "|");
    for_each (spelling, &each) {
        uint64_t value = 0;
        bool read = parse(*spelling, &value);
        check_that(test, expected ? read && value == expected : !read, *spelling, __FILE__,
                   __LINE__);
    }
}

static void quantities(struct test *test)
{
    expect(test, units_parse_size, "512m|512MB|512Mi|512 MiB|0.5g|.5G|536870912|524288k",
           512 * MIB);
    expect(test, units_parse_size,
           "m|-1|1x|1m1|1 2|1,5g|1e3|1.|0x10|99999999999999999999|17000000t", 0);
    expect(test, units_parse_duration, "90|90s|1m30s|1m 30s|1.5m|90000ms|90 seconds", 90000);
    expect(test, units_parse_duration, "0.0001", 1);
    expect(test, units_parse_duration, "s|1h30|1:30|-5|5x|inf|999999999999999999d", 0);
    expect(test, units_parse_cores, "0.5|.5|500m|0.50", 500);
    expect(test, units_parse_cores, "0,5|50%|nan", 0);
    expect(test, units_parse_count, "1.5|1k|+1|1 000", 0);
}

static void quantities_round_trip(struct test *test)
{
    for (uint64_t value = 1; value < GIB * KIB; value = value * 2 + (value % 7 == 1)) {
        expect(test, units_parse_size, units_size(test->arena, value), value);
        expect(test, units_parse_duration, units_duration(test->arena, value), value);
        expect(test, units_parse_cores, units_cores(test->arena, value), value);
    }
}

static void paths(struct test *test)
{
    CHECK_TEXT(path_clean(test->arena, "/a//b/./../c/"), "/a/c");
    CHECK_TEXT(path_clean(test->arena, "/../../..a/..."), "/..a/...");
    CHECK_TEXT(path_clean(test->arena, "/a/.."), "/");
    CHECK_TEXT(path_below("/work/a", "/work"), "a");
    CHECK_TEXT(path_below("/work", "/work"), "");
    CHECK_TEXT(path_below("/workshop", "/work"), NULL);
    CHECK_TEXT(path_below("/a", "/"), "a");
}

static void unsafe_text(struct test *test)
{
    CHECK_TEXT(text_printable(test->arena, "é\033[2J\n\xc2\x9b\xff"),
               "é\\x1b[2J\\x0a\\xc2\\x9b\\xff");
    CHECK_TEXT(text_shell_word(test->arena, "it's $x"), "'it'\\''s $x'");
    const char *const malformed[] = {"\xc0\x80",         "\xe0\x80\x80", "\xed\xa0\x80",
                                     "\xf4\x90\x80\x80", "\xe2\x82",     "\x80"};
    for_each_in (bytes, malformed)
        CHECK(text_utf8_length(*bytes, strlen(*bytes)) == 0);
    CHECK(text_utf8_length("\xf4\x8f\xbf\xbf", 4) == 4);
}

static void long_errors(struct test *test)
{
    struct error error;
    error_set(&error, "the cause");
    error_prefix(&error, "%9000s", "a long path");
    CHECK(text_ends_with(error.message, "...: the cause"));
}

static void capture_keeps_head_and_tail(struct test *test)
{
    const char *all = "abcdefghijklmnopqrstuvwxyz0123456789";
    size_t total = strlen(all);
    for (size_t limit = 0; limit <= total + 1; limit++) {
        for (size_t piece = 1; piece <= total; piece++) {
            struct capture capture;
            capture_open(&capture, test->arena, limit);
            for (size_t at = 0; at < total; at += piece)
                capture_add(&capture, all + at, MIN(piece, total - at));
            struct captured kept = capture_finish(&capture);
            const char *expected = limit >= total
                                       ? all
                                       : text_format(test->arena, "%.*s%s", (int)(limit / 2), all,
                                                     all + total - (limit - limit / 2));
            CHECK_TEXT(text_copy(test->arena, kept.bytes, kept.length), expected);
            CHECK(kept.total == total);
        }
    }
}

const struct test_case text_tests[] = {
    {"quantities are read as people write them", quantities},
    {"quantities are printed so that they read back", quantities_round_trip},
    {"paths are cleaned and compared by component", paths},
    {"control characters and malformed UTF-8 are caught", unsafe_text},
    {"a long error keeps its cause", long_errors},
    {"capture keeps head and tail, however the bytes arrive", capture_keeps_head_and_tail},
    {NULL, NULL},
};
