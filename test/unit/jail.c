/* The jail's pure parts: git's configuration, the mount table, advice and denials. */
#include "backends/api/result.h"
#include "backends/runtime/advice.h"
#include "backends/runtime/host_mounts.h"
#include "backends/runtime/plan/git/config.h"
#include "test/unit/check.h"

#include <errno.h>

static void git_syntax(struct test *test)
{
    struct git_entries entries =
        git_config_parse(test->arena, "# note\r\n[User] Name = \" A \\\"B\\\" \" C\\\n D ; "
                                      "note\r\n[a \"S\\\"b\"]\nbare\n!junk\n[cut");
    CHECK_TEXT(git_config_format(test->arena, &entries),
               "[user]\n\tname = \" A \\\"B\\\"  C D\"\n[a \"S\\\"b\"]\n\tbare\n");
}

static void git_urls(struct test *test)
{
    CHECK_TEXT(git_strip_urls(test->arena, "https://u:p@ss@h/a@b https://token@h"),
               "https://h/a@b https://h");
    CHECK_TEXT(git_strip_urls(test->arena, "ssh://git@h/r git@h:r"), "ssh://git@h/r git@h:r");
    CHECK_TEXT(git_strip_urls(test->arena, "ssh://git:pass@h/r"), "ssh://h/r");
}

static void mount_table(struct test *test)
{
    struct host_mounts mounts = host_mounts_parse(
        test->arena,
        text_format(test->arena, "1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\nbroken\n"
                                 "2 1 0:9 /x /a\\040b/c rw - cgroup none rw,cpu,cpuacct\n"));
    CHECK(mounts.count == 2);
    CHECK_TEXT(host_mount_below(&mounts, "/a b"), "/a b/c");
    CHECK_TEXT(host_mount_below(&mounts, "/a b/c"), NULL);
    CHECK_TEXT(host_mount_below(&mounts, "/a"), NULL);
}

static bool advises(struct host_traits traits, int number, const char *text)
{
    struct error error = {.number = number};
    traits.executable = "/opt/it's/bx";
    advice_for_traits(&traits, &error);
    return strstr(error.remedy, text);
}

static void advice(struct test *test)
{
    CHECK(advises((struct host_traits){.apparmor_restricts = true}, EPERM, "\"/opt/it'\\''s/bx\""));
    CHECK(advises((struct host_traits){.apparmor_restricts = true, .in_container = true}, EPERM,
                  "--security-opt"));
    CHECK(
        advises((struct host_traits){.clone_disabled = true}, EPERM, "unprivileged_userns_clone"));
    CHECK(advises((struct host_traits){.in_container = true}, EAGAIN, "ulimit"));
}

static void denials_are_bounded(struct test *test)
{
    struct result result = {0};
    for (int i = 0; i < 1000; i++)
        result_deny(&result, test->arena,
                    (struct denial){
                        .kind = "syscall", .what = text_format(test->arena, "%d", i), .count = 1});
    result_hit_limit(&result, test->arena, LIMIT_DISK);
    CHECK(result.denials.count == 65);
}

const struct test_case jail_tests[] = {
    {"git's configuration syntax is read and written", git_syntax},
    {"users and passwords are taken out of URLs", git_urls},
    {"the mount table is parsed", mount_table},
    {"advice fits the host", advice},
    {"a flood of denials is bounded, and leaves room for a limit's", denials_are_bounded},
    {NULL, NULL},
};
