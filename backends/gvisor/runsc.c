/* Finds runsc and asks it about itself. */
#include "backends/gvisor/runsc.h"

#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/base/program.h"
#include "backends/gvisor/cache.h"

#include <stdlib.h>

/* Not the caller's PATH, which may lead into a project: runsc is asked its version unjailed. */
#define PLACES "/usr/local/bin:/usr/bin:/usr/local/sbin:/usr/sbin"
#define INSTALL                                                                                    \
    "install it with `sudo apt-get install runsc` or from https://gvisor.dev, or name it in "      \
    "BX_RUNSC"

enum { LONGEST_ANSWER = 1 << 20 };

/* All that `runsc ARGUMENT` prints, or NULL. */
static const char *ask(struct arena *arena, const char *path, const char *argument)
{
    return program_output(arena,
                          &(struct program_call){.argv = (const char *[]){path, argument, NULL}});
}

/* The first line of --version, then the flags. */
static const char *ask_all(struct arena *arena, const char *path)
{
    const char *version = ask(arena, path, "--version");
    const char *flags = version ? ask(arena, path, "flags") : NULL;
    return flags ? text_format(arena, "%.*s\n%s", (int)strcspn(version, "\n"), version, flags)
                 : NULL;
}

static bool is_whole(const char *answers)
{
    return answers && text_after(answers, "runsc version ") && strstr(answers, "-rootless");
}

/* Asking takes a third as long as a whole run. */
static const char *describe(struct arena *arena, const char *path)
{
    struct runsc_record record = runsc_record_open(arena, path, "flags");
    const char *answers = runsc_record_read(&record);
    if (!is_whole(answers) && is_whole(answers = ask_all(arena, path)))
        runsc_record_write(&record, answers);
    fd_close(&record.store);
    return answers;
}

long runsc_date_of(const char *version)
{
    for (const char *at = version; (at = strstr(at, "20")); at++)
        if (strspn(at, "0123456789") >= 8)
            return strtol((char[]){at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], 0}, NULL,
                          10);
    return 0;
}

bool runsc_find(struct runsc *runsc, struct arena *arena, struct error *error)
{
    const char *named = getenv("BX_RUNSC");
    const char *path = named && *named ? named : path_search(arena, "runsc", PLACES);
    const char *answers = NULL;
    if (!path)
        error_set(error, "gVisor's runsc is not installed");
    else if (*path != '/')
        error_set(error, "BX_RUNSC is not an absolute path");
    else if (!(runsc->path = path_real(arena, path)) || !(answers = describe(arena, runsc->path)))
        error_set_errno(error, "cannot run gVisor's runsc at %s", path);
    else if (!text_after(answers, "runsc version "))
        error_set(error, "%s is not gVisor's runsc", path);
    else {
        const char *version = text_after(answers, "runsc version ");
        runsc->version = text_copy(arena, version, strcspn(version, "\n"));
        runsc->date = runsc_date_of(runsc->version);
        runsc->offered = answers;
        return true;
    }
    return fail_advising(error, INSTALL);
}

/* Where the help for this flag begins, or NULL. */
static const char *find_flag(const struct runsc *runsc, const char *flag)
{
    size_t length = strcspn(flag, "=");
    for (const char *at = runsc->offered; (at = strstr(at, "\n  -")); at++) {
        const char *name = at + 3 + strspn(at + 3, "-");
        if (strncmp(name, flag, length) == 0 && strchr(" \t\n", name[length]))
            return name;
    }
    return NULL;
}

bool runsc_offers(const struct runsc *runsc, const char *flag)
{
    return find_flag(runsc, flag) != NULL;
}

const char *runsc_platform(const struct runsc *runsc, struct arena *arena)
{
    static const char lead[] = "(default \"";
    const char *help = find_flag(runsc, "platform");
    const char *next = help ? strstr(help, "\n  -") : NULL;
    const char *found = help ? strstr(help, lead) : NULL;
    if (!found || (next && found > next))
        return "unknown";
    found += strlen(lead);
    return text_copy(arena, found, strcspn(found, "\"\n"));
}

bool runsc_flags(const struct runsc *runsc, bool host_network, struct arena *arena,
                 struct strings *flags, struct error *error)
{
    /* The platform is left to runsc, which picks systrap where it has it and ptrace before that. */
    const struct {
        const char *flag, *older;
        bool needed;
    } wanted[] = {
        {"rootless", NULL, true},
        {"ignore-cgroups", NULL, true},
        {host_network ? "network=host" : "network=none", NULL, true},
        /* For the channel and for --socket. Which sockets exist is the jail's business. */
        {"host-uds=open", "fsgofer-host-uds", true},
        /* Writes belong on the jail's disk, where they are limited and counted. */
        {"overlay2=none", NULL, false},
        /* Files are then opened by the gofer, outside the process that runs the guest. */
        {"directfs=false", NULL, false},
    };
    for_each_in (choice, wanted) {
        const char *flag = runsc_offers(runsc, choice->flag)                     ? choice->flag
                           : choice->older && runsc_offers(runsc, choice->older) ? choice->older
                                                                                 : NULL;
        if (flag) {
            vector_push(arena, flags, text_format(arena, "--%s", flag));
        } else if (choice->needed) {
            error_set(error, "runsc %s has no --%s", runsc->version, choice->flag);
            return fail_advising(error, "install a release of December 2022 or later");
        }
    }
    return true;
}
