/* The pure parts of the engines' backends. */
#include "backends/base/fd.h"
#include "backends/gvisor/faults.h"
#include "backends/gvisor/runsc.h"
#include "backends/runtime/guest/config.h"
#include "backends/runtime/init/process.h"
#include "backends/wasm/library.h"
#include "backends/wasm/wasmtime.h"
#include "test/unit/check.h"

#include <stdio.h>

static void runsc_dates(struct test *test)
{
    CHECK(runsc_date_of("0.0~20221219.0") == 20221219);
    CHECK(runsc_date_of("release-20240916.0-12-g2020abcd") == 20240916);
    CHECK(runsc_date_of("VERSION_MISSING") == 0);
}

static const char *flags_for(struct test *test, const char *names)
{
    struct builder offered = {.arena = test->arena};
    struct strings each = text_split(test->arena, names, " ");
    for_each (name, &each)
        builder_format(&offered, "\n  -%s value\n    \tsee -directfs", *name);
    struct runsc runsc = {.version = "test", .offered = builder_text(&offered)};
    struct strings flags = {0};
    struct error error;
    if (!runsc_flags(&runsc, false, test->arena, &flags, &error))
        return text_format(test->arena, "%s", error.message);
    struct builder joined = {.arena = test->arena};
    for_each (flag, &flags)
        builder_format(&joined, "%s ", *flag);
    return builder_text(&joined);
}

static void runsc_flags_follow_the_build(struct test *test)
{
    CHECK_TEXT(flags_for(test, "rootless ignore-cgroups network host-uds overlay2 directfs"),
               "--rootless --ignore-cgroups --network=none --host-uds=open --overlay2=none "
               "--directfs=false ");
    CHECK_TEXT(flags_for(test, "rootless ignore-cgroups network fsgofer-host-uds overlay"),
               "--rootless --ignore-cgroups --network=none --fsgofer-host-uds ");
    CHECK_TEXT(flags_for(test, "rootless network-x"), "runsc test has no --ignore-cgroups");
}

static const char *platform_in(struct test *test, const char *help)
{
    return runsc_platform(&(struct runsc){.offered = help}, test->arena);
}

static void runsc_platform_is_its_default(struct test *test)
{
    CHECK_TEXT(platform_in(test, "\n  -platform_device_path string\n (default \"/dev/kvm\")"
                                 "\n  -platform string\n kvm (default), b. (default \"kvm\")\n"),
               "kvm");
    CHECK_TEXT(platform_in(test, "\n  -platform string\n any\n  -root string\n (default \"/\")"),
               "unknown");
    CHECK_TEXT(platform_in(test, ""), "unknown");
}

static void faults_round_trip(struct test *test)
{
    const struct faults sent = {.has = {[FAULT_SIGPIPE] = true, [FAULT_TTY_NAME] = true}};
    const char *text = faults_format(test->arena, &sent);
    struct faults got;
    CHECK(faults_parse(&got, test->arena, text) && memcmp(&got, &sent, sizeof got) == 0);
    CHECK(faults_parse(&got, test->arena, text_format(test->arena, "later broken\n%s", text)));
    CHECK(!faults_parse(&got, test->arena, text_format(test->arena, "sigpipe works\n%s", text)));
    CHECK(!faults_parse(&got, test->arena, strchr(text, '\n') + 1) && got.has[0]);
    CHECK(!faults_parse(&got, test->arena, ""));
    for_each_in (present, got.has)
        CHECK(*present);
}

static void process_round_trips(struct test *test)
{
    struct error error;
    struct process sent = {.settings.umask = 7, .filter = filter_default, .cwd = "/a\xff"};
    struct process got = {0};
    struct message order = {0};
    int handles[HANDLE_COUNT];
    auto_fd sender = -1;
    auto_fd receiver = -1;
    vector_push(test->arena, &sent.argv, "x");
    vector_push(test->arena, &sent.argv, "");
    vector_push(test->arena, &sent.environment, "A=\"\n");
    channel_no_handles(handles);
    CHECK(channel_open(&sender, &receiver, &error) &&
          process_send(&sent, sender, &order, handles, test->arena, &error));
    channel_no_handles(handles);
    fd_close(&sender);
    bool read = channel_await(receiver, ORDER_EXEC, &order, handles) &&
                process_read(&got, &order, handles, test->arena, &error) && got.argv.count == 2 &&
                got.environment.count == 1;
    channel_close_handles(handles);
    CHECK(read && got.settings.umask == 7 && got.filter.length == filter_default.length);
    CHECK_TEXT(got.cwd, sent.cwd);
    CHECK_TEXT(read ? got.argv.items[1] : NULL, "");
    CHECK_TEXT(read ? got.environment.items[0] : NULL, "A=\"\n");
}

static void guest_config_round_trips(struct test *test)
{
    struct error error;
    struct guest_config sent = {.settings.uid = 7};
    struct guest_config got;
    vector_push(test->arena, &sent.published, "127.0.0.1:80");
    struct packed packed = guest_config_write(&sent, test->arena);
    const char *bytes = pack_read(packed, test->arena);
    fd_close(&packed.file);
    bool read = guest_config_parse(&got, bytes, packed.size, test->arena, &error) &&
                got.published.count == 1;
    CHECK(read && got.settings.uid == 7 && got.writable.count == 0);
    CHECK_TEXT(read ? got.published.items[0] : NULL, "127.0.0.1:80");
    CHECK(!guest_config_parse(&got, bytes, sizeof got.settings, test->arena, &error));
}

/* A stand-in for the library, whose "engine" is the code that it compiles everything to. */
static void *compile_to_engine(void *engine, const void *bytes, size_t size, void **module)
{
    (void)bytes, (void)size;
    *module = engine;
    return NULL;
}

static void *serialize_as_is(void *module, struct wasm_vector *code)
{
    *code = (struct wasm_vector){64, module};
    return NULL;
}

static const char *complaint_about(struct test *test, const char *version)
{
    char *code = arena_alloc(test->arena, 64);
    snprintf(code + 1, 63, "%c%s\030x86_64-unknown-linux-gnu", (char)strlen(version), version);
    struct wasmtime wasmtime = {.wasmtime_module_new = compile_to_engine,
                                .wasmtime_module_serialize = serialize_as_is,
                                .engine = code};
    struct error error;
    return wasmtime_check_version(&wasmtime, &error)
               ? NULL
               : text_format(test->arena, "%s", error.message);
}

static void other_wasmtimes_are_refused(struct test *test)
{
    CHECK_TEXT(complaint_about(test, WASMTIME_MAJOR ".0.2"), NULL);
    CHECK_TEXT(complaint_about(test, "38.0.0"),
               "it is Wasmtime 38.0.0, and bx needs " WASMTIME_MAJOR);
    CHECK(complaint_about(test, WASMTIME_MAJOR "0.0.0") && complaint_about(test, "dev"));
}

const struct test_case engine_tests[] = {
    {"runsc's date is read from its version", runsc_dates},
    {"runsc's flags are chosen from those that it offers", runsc_flags_follow_the_build},
    {"runsc's platform is read from its flags", runsc_platform_is_its_default},
    {"a fault without a verdict counts as present", faults_round_trip},
    {"a process arrives as it was sent", process_round_trips},
    {"a guest's configuration arrives as it was sent", guest_config_round_trips},
    {"another major of Wasmtime is refused by name", other_wasmtimes_are_refused},
    {NULL, NULL},
};
