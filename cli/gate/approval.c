/* Asks a person, on the controlling terminal or through a program. Whatever goes wrong is a no. */
#include "backends/base/clock.h"
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/program.h"
#include "backends/base/units.h"
#include "cli/gate/gate.h"
#include "cli/gate/records.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <termios.h>
#include <unistd.h>

/* Only ASCII, so that nothing can be hidden, reordered or mistaken for something else. */
static void add_line(struct builder *text, const char *label, const char *value)
{
    builder_format(text, "  %-9s ", label);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        builder_format(text, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
    builder_format(text, "\n");
}

/* Paths as they resolve, and every other key that is not at its default. */
static void add_grants(struct builder *text, const struct gate *gate)
{
    static const char *const verbs[] = {"reads", "writes", "connects"};
    for_each (host_access, &gate->request.accesses)
        add_line(text, verbs[host_access->access], host_access->path);
    for (enum key_id key = 0; key < KEY_COUNT; key++) {
        const struct setting *setting = &gate->request.settings.of[key];
        bool shown = keys[key].scope == SCOPE_SANDBOX;
        if (shown && setting->cleared_by && keys[key].fallback)
            add_line(text, "with", text_format(gate->arena, "%s cleared", keys[key].name));
        for_each (value, setting)
            if (shown && (key == KEY_TRUST || !text_equal(value->origin, ORIGIN_DEFAULT)))
                add_line(text, "with",
                         text_format(gate->arena, "%s = %s", keys[key].name, value->text));
    }
}

static const char *command_of(const struct gate *gate)
{
    if (gate->argv)
        return text_shell_command(gate->arena, gate->argv);
    if (gate->subject == SUBJECT_USE)
        return text_format(gate->arena, "none; this is for bx %s", gate->subcommand);
    return text_format(gate->arena, "any that the tool rules allow, until it ends (ttl: %s)",
                       settings_value(&gate->request.settings, KEY_TTL)->text);
}

static const char *question(const struct gate *gate)
{
    struct builder text = {.arena = gate->arena};
    builder_format(&text, "\nbx: this needs your approval\n");
    for_each (concern, &gate->concerns)
        add_line(&text, "because", *concern);
    add_grants(&text, gate);
    if (gate->sandbox)
        add_line(&text, "sandbox", gate->sandbox);
    add_line(&text, "command", command_of(gate));
    builder_format(&text, "Allow it? [y/N] ");
    return text.data;
}

static bool ask_terminal(const struct gate *gate, struct error *error)
{
    char answer[16] = "";
    auto_fd terminal = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || tcgetpgrp(terminal) != getpgrp()) {
        error_set(error, "it needs approval, since %s, and there is no terminal to ask on",
                  gate->concerns.items[0]);
        return fail_advising(
            error, "narrow it, or set gate.approver or gate.approve_from; see bx-gate(7)");
    }
    const char *text = question(gate);
    /* What was typed before the question is no answer to it. */
    if (tcflush(terminal, TCIFLUSH) < 0 || !fd_write_all(terminal, text, strlen(text)))
        return fail_errno(error, "cannot ask for approval");
    if (poll(&(struct pollfd){terminal, POLLIN, 0}, 1, (int)gate->rules.approval_ms) <= 0) {
        fd_write_all(terminal, "\n", 1);
        return fail(error, "nobody approved it within %s",
                    units_duration(gate->arena, gate->rules.approval_ms));
    }
    bool read_one = read(terminal, answer, sizeof answer - 1) > 0;
    tcflush(terminal, TCIFLUSH);
    return (read_one &&
            text_in_list(text_trim(gate->arena, answer, strlen(answer)), "y Y yes Yes YES", ' ')) ||
           fail(error, "it was not approved");
}

static bool ask_program(const struct gate *gate, struct error *error)
{
    const char *request = json_line(gate->arena, json_of_request(gate));
    auto_fd input = memfd_create("request", MFD_CLOEXEC);
    struct program_call call = {
        .argv = (const char *[]){"/bin/sh", "-c", "--", gate->rules.approver, NULL},
        .environment = (const char *const *)environ,
        .input = input,
        .output = STDERR_FILENO,
        .own_errors = true,
        .timeout_ms = (int)gate->rules.approval_ms};
    if (input < 0 || !fd_write_all(input, request, strlen(request)) ||
        lseek(input, 0, SEEK_SET) < 0 || !program_output(gate->arena, &call))
        return fail_errno(error, "cannot run the approver");
    if (call.timed_out)
        return fail(error, "the approver gave no answer within %s",
                    units_duration(gate->arena, gate->rules.approval_ms));
    return call.status == 0 || fail(error, "the approver did not approve it");
}

bool approval_ask(const struct gate *gate, struct error *error)
{
    return gate->rules.approver ? ask_program(gate, error) : ask_terminal(gate, error);
}
