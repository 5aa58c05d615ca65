/* Starts QEMU, and keeps the end of its console. */
#include "backends/microvm/bridge/emulator.h"

#include "backends/base/fd.h"
#include "backends/microvm/descriptors.h"
#include "backends/microvm/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TAIL_SIZE = 640, PANIC_LINE = 160 };

static bool open_link(int *ours, int number)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    auto_fd theirs = ends[1];
    *ours = ends[0];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 && dup2(theirs, number) >= 0;
}

static _Noreturn void become_qemu(char *const *argv)
{
    static const char *const environment[] = {"LD_PRELOAD=" VM_PRELOAD, NULL};
    sigset_t none;
    sigemptyset(&none);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(null, 0) >= 0 && dup2(null, 1) >= 0 && dup2(FD_CONSOLE, 2) >= 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(argv[0], argv, (char *const *)environment);
    perror("cannot execute QEMU");
    _exit(EXIT_BX_ERROR);
}

bool emulator_start(struct emulator *emulator, char *const *argv, struct error *error)
{
    pid_t child = -1;
    if (!open_link(&emulator->wire, FD_WIRE) || !open_link(&emulator->monitor, FD_MONITOR) ||
        !open_link(&emulator->console, FD_CONSOLE) || (child = fork()) < 0)
        return fail_errno(error, "cannot start it");
    if (child == 0)
        become_qemu(argv);
    for (int number = FD_WIRE; number <= FD_CONSOLE; number++)
        close(number);
    return true;
}

void emulator_read_console(struct emulator *emulator)
{
    char chunk[CONSOLE_SIZE / 2];
    ssize_t got = 1;
    for (int round = 0; round < 64 && got > 0; round++) {
        got = read(emulator->console, chunk, sizeof chunk);
        size_t length = (size_t)MAX(got, 0);
        size_t kept = MIN(emulator->log_length, CONSOLE_SIZE - length);
        memmove(emulator->log, emulator->log + emulator->log_length - kept, kept);
        for (size_t i = 0; i < length; i++)
            emulator->log[kept + i] = (char)(chunk[i] ? chunk[i] : ' ');
        emulator->log_length = kept + length;
        emulator->log[emulator->log_length] = '\0';
    }
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(&emulator->console);
}

const char *emulator_console_tail(struct emulator *emulator, struct arena *arena)
{
    emulator_read_console(emulator);
    struct builder words = {.arena = arena};
    const char *tail = emulator->log + emulator->log_length - MIN(emulator->log_length, TAIL_SIZE);
    const char *panic = strstr(emulator->log, "Kernel panic");
    if (panic && panic < tail)
        builder_format(&words, "%.*s | ...", (int)MIN(strcspn(panic, "\r\n"), PANIC_LINE), panic);
    struct strings lines = text_split(arena, tail, "\r\n");
    for_each (line, &lines)
        builder_format(&words, "%s%s", words.length ? " | " : "",
                       text_trim(arena, *line, strlen(*line)));
    return builder_text(&words);
}
