/* The tool `python`. Each call is a command that has the model's code as an argument, so that the
 * tool rules, an approver and the log all see that code. interpreter.py says what it does. */
#include "cli/mcp/tool.h"

/* The Makefile makes these from interpreter.py. */
extern const unsigned char mcp_interpreter[];
extern const size_t mcp_interpreter_size;

/* With -c, the project is first on the path, where a file could replace a standard module. */
#define LOADER "import sys; sys.path = [p for p in sys.path if p]; exec(sys.stdin.read())"
#define FIGURES_FOLLOW "bx: the figures follow as images\n"

enum { MOST_FIGURES = 8, LENGTH_BYTES = 4 };

static json_t *describe(const struct resolved_policy *request)
{
    json_t *input = json_pack(
        "{so so so}", "code", schema_of("string", "Python source."), "timeout",
        schema_of("number", "Seconds. It can only shorten the time limit."), "interpreter",
        schema_of("string", "python3 by default. To use a virtual environment, name its program, "
                            "such as .venv/bin/python. Each has its own variables."));
    return json_pack(
        "{ss ss so so so}", "title", "Run Python in the sandbox", "description",
        "Runs Python in the same sandbox as `run`. Variables and imports last from call to call. "
        "The value of a last expression is printed, and an exception gives its traceback in "
        "`stderr`. Matplotlib figures come back as images. After a timeout or a crash the next "
        "call gets a new interpreter, and `stderr` says so.",
        "inputSchema", schema_of_input(input, "code"), "outputSchema", schema_of_result(),
        "annotations", tool_command_annotations(request, false));
}

static bool add_interpreter(struct job *job, const char *action, struct error *error)
{
    const json_t *given = json_object_get(job->arguments, "interpreter");
    const char *program = "python3";
    if (given && !job_read_word(job, given, "`interpreter`", &program, error))
        return false;
    job->child.input = (const char *)mcp_interpreter;
    job->child.input_length = mcp_interpreter_size;
    job_add(job, "--", program, "-c", LOADER, job->key, action, NULL);
    return true;
}

static bool begin(struct job *job, struct error *error)
{
    const char *code;
    job->queue = "python";
    job_expect_result(job);
    if (!job_check_names(job, "code timeout interpreter", error) ||
        !job_read_word(job, json_object_get(job->arguments, "code"), "`code`", &code, error) ||
        !job_add_timeout(job, error) || !add_interpreter(job, "run", error))
        return false;
    job_add(job, code, NULL);
    return true;
}

/* The code could have put anything there. Returns whether all of it was PNG files. */
static bool add_figures(struct job *job)
{
    const char *next = job->child.out.bytes.data;
    size_t left = job->child.out.bytes.length;
    for (int count = 0; count < MOST_FIGURES && left >= LENGTH_BYTES; count++) {
        size_t length = 0;
        for (int i = 0; i < LENGTH_BYTES; i++, left--)
            length = length << 8 | (unsigned char)*next++;
        if (length > left || length < 8 || !text_after(next, "\x89PNG\r\n\x1a\n"))
            return false;
        reply_add_image(&job->reply, "image/png", next, length);
        next += length;
        left -= length;
    }
    return left == 0 && !job->child.out.truncated;
}

static bool has_figures(const json_t *result)
{
    const json_t *errors = json_object_get(result, "stderr");
    size_t length = json_string_length(errors);
    size_t marker = strlen(FIGURES_FOLLOW);
    return length >= marker &&
           text_equal(json_string_value(errors) + length - marker, FIGURES_FOLLOW);
}

/* Figures would not fit in a result's output, so a second command fetches them. */
static bool finish(struct job *job)
{
    if (job->step == 1) {
        job_reply_with_result(job);
        if (!has_figures(job->reply.result))
            return true;
        job_expect_bytes(job, LARGEST_IMAGES + MOST_FIGURES * LENGTH_BYTES);
        return !add_interpreter(job, "figures", &(struct error){0});
    }
    if (job->child.exit_code != 0 && !job->child.out.truncated)
        reply_add_text(&job->reply, text_format(job->arena, "The figures could not be fetched: %s",
                                                child_complaint(&job->child)));
    else if (!add_figures(job))
        reply_add_text(&job->reply, "A figure is left out, since it is too large or not a PNG.");
    return true;
}

const struct tool python_tool = {"python", describe, begin, finish};
