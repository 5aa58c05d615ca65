/* The table, and look-ups in it. */
#include "cli/config/keys.h"

#include "backends/base/units.h"

#include <ctype.h>

#define SECRET_FILES                                                                               \
    ".env, .env.*, .ssh, .aws, .azure, .gnupg, .kube, .netrc, .npmrc, .pypirc, .pgpass, "          \
    ".git-credentials, .vault-token, id_rsa*, id_dsa*, id_ecdsa*, id_ed25519*, *.pem, *.key, "     \
    "*.p12, *.pfx, *.ppk, *.jks, !*.pub, !.env*.example, !.env*.sample, !.env*.template, "         \
    "!.env*.dist"

#define YEAR_MS (UINT64_C(365) * 24 * 3600 * 1000)
#define MOST_BYTES (1024 * 1024 * GIB)

const struct key keys[KEY_COUNT] = {
    [KEY_VERSION] = {"sandbox.version", TYPE_COUNT, "1", .least = 1, .most = 1},
    [KEY_EXTENDS] = {"sandbox.extends", TYPE_TEXT, NULL},
    [KEY_TRUST] = {"sandbox.trust", TYPE_CHOICE, "trusted", .words = "trusted untrusted"},
    [KEY_BACKEND] = {"sandbox.backend", TYPE_CHOICE, "auto",
                     .words = "auto container gvisor microvm wasm"},
    [KEY_SNAPSHOT] = {"sandbox.snapshot", TYPE_BOOLEAN, "true"},
    [KEY_SESSION] = {"sandbox.session", TYPE_TEXT, "none", .words = "none"},
    [KEY_IMAGE] = {"sandbox.image", TYPE_TEXT, "none", .words = "none"},

    [KEY_READ_ONLY_ROOT] = {"security.read_only_root_fs", TYPE_FIXED, "true"},
    [KEY_NO_NEW_PRIVILEGES] = {"security.no_new_privileges", TYPE_FIXED, "true"},
    [KEY_CAP_DROP] = {"security.cap_drop", TYPE_FIXED, "ALL"},
    [KEY_USER] = {"security.user", TYPE_USER, "10001:10001"},
    [KEY_SECCOMP] = {"security.seccomp", TYPE_CHOICE, "default", .words = "default strict"},
    [KEY_SECCOMP_ALLOW] = {"security.seccomp_allow", TYPE_SYSCALL, "", .list = true},
    [KEY_SECCOMP_DENY] = {"security.seccomp_deny", TYPE_SYSCALL, "", .list = true},
    [KEY_APPARMOR] = {"security.apparmor", TYPE_TEXT, "none", .words = "none"},

    [KEY_WORKSPACE] = {"filesystem.workspace", TYPE_TEXT, "auto", .words = "auto none git"},
    [KEY_MODE] = {"filesystem.mode", TYPE_CHOICE, "cow", .words = "cow copy ro rw"},
    [KEY_SIZE] = {"filesystem.size", TYPE_SIZE, "512Mi", .least = 64 * KIB, .most = MOST_BYTES},
    [KEY_RO] = {"filesystem.ro", TYPE_MOUNT, "", .list = true},
    [KEY_RW] = {"filesystem.rw", TYPE_MOUNT, "", .list = true},
    [KEY_TMPFS] = {"filesystem.tmpfs", TYPE_TMPFS, "", .list = true, .least = 4 * KIB,
                   .most = MOST_BYTES},
    [KEY_CACHE] = {"filesystem.cache", TYPE_CACHE, "", .list = true},
    [KEY_SOCKET] = {"filesystem.socket", TYPE_MOUNT, "", .list = true},
    [KEY_HIDE] = {"filesystem.hide", TYPE_PATTERN, SECRET_FILES, .list = true},
    [KEY_TOOLCHAINS] = {"filesystem.toolchains", TYPE_CHOICE, "auto", .words = "none auto"},
    [KEY_PACKAGE_CACHES] = {"filesystem.package_caches", TYPE_CHOICE, "none", .words = "none cow"},
    [KEY_CHDIR] = {"filesystem.chdir", TYPE_TEXT, "/work", .words = "auto"},
    [KEY_KEEP] = {"filesystem.keep", TYPE_BOOLEAN, "false"},
    [KEY_COPY_IN] = {"filesystem.copy_in", TYPE_TEXT, "", .list = true},
    [KEY_COPY_OUT] = {"filesystem.copy_out", TYPE_COPY_OUT, "", .list = true},

    [KEY_ENV_PASS] = {"env.pass", TYPE_VARIABLE, "PATH, TERM, LANG, LANGUAGE, LC_*, TZ",
                      .list = true},
    [KEY_ENV_SET] = {"env.NAME", TYPE_ASSIGNMENT, "", .list = true},

    [KEY_NETWORK] = {"network.mode", TYPE_CHOICE, "none", .words = "none host allowlist"},
    [KEY_ALLOWLIST] = {"network.egress_allowlist", TYPE_HOST, "", .list = true},
    [KEY_ADD_HOST] = {"network.add_host", TYPE_ADDED_HOST, "", .list = true},
    [KEY_PUBLISH] = {"network.publish", TYPE_PORTS, "", .list = true},
    [KEY_CA_FILE] = {"network.ca_file", TYPE_TEXT, "none", .words = "none"},

    [KEY_MEMORY] = {"resource_limits.memory", TYPE_SIZE, "1Gi", .words = "none", .least = 4 * MIB,
                    .most = MOST_BYTES},
    [KEY_CPU] = {"resource_limits.cpu", TYPE_CORES, "1.0", .words = "none", .least = 10,
                 .most = 1024000},
    [KEY_PIDS] = {"resource_limits.pids", TYPE_COUNT, "128", .words = "none", .least = 1,
                  .most = 4000000},
    [KEY_TIMEOUT] = {"resource_limits.timeout", TYPE_DURATION, "300s", .words = "none", .least = 1,
                     .most = YEAR_MS},
    [KEY_REQUIRE_HARD] = {"resource_limits.require_hard", TYPE_BOOLEAN, "false"},
    [KEY_OUTPUT] = {"resource_limits.output", TYPE_SIZE, "1Mi", .most = 256 * MIB},

    [KEY_TOOLS_ALLOW] = {"tools.allow", TYPE_RULE, "", .list = true},
    [KEY_TOOLS_ASK] = {"tools.ask", TYPE_RULE, "", .list = true},
    [KEY_TOOLS_DENY] = {"tools.deny", TYPE_RULE, "", .list = true},
    [KEY_TOOLS_HELPERS] = {"tools.helpers", TYPE_RULE, "", .list = true},

    [KEY_APPROVE_FROM] = {"gate.approve_from", TYPE_CHOICE, "L3", .words = "L0 L1 L2 L3 never"},
    [KEY_APPROVER] = {"gate.approver", TYPE_TEXT, "terminal", .words = "terminal"},
    [KEY_APPROVAL_TIMEOUT] = {"gate.approval_timeout", TYPE_DURATION, "300s", .least = 1,
                              .most = YEAR_MS / 365},
    [KEY_MAX_LEVEL] = {"gate.max_level", TYPE_CHOICE, "L3", .words = "L0 L1 L2 L3"},
    [KEY_REQUIRE_TOKEN] = {"gate.require_token", TYPE_BOOLEAN, "false"},
    [KEY_KEYS] = {"gate.keys", TYPE_TEXT, "", .list = true},
    [KEY_WIDENING] = {"gate.widening", TYPE_CHOICE, "refuse", .words = "refuse ask"},
    [KEY_AUDIT] = {"audit.mode", TYPE_CHOICE, "on", .words = "off on required"},

    [KEY_SECRET] = {"secret.NAME.hosts", TYPE_SECRET, "", .list = true},
    [KEY_SECRET_SOURCE] = {"secret.NAME.from", TYPE_SECRET_SOURCE, "", .list = true},
};

