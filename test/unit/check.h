/* The unit tests' harness. Each test is one line of TAP. */
#pragma once

#include "backends/base/text.h"

struct test {
    struct arena *arena;
    bool failed;
};

struct test_case {
    const char *name;
    void (*run)(struct test *test);
};

/* Each file lists its tests in an array that ends with a NULL name. */
extern const struct test_case text_tests[], config_tests[], key_tests[], jail_tests[],
    seccomp_tests[], engine_tests[], tunnel_tests[], bridge_tests[], egress_tests[], link_tests[];

void check_that(struct test *test, bool holds, const char *what, const char *file, int line);
void check_text(struct test *test, const char *got, const char *expected, const char *file,
                int line);

#define CHECK(condition) check_that(test, condition, #condition, __FILE__, __LINE__)
#define CHECK_TEXT(got, expected) check_text(test, got, expected, __FILE__, __LINE__)
