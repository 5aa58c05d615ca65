/* The tools `read_file` and `write_file`. They are the commands `cat`, `tee` and `mkdir` in the
 * sandbox, so they reach only what a command can, and the tool rules judge them by those names. */
#include "cli/mcp/tool.h"

#include <inttypes.h>
#include <sys/param.h>

#define PATH_DESCRIPTION                                                                           \
    "Absolute, relative to the project, or ~/PATH in the sandbox's home directory. It does not "   \
    "follow the shell's `cd`."

enum { LARGEST_LINE_NUMBER = INT32_MAX };

/* Reads `path`, and makes the calls that name it in the same words run in turn. */
static bool read_path(struct job *job, const char **path, struct error *error)
{
    if (!job_read_word(job, json_object_get(job->arguments, "path"), "`path`", path, error))
        return false;
    job->queue = text_format(job->arena, "file %s", *path);
    return **path || fail(error, "`path` is empty");
}

/* Adds a command that ends with `path`. Only the sandbox knows where its home directory is, so for
 * a path in that, the command starts there. */
static void add_command(struct job *job, const char *command, const char *path)
{
    const char *in_home = text_after(path, "~");
    if (in_home && strchr("/", *in_home)) {
        job_add(job, "--chdir=~", NULL);
        path = text_format(job->arena, ".%s", in_home);
    }
    struct strings words = text_split(job->arena, command, " ");
    job_add(job, "--", NULL);
    for_each (word, &words)
        job_add(job, *word, NULL);
    /* To cat and tee, "-" can mean a standard stream. */
    job_add(job, "--", text_equal(path, "-") ? "./-" : path, NULL);
}

/* A positive whole number, `fallback` if it is absent, or 0 if it is anything else. */
static uint64_t count_at(const struct job *job, const char *name, uint64_t fallback)
{
    const json_t *value = json_object_get(job->arguments, name);
    double number = json_number_value(value);
    if (!value)
        return fallback;
    return number >= 1 && number <= LARGEST_LINE_NUMBER && number == (double)(uint64_t)number
               ? (uint64_t)number
               : 0;
}

static json_t *describe_read(const struct resolved_policy *request)
{
    (void)request;
    json_t *input = json_pack("{so so so}", "path", schema_of("string", PATH_DESCRIPTION), "line",
                              schema_of("integer", "The first line to return; 1 by default."),
                              "lines", schema_of("integer", "The most lines to return."));
    json_t *output = json_pack(
        "{so so so so so}", "content", schema_of("string", "The text; empty for an image."),
        "content_base64", schema_of("string", "The exact bytes, if they are not UTF-8."),
        "truncated", schema_of("boolean", "The file goes on."), "next_line",
        schema_of("integer", "The `line` from which to read on, if it does."), "image",
        schema_of("string", "The type of the image that comes with this result."));
    return json_pack("{ss ss so so so}", "title", "Read a file in the sandbox", "description",
                     "Returns a file as the sandbox sees it. A long one comes in parts, and a PNG, "
                     "JPEG, GIF or WebP file of up to 2 MiB as an image.",
                     "inputSchema", schema_of_input(input, "path"), "outputSchema",
                     schema_of_output(output, "content truncated"), "annotations",
                     tool_annotations(true, false, true, false));
}

static bool begin_read(struct job *job, struct error *error)
{
    const char *path;
    uint64_t line = count_at(job, "line", 1);
    if (!job_check_names(job, "path line lines", error) || !read_path(job, &path, error))
        return false;
    if (line == 0 || count_at(job, "lines", 1) == 0)
        return fail(error, "`line` and `lines` must be whole numbers from 1");
    /* One byte more shows whether a character is cut at the limit. */
    job_expect_bytes(job, MAX(job->policy->output_bytes + 1, line == 1 ? LARGEST_IMAGES : 0));
    job->child.out.skip_lines = line - 1;
    add_command(job, "cat", path);
    return true;
}