const struct flag flags[] = {
    {"profile", 'p', "NAME|FILE", FLAG_PROFILE, .help = "the profile to start from"},
    {"set", 0, "SECTION.KEY=VALUE", FLAG_SET, .help = "set any profile key"},
    {"shell", 'c', "TEXT", FLAG_SHELL, .help = "run TEXT with /bin/sh"},
    {"trusted", 0, NULL, FLAG_KEY, KEY_TRUST, "trusted", "the code is trusted"},
    {"untrusted", 0, NULL, FLAG_KEY, KEY_TRUST, "untrusted", "it is not: never use the container"},
    {"backend", 0, "NAME", FLAG_KEY, KEY_BACKEND,
     .help = "auto, container, gvisor, microvm or wasm"},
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

bool key_find(struct arena *arena, const char *name, enum key_id *id, struct error *error)
{
    char *plain = text_format(arena, "%s", name);
    for (char *at = plain; *at; at++)
        *at = (char)(*at == '-' || *at == ' ' ? '_' : tolower((unsigned char)*at));
    for (*id = 0; *id < KEY_COUNT; (*id)++)
        if (text_equal(plain, keys[*id].name))
            return true;

    /* The right key in the wrong section is nearer than any respelling, and so is a key's flag. */
    const char *last = strrchr(plain, '.') ? strrchr(plain, '.') + 1 : plain;
    struct strings all = {0};
    struct strings same_key = {0};
    for_each_in (key, keys) {
        if (key->type < TYPE_ASSIGNMENT)
            vector_push(arena, &all, key->name);
        if (text_equal(strchr(key->name, '.') + 1, last))
            vector_push(arena, &same_key, key->name);
    }
    for_each_in (flag, flags)
        if (flag->action == FLAG_KEY && text_equal(flag->name, last))
            vector_push(arena, &same_key, keys[flag->key].name);
    return fail(error, "unknown key '%.200s'; did you mean '%s'?", name,
                text_nearest(plain, same_key.count > 0 ? &same_key : &all));
}

const struct flag *flag_find(struct arena *arena, const char *name, struct error *error)
{
    for_each_in (flag, flags)
        if (text_equal(flag->name, name))
            return flag;
    struct strings names = {0};
    for_each_in (flag, flags)
        vector_push(arena, &names, flag->name);
    error_set(error, "unknown option '--%.200s'; did you mean '--%s'?", name,
              text_nearest(name, &names));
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
