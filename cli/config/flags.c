/* The table of flags, and look-ups in it. */
#include "cli/config/flags.h"

const struct flag flags[] = {
    {"profile", 'p', "NAME|FILE", FLAG_PROFILE, .help = "the profile to start from"},
    {"set", 0, "SECTION.KEY=VALUE", FLAG_SET, .help = "set any profile key"},
    {"shell", 'c', "TEXT", FLAG_SHELL, .help = "run TEXT with /bin/sh"},
    {"trusted", 0, NULL, FLAG_KEY, KEY_TRUST, "trusted", "the code is trusted"},
    {"untrusted", 0, NULL, FLAG_KEY, KEY_TRUST, "untrusted", "it is not: never use the container"},
    {"backend", 0, "NAME", FLAG_KEY, KEY_BACKEND},
    {"image", 0, "NAME", FLAG_KEY, KEY_IMAGE, .help = "an imported image to use as the root"},
    {"workspace", 'w', "DIR|git|none", FLAG_KEY, KEY_WORKSPACE, .help = "what /work shows"},
    {"write", 0, NULL, FLAG_KEY, KEY_MODE, "rw", "let writes to /work reach the host"},
    {"keep", 0, NULL, FLAG_KEY, KEY_KEEP, "true", "keep them aside, for bx diff and bx apply"},
    {"from", 0, "ID|latest", FLAG_FROM, .help = "continue on top of a kept run, and keep"},
    {"session", 0, "NAME", FLAG_KEY, KEY_SESSION, .help = "a label that groups runs"},
    {"copy-in", 0, "SRC", FLAG_KEY, KEY_COPY_IN,
     .help = "add a file, directory or archive to /work"},
    {"copy-out", 0, "PATH:DEST", FLAG_KEY, KEY_COPY_OUT,
     .help = "bring PATH to a directory or a tar file"},
    {"ro", 0, "SRC[:DST]", FLAG_KEY, KEY_RO, .help = "show a host path, read-only"},
    {"rw", 0, "SRC[:DST]", FLAG_KEY, KEY_RW, .help = "show a host path, writable"},
    {"tmpfs", 0, "PATH[:SIZE]", FLAG_KEY, KEY_TMPFS, .help = "add an empty directory"},
    {"cache", 0, "NAME:PATH", FLAG_KEY, KEY_CACHE,
     .help = "add a directory that is kept between runs"},
    {"socket", 0, "SRC[:DST]", FLAG_KEY, KEY_SOCKET, .help = "grant a Unix socket of the host"},
    {"hide", 0, "PATTERN", FLAG_KEY, KEY_HIDE,
     .help = "hide files in the workspace; !PATTERN shows them"},
    {"chdir", 0, "DIR", FLAG_KEY, KEY_CHDIR, .help = "where the command starts"},
    {"here", 0, NULL, FLAG_KEY, KEY_CHDIR, "host", "start at the project's own path, not in /work"},
    {"env", 'e', "NAME[=VALUE]", FLAG_ENV, .help = "pass a variable, or set one"},
    {"net", 0, "MODE", FLAG_KEY, KEY_NETWORK, .help = "none, allowlist or host"},
    {"allow-host", 0, "HOST[:PORT]", FLAG_KEY, KEY_ALLOWLIST,
     .help = "let the command reach this host"},
    {"add-host", 0, "NAME:ADDRESS", FLAG_KEY, KEY_ADD_HOST,
     .help = "say what address a name stands for"},
    {"publish", 0, "[HOSTPORT:]PORT", FLAG_KEY, KEY_PUBLISH,
     .help = "offer a port on the host's loopback"},
    {"secret", 0, "NAME@HOST[:PORT]", FLAG_KEY, KEY_SECRET,
     .help = "send $NAME to HOST, unseen by the command"},
    {"memory", 'm', "SIZE", FLAG_KEY, KEY_MEMORY, .help = "memory limit"},
    {"cpus", 0, "CORES", FLAG_KEY, KEY_CPU, .help = "CPU limit"},
    {"pids", 0, "COUNT", FLAG_KEY, KEY_PIDS, .help = "limit on processes and threads"},
    {"disk", 0, "SIZE", FLAG_KEY, KEY_SIZE, .help = "room for the command's writes"},
    {"timeout", 't', "TIME", FLAG_KEY, KEY_TIMEOUT, .help = "time limit"},
    {"max-output", 0, "SIZE", FLAG_KEY, KEY_OUTPUT, .help = "output captured for each stream"},
    {"token", 0, "TOKEN|FILE", FLAG_TOKEN, .help = "take the grants from a capability token"},
    {"ceiling", 0, "FILE", FLAG_CEILING, .help = "refuse whatever this profile does not grant"},
    {"json", 0, NULL, FLAG_JSON, .help = "capture the output and print the result as JSON"},
    {"result", 0, "FILE", FLAG_RESULT, .help = "write that result to FILE while output streams"},
    {"timings", 0, NULL, FLAG_TIMINGS, .help = "say where the run's time went"},
    {"quiet", 'q', NULL, FLAG_QUIET, .help = "say nothing of discarded or kept changes"},
    {"help", 'h', NULL, FLAG_HELP, .help = "show this help"},
};
const size_t flag_count = COUNT_OF(flags);

const struct flag *flag_find(const char *name)
{
    for_each_in (flag, flags)
        if (text_equal(flag->name, name))
            return flag;
    return NULL;
}

const struct flag *flag_find_letter(char letter)
{
    for_each_in (flag, flags)
        if (letter && flag->letter == letter)
            return flag;
    return NULL;
}

const struct flag *flag_awaiting_value(const char *word)
{
    for_each_in (flag, flags)
        if (text_after(word, "--") && text_equal(word + 2, flag->name))
            return flag->argument ? flag : NULL;
    for (const struct flag *flag; *word && (flag = flag_find_letter(*++word));)
        if (flag->argument)
            return word[1] ? NULL : flag;
    return NULL;
}

const char *flag_help(struct arena *arena, const struct flag *flag)
{
    if (flag->help)
        return flag->help;
    struct strings words = key_words(arena, &keys[flag->key]);
    struct builder help = {.arena = arena};
    for_each (word, &words)
        builder_format(&help, "%s%s", !help.length ? "" : word[1] ? ", " : " or ", *word);
    return builder_text(&help);
}
