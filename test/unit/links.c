/* The walk along a path's symbolic links, on a small tree in a temporary directory. */
#include "backends/base/links.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/tree.h"
#include "test/unit/check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns the real path of a new directory that holds a/b/file and some links. */
static const char *make_tree(struct test *test)
{
    static const char *const links[][2] = {
        {"short", "a/b"},       {"chain", "short"},       {"a/up", "../short/file"},
        {"dangling", "gone/x"}, {"loop", "loop"},         {"a/top", "/"},
        {"a/rooted", "/a/b"},   {"a/out", "../../../.."}, {"host", "/proc"},
    };
    const char *temporary = getenv("TMPDIR");
    char *name = text_format(test->arena, "%s/bx-links.XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(name))
        abort();
    auto_fd top = open(name, O_PATH | O_CLOEXEC);
    CHECK(mkdirat(top, "a", 0700) == 0 && mkdirat(top, "a/b", 0700) == 0);
    CHECK(mknodat(top, "a/b/file", S_IFREG | 0600, 0) == 0);
    for_each_in (link, links)
        CHECK(symlinkat((*link)[1], top, (*link)[0]) == 0);
    return path_real(test->arena, name);
}

static const char *resolved_below(struct link_walk *walk, const char *top, const char *path)
{
    const char *real = links_resolve(walk, top, path);
    return real ? path_below(real, top) : NULL;
}

static void agrees_with_realpath(struct test *test)
{
    const char *top = make_tree(test);
    struct link_walk walk = {test->arena};
    struct strings paths = text_split(
        test->arena, ". a//b/ chain/file short/.. a/up a/top a/out host dangling loop a/b/file/x",
        " ");
    for_each (path, &paths) {
        const char *absolute = path_join(test->arena, top, *path);
        const char *expected = path_real(test->arena, absolute);
        int number = errno;
        CHECK_TEXT(links_resolve(&walk, top, *path), expected);
        CHECK_TEXT(links_resolve(&walk, "/proc", absolute), expected);
        CHECK(expected || (!links_resolve(&walk, top, *path) && errno == number));
    }
    tree_remove(AT_FDCWD, top);
}

static void follows_forty_links(struct test *test)
{
    const char *top = make_tree(test);
    struct link_walk walk = {test->arena};
    const char *path = "a";
    for (int links = 0; links < MOST_LINKS; links++)
        path = text_format(test->arena, "short/../../%s", path);
    CHECK_TEXT(resolved_below(&walk, top, path), "a");
    CHECK(!links_resolve(&walk, top, path_join(test->arena, path, "up")) && errno == ELOOP);
    tree_remove(AT_FDCWD, top);
}

static void missing_names(struct test *test)
{
    const char *top = make_tree(test);
    struct link_walk walk = {test->arena, .allow_missing = true};
    CHECK_TEXT(resolved_below(&walk, top, "dangling/y"), "gone/x/y");
    CHECK(walk.first_error == ENOENT);
    CHECK_TEXT(resolved_below(&walk, top, "gone/../chain"), "a/b");
    CHECK_TEXT(resolved_below(&walk, top, "loop/y"), "loop/y");
    CHECK(walk.first_error == ELOOP);
    CHECK_TEXT(resolved_below(&walk, top, "chain"), "a/b");
    CHECK(walk.first_error == 0);
    tree_remove(AT_FDCWD, top);
}

struct seen_links {
    struct builder names;
    const char *last; /* the name of the link at which to stop */
};

static bool note_link(void *context, const char *link)
{
    struct seen_links *seen = context;
    builder_format(&seen->names, "%s ", path_name(link));
    return !text_equal(path_name(link), seen->last);
}

static void reports_links(struct test *test)
{
    const char *top = make_tree(test);
    struct seen_links seen = {{test->arena}, ""};
    struct link_walk walk = {test->arena, note_link, &seen};
    CHECK_TEXT(resolved_below(&walk, top, "chain/../up"), "a/b/file");
    CHECK_TEXT(builder_text(&seen.names), "chain short up short ");
    seen = (struct seen_links){{test->arena}, "up"};
    CHECK_TEXT(resolved_below(&walk, top, "a/up/more"), "short/file");
    CHECK_TEXT(builder_text(&seen.names), "up ");
    tree_remove(AT_FDCWD, top);
}

static const char *opened_below(struct test *test, const char *top, const char *path)
{
    auto_fd root = open(top, O_PATH | O_CLOEXEC);
    auto_fd file = links_open_in_root(root, path);
    return file < 0 ? NULL
                    : path_below(path_link_target(test->arena, AT_FDCWD, fd_name(file).path), top);
}

static size_t count_descriptors(struct test *test)
{
    auto_dir dir = dir_open(AT_FDCWD, "/proc/self/fd");
    return dir_sorted_names(test->arena, dir).count;
}

static void stays_in_root(struct test *test)
{
    const char *top = make_tree(test);
    size_t descriptors = count_descriptors(test);
    CHECK_TEXT(opened_below(test, top, "/chain/./file"), "a/b/file");
    CHECK_TEXT(opened_below(test, top, "/a/up"), "a/b/file");
    CHECK_TEXT(opened_below(test, top, "/a/rooted/file"), "a/b/file");
    CHECK_TEXT(opened_below(test, top, "/short/.."), "a");
    CHECK_TEXT(opened_below(test, top, "/a/top"), "");
    CHECK_TEXT(opened_below(test, top, "/a/out/a"), "a");
    CHECK_TEXT(opened_below(test, top, "/../.."), "");
    CHECK(!opened_below(test, top, "/host") && errno == ENOENT);
    CHECK(!opened_below(test, top, "/a/b/file/x") && errno == ENOTDIR);
    CHECK(!opened_below(test, top, "/loop") && errno == ELOOP);
    CHECK(count_descriptors(test) == descriptors);
    tree_remove(AT_FDCWD, top);
}

const struct test_case link_tests[] = {
    {"a walk of the host agrees with realpath", agrees_with_realpath},
    {"a walk follows forty links and no more", follows_forty_links},
    {"a walk can find where a missing path would be", missing_names},
    {"a walk reports each link, and can stop at one", reports_links},
    {"a walk below a root stays below it", stays_in_root},
    {NULL, NULL},
};
