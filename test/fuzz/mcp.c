/* What a client sends to `bx mcp serve`, and what a sandbox prints for its tools. */
#include "cli/mcp/mcp.h"
#include "cli/mcp/tool.h"
#include "test/fuzz/fuzz.h"

static void discard(json_t *message)
{
    REQUIRE(message);
    json_decref(message);
}

/* No call may add an option other than these. */
static void check_words(const struct job *job)
{
    for (const char **word = job->words.items; word && *word && !text_equal(*word, "--"); word++)
        REQUIRE(text_in_list(text_copy(job->arena, *word, strcspn(*word, "=")),
                             "--json --chdir --timeout --shell --persist --detach", ' '));
}

/* Every command of the call prints `printed`, in two pieces. */
static void play_call(struct session *session, struct call *call, bool live, const char *printed,
                      size_t length)
{
    struct error error;
    struct job job = {.arena = &call->arena,
                      .tool = tool_find(live, call->tool),
                      .arguments = call->arguments,
                      .policy = &(struct policy){.output_bytes = 16},
                      .key = "key"};
    bool finished = !job.tool->begin(&job, &error);
    if (finished)
        reply_add_error(&job.reply, &error);
    while (!finished) {
        check_words(&job);
        output_add(&job.child.out, printed, length / 2);
        output_add(&job.child.out, printed + length / 2, length - length / 2);
        output_end(&job.child.out);
        REQUIRE(job.child.out.kind == OUTPUT_RESULT ||
                job.child.out.bytes.length <= job.child.out.limit);
        REQUIRE(++job.step <= 3);
        finished = job.tool->finish(&job);
    }
    session_report_progress(session, call, "running");
    session_finish(session, call, &job.reply);
}

/* The last line is also the output of each command. */
void fuzz_mcp(struct arena *arena, const char *bytes, size_t size)
{
    const char *newline = memrchr(bytes, '\n', size);
    const char *last = newline ? newline + 1 : bytes;
    const struct resolved_policy request = {.settings.arena = arena};
    roots_path_of(arena, last);
    for (int live = 0; live < 2; live++) {
        struct session session;
        session_open(&session, arena_alloc(arena, size), tools_describe(live, &request), discard);
        for (size_t at = 0; at < size; at++) {
            session_feed(&session, bytes + at, 1);
            if (session.calls)
                session_refresh_roots(&session);
        }
        session_feed(&session, "\n", 1);
        while (session.calls)
            play_call(&session, session.calls, live, last, (size_t)(bytes + size - last));
        session_close(&session);
    }
}
