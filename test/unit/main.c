/* Runs every unit test. */
#include "test/unit/check.h"

#include <stdio.h>

void check_that(struct test *test, bool holds, const char *what, const char *file, int line)
{
    if (!holds)
        printf("# %s:%d: not true: %s\n", file, line, what);
    test->failed |= !holds;
}

void check_text(struct test *test, const char *got, const char *expected, const char *file,
                int line)
{
    bool same = got && expected ? text_equal(got, expected) : got == expected;
    check_that(
        test, same,
        text_format(test->arena, "[%s] is [%s]", got ? got : "NULL", expected ? expected : "NULL"),
        file, line);
}

int main(void)
{
    const struct test_case *const files[] = {
        text_tests,   config_tests, key_tests,    jail_tests,   seccomp_tests,
        engine_tests, tunnel_tests, bridge_tests, egress_tests, link_tests};
    int count = 0;
    bool failed = false;
    for_each_in (file, files) {
        for (const struct test_case *each = *file; each->name; each++) {
            auto_arena arena = {0};
            struct test test = {.arena = &arena};
            each->run(&test);
            printf("%sok %d %s\n", test.failed ? "not " : "", ++count, each->name);
            failed |= test.failed;
        }
    }
    printf("1..%d\n", count);
    return failed;
}