static const char *image_type(const struct builder *file)
{
    const char *bytes = file->data;
    if (file->length < 16)
        return NULL;
    if (text_after(bytes, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (text_after(bytes, "\xff\xd8\xff"))
        return "image/jpeg";
    if ((text_after(bytes, "GIF87a") || text_after(bytes, "GIF89a")) &&
        memchr(bytes, '\0', file->length))
        return "image/gif";
    return text_after(bytes, "RIFF") && text_after(bytes + 8, "WEBPVP8") ? "image/webp" : NULL;
}

/* Returns as many whole lines as were asked for and fit, or the start of one that is too long. */
static void reply_with_text(struct job *job)
{
    const struct output *out = &job->child.out;
    const char *text = out->bytes.data;
    size_t room = MIN(out->bytes.length, job->policy->output_bytes);
    uint64_t line = count_at(job, "line", 1);
    uint64_t wanted = count_at(job, "lines", UINT64_MAX);
    uint64_t count = 0;
    size_t length = 0;
    for (const char *end; count < wanted && (end = memchr(text + length, '\n', room - length));
         count++)
        length = (size_t)(end + 1 - text);
    if (count < wanted && room == out->bytes.length && !out->truncated) {
        length = room;
    } else if (count == 0) {
        for (length = room; length > 0 && length + 3 > room && (text[length] & 0xc0) == 0x80;)
            length--;
        reply_add_text(&job->reply,
                       text_format(job->arena,
                                   "Line %" PRIu64 " is too long, so this is only its start.",
                                   line));
    }
    bool truncated = out->truncated || length < out->bytes.length;
    job->reply.result = json_object();
    json_set_bytes(job->reply.result, "content", text, length);
    json_object_set_new(job->reply.result, "truncated", json_boolean(truncated));
    if (truncated)
        json_object_set_new(job->reply.result, "next_line",
                            json_integer((json_int_t)line + (json_int_t)MAX(count, 1)));
}

static bool finish_read(struct job *job)
{
    const struct output *out = &job->child.out;
    const char *type = count_at(job, "line", 1) == 1 ? image_type(&out->bytes) : NULL;
    /* Once enough has come, the server ends the command itself. */
    if (job->child.exit_code != 0 && !out->truncated)
        return job_reply_with_complaint(job);
    if (!type) {
        reply_with_text(job);
    } else if (out->truncated || out->bytes.length > LARGEST_IMAGES) {
        job->reply.failed = true;
        reply_add_text(&job->reply, "the image is larger than 2Mi; read a smaller copy of it");
    } else {
        job->reply.result = json_pack("{ss sb ss}", "content", "", "truncated", 0, "image", type);
        reply_add_image(&job->reply, type, out->bytes.data, out->bytes.length);
    }
    return true;
}

const struct tool read_file_tool = {"read_file", describe_read, begin_read, finish_read};

static json_t *describe_write(const struct resolved_policy *request)
{
    json_t *input = json_pack("{so so}", "path", schema_of("string", PATH_DESCRIPTION), "content",
                              schema_of("string", "All of the file's new text."));
    json_t *output = json_pack("{so}", "bytes", schema_of("integer", "How many were written."));
    json_object_update_new(output, properties_of_changes());
    return json_pack("{ss ss so so so}", "title", "Write a file in the sandbox", "description",
                     "Creates or overwrites a file in the sandbox, and makes the directories above "
                     "it. It can write only where a command can.",
                     "inputSchema", schema_of_input(input, "path content"), "outputSchema",
                     schema_of_output(output, "bytes"), "annotations",
                     tool_annotations(false, request->plan.level >= 2, true, false));
}

enum { FIRST_WRITE = 1, MAKE_DIRECTORY, SECOND_WRITE };

static bool begin_write(struct job *job, struct error *error)
{
    const char *path;
    const json_t *content = json_object_get(job->arguments, "content");
    if (!job_check_names(job, "path content", error) || !read_path(job, &path, error))
        return false;
    if (!json_is_string(content))
        return fail(error, "`content` must be a string");
    job_expect_result(job);
    job->child.input = json_string_value(content);
    job->child.input_length = json_string_length(content);
    add_command(job, "tee", path);
    return true;
}

static void report_failure(struct job *job, const json_t *result)
{
    const char *said = json_text_at(result, *json_text_at(result, "error") ? "error" : "stderr");
    const char *hint = json_text_at(result, "hint");
    job->reply.failed = true;
    reply_add_text(&job->reply,
                   text_format(job->arena, "%.4096s%s%s", *said ? said : "the command failed",
                               *hint ? "; " : "", hint));
}

static void report_success(struct job *job, const json_t *result)
{
    static const char *const fields[] = {"sandbox", "notices", "step_changes",
                                         "step_change_counts"};
    job->reply.result = json_pack("{sI}", "bytes", (json_int_t)job->child.input_length);
    for_each_in (field, fields)
        if (json_object_get(result, *field))
            json_object_set(job->reply.result, *field, json_object_get(result, *field));
}

/* The directory is made only after a write has failed, so that most calls are one command, and need
 * no rule that allows mkdir. */
static bool finish_write(struct job *job)
{
    auto_json result = job_result(job);
    const char *path = json_text_at(job->arguments, "path");
    const char *slash = strrchr(path, '/');
    bool failed = json_integer_value(json_object_get(result, "exit_code")) != 0;
    if (!result)
        return job_reply_with_complaint(job);
    if (job->step == MAKE_DIRECTORY && !failed) {
        json_array_clear(job->reply.content);
        job->reply.failed = false;
        return !begin_write(job, &(struct error){0});
    }
    if (!failed) {
        report_success(job, result);
        return true;
    }
    report_failure(job, result);
    if (job->step != FIRST_WRITE || !slash || slash == path || !slash[1] ||
        !text_equal(json_text_at(result, "status"), "exited"))
        return true;
    job_expect_result(job);
    add_command(job, "mkdir -p", text_copy(job->arena, path, (size_t)(slash - path)));
    return false;
}

const struct tool write_file_tool = {"write_file", describe_write, begin_write, finish_write};
