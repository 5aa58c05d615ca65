/* Faults as text, which is how the probe reports them and how they are cached. */
#include "backends/gvisor/faults.h"

const char *fault_name(enum fault fault)
{
    static const char *const names[FAULT_COUNT] = {[FAULT_NO_AUTOMOUNT] = "no-automount",
                                                   [FAULT_LINK_XATTR] = "link-xattr",
                                                   [FAULT_SOCKET_BLOCKING] = "socket-blocking",
                                                   [FAULT_SIGPIPE] = "sigpipe",
                                                   [FAULT_DEV_TTY] = "dev-tty",
                                                   [FAULT_TTY_NAME] = "tty-name"};
    return names[fault];
}

static const char *line_for(struct arena *arena, enum fault fault, bool present)
{
    return text_format(arena, "%s %s", fault_name(fault), present ? "broken" : "works");
}

const char *faults_format(struct arena *arena, const struct faults *faults)
{
    struct builder text = {.arena = arena};
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        builder_format(&text, "%s\n", line_for(arena, fault, faults->has[fault]));
    return builder_text(&text);
}

bool faults_parse(struct faults *faults, struct arena *arena, const char *text)
{
    bool whole = true;
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        faults->has[fault] = !text_in_list(line_for(arena, fault, false), text, '\n');
        whole &= faults->has[fault] == text_in_list(line_for(arena, fault, true), text, '\n');
    }
    return whole;
}
