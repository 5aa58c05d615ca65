/* Starts $PAGER, or less. */
#include "cli/report/pager.h"

#include "backends/base/path.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

void pager_open(struct pager *pager)
{
    auto_arena arena = {0};
    const char *command = getenv("PAGER");
    if (!command)
        command = path_search(&arena, "less", "/usr/bin:/bin:/usr/local/bin");
    /* By default less exits at once if the text fits the screen. It always gets -R, to show
     * colours. */
    const char *chosen = getenv("LESS");
    setenv("LESS", chosen ? text_format(&arena, "%s -R", chosen) : "FRX", 1);
    // NOLINTNEXTLINE(cert-env33-c): the user's own setting is shell text
    FILE *pipe = isatty(STDOUT_FILENO) && command && *command ? popen(command, "we") : NULL;
    *pager = (struct pager){pipe ? pipe : stdout, pipe != NULL};
    signal(SIGPIPE, SIG_IGN);
    /* The pager has the terminal, so it alone handles Ctrl-C. */
    if (pipe)
        signal(SIGINT, SIG_IGN);
}

bool pager_close(struct pager *pager, struct error *error)
{
    if (pager->paging) {
        pclose(pager->stream);
        return true;
    }
    return (fflush(pager->stream) == 0 && !ferror(pager->stream)) || errno == EPIPE ||
           fail_errno(error, "cannot write to standard output");
}
