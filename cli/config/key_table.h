/* The key table: one row for each key of a profile, in the order of `bx profile show`.
 *
 * keys.h includes this file to make enum key_id, and keys.c to make the array. keys.h explains the
 * columns. A row starts with the key's constant, name, type and default. Its last line is for the
 * gate, and whatever that line leaves out is as restricted as it can be. */

// clang-format off
KEY(KEY_VERSION, "sandbox.version", TYPE_COUNT, "1", .least = 1, .most = 1,
    .changes = CHANGES_PERMISSIONS)
/* profiles.c follows this key itself, and never stores its value. */
KEY(KEY_EXTENDS, "sandbox.extends", TYPE_TEXT)
KEY(KEY_TRUST, "sandbox.trust", TYPE_CHOICE, "trusted", .words = "trusted untrusted",
    FIELD(untrusted),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LOWER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_BACKEND, "sandbox.backend", TYPE_CHOICE, "auto", .words = "auto",
    .add_words = add_backend_names, FIELD(backend),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_PIN_CHANGED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_SNAPSHOT, "sandbox.snapshot", TYPE_BOOLEAN, "true", FIELD(snapshot),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_HIGHER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_SESSION, "sandbox.session", TYPE_TEXT, "none", .words = "none", FIELD(session),
    .set_by = SET_BY_REQUEST, .wider = WIDER_NEVER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_IMAGE, "sandbox.image", TYPE_TEXT, "none", .words = "none", FIELD(image),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_PIN_CHANGED, .changes = CHANGES_PROGRAMS)

KEY(KEY_READ_ONLY_ROOT, "security.read_only_root_fs", TYPE_FIXED, "true",
    .changes = CHANGES_PERMISSIONS)
KEY(KEY_NO_NEW_PRIVILEGES, "security.no_new_privileges", TYPE_FIXED, "true",
    .changes = CHANGES_PERMISSIONS)
KEY(KEY_CAP_DROP, "security.cap_drop", TYPE_FIXED, "ALL",
    .changes = CHANGES_PERMISSIONS)
KEY(KEY_USER, "security.user", TYPE_USER, "10001:10001",
    .set_by = SET_BY_REQUEST, .wider = WIDER_NEVER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_SECCOMP, "security.seccomp", TYPE_CHOICE, "default", .words = "default strict",
    FIELD(seccomp_strict),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LOWER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_SECCOMP_ALLOW, "security.seccomp_allow", TYPE_SYSCALL, .list = true, FIELD(seccomp_allow),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_ITEM_ADDED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_SECCOMP_DENY, "security.seccomp_deny", TYPE_SYSCALL, .list = true, FIELD(seccomp_deny),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_ITEM_DROPPED, .changes = CHANGES_PERMISSIONS,
    .narrow = NARROW_BY_ADDING)
KEY(KEY_APPARMOR, "security.apparmor", TYPE_TEXT, "none", .words = "none", FIELD(apparmor),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_PIN_CHANGED, .changes = CHANGES_PERMISSIONS)

KEY(KEY_WORKSPACE, "filesystem.workspace", TYPE_HOST_PATH, "auto", .words = "auto none git",
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_BEHAVIOUR,
    .narrow = NARROW_WORKSPACE)
KEY(KEY_MODE, "filesystem.mode", TYPE_CHOICE, "cow", .words = "cow copy ro rw", FIELD(mode),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_BEHAVIOUR,
    .narrow = NARROW_NEVER)
KEY(KEY_SIZE, "filesystem.size", TYPE_SIZE, "512Mi", .least = 64 * KIB, .most = MOST_BYTES,
    FIELD(disk_bytes),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_HIGHER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_RO, "filesystem.ro", TYPE_MOUNT, .list = true, GRANT(GRANT_RO),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_MOUNTS)
KEY(KEY_RW, "filesystem.rw", TYPE_MOUNT, .list = true, GRANT(GRANT_RW),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_MOUNTS)
/* A token's tmpfs may cover a part of its workspace, which dropping the tmpfs would show. */
KEY(KEY_TMPFS, "filesystem.tmpfs", TYPE_TMPFS, .list = true, .least = 4 * KIB, .most = MOST_BYTES,
    GRANT(GRANT_TMPFS),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_TOKEN_ITEM_DROPPED, .changes = CHANGES_MOUNTS)
KEY(KEY_CACHE, "filesystem.cache", TYPE_CACHE, .list = true, GRANT(GRANT_CACHE),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_CACHE_NAMES, .changes = CHANGES_MOUNTS)
KEY(KEY_SOCKET, "filesystem.socket", TYPE_MOUNT, .list = true, GRANT(GRANT_SOCKET),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_MOUNTS)
KEY(KEY_HIDE, "filesystem.hide", TYPE_PATTERN, SECRET_FILES, .list = true, FIELD(hide),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_HIDE_PATTERNS, .changes = CHANGES_BEHAVIOUR,
    .narrow = NARROW_HIDE_PATTERNS)
KEY(KEY_TOOLCHAINS, "filesystem.toolchains", TYPE_CHOICE, "auto", .words = "none auto",
    FIELD(toolchains),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_HIGHER, .changes = CHANGES_BEHAVIOUR)
KEY(KEY_PACKAGE_CACHES, "filesystem.package_caches", TYPE_CHOICE, "none", .words = "none cow",
    FIELD(package_caches),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_HIGHER, .changes = CHANGES_BEHAVIOUR)
KEY(KEY_CHDIR, "filesystem.chdir", TYPE_TEXT, "/work", .words = "auto host",
    .set_by = SET_BY_REQUEST, .wider = WIDER_NEVER, .changes = CHANGES_BEHAVIOUR)
KEY(KEY_KEEP, "filesystem.keep", TYPE_BOOLEAN, "false", FIELD(keep),
    .set_by = SET_BY_REQUEST, .wider = WIDER_NEVER, .changes = CHANGES_BEHAVIOUR)
KEY(KEY_COPY_IN, "filesystem.copy_in", TYPE_COPY_IN, .list = true, FIELD(copy_in),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_BEHAVIOUR)
KEY(KEY_COPY_OUT, "filesystem.copy_out", TYPE_COPY_OUT, .list = true,
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_PATHS, .changes = CHANGES_BEHAVIOUR)

KEY(KEY_ENV_PASS, "env.pass", TYPE_VARIABLE, "PATH, TERM, LANG, LANGUAGE, LC_*, TZ", .list = true,
    FIELD(env_pass),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_VARIABLES, .changes = CHANGES_BEHAVIOUR,
    .narrow = NARROW_VARIABLES)
KEY(KEY_ENV_SET, "env.NAME", TYPE_ASSIGNMENT, .list = true, FIELD(env_set),
    .set_by = SET_BY_REQUEST, .wider = WIDER_NEVER, .changes = CHANGES_VARIABLES)

KEY(KEY_NETWORK, "network.mode", TYPE_CHOICE, "none", .words = "none host allowlist",
    FIELD(network),
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_NETWORK_MODE, .changes = CHANGES_PERMISSIONS)
KEY(KEY_ALLOWLIST, "network.egress_allowlist", TYPE_HOST, .list = true,
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_HOSTS, .changes = CHANGES_PERMISSIONS)
KEY(KEY_ADD_HOST, "network.add_host", TYPE_ADDED_HOST, .list = true,
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_ADDED_HOSTS, .changes = CHANGES_PERMISSIONS)
KEY(KEY_PUBLISH, "network.publish", TYPE_PORTS, .list = true,
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_HOST_PORTS, .changes = CHANGES_PERMISSIONS)
KEY(KEY_CA_FILE, "network.ca_file", TYPE_HOST_PATH, "none", .words = "none", FIELD(ca_file),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_OWN_VALUE, .changes = CHANGES_PERMISSIONS,
    .narrow = NARROW_ALWAYS)

KEY(KEY_MEMORY, "resource_limits.memory", TYPE_SIZE, "1Gi", .words = "none", .least = 4 * MIB,
    .most = MOST_BYTES, FIELD(memory_bytes),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_CPU, "resource_limits.cpu", TYPE_CORES, "1.0", .words = "none", .least = 10,
    .most = 1024000, FIELD(millicores),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_PIDS, "resource_limits.pids", TYPE_COUNT, "128", .words = "none", .least = 1,
    .most = 4000000, FIELD(pids),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_TIMEOUT, "resource_limits.timeout", TYPE_DURATION, "300s", .words = "none", .least = 1,
    .most = 365 * DAY_MS, FIELD(timeout_ms),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS)
KEY(KEY_IDLE, "resource_limits.idle", TYPE_DURATION, "1800s", .words = "none", .least = 1,
    .most = 365 * DAY_MS, FIELD(idle_ms),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS,
    .only_live = true)
KEY(KEY_TTL, "resource_limits.ttl", TYPE_DURATION, "86400s", .words = "none", .least = 1,
    .most = 365 * DAY_MS, FIELD(ttl_ms),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LIMIT_RAISED, .changes = CHANGES_PERMISSIONS,
    .only_live = true)
KEY(KEY_REQUIRE_HARD, "resource_limits.require_hard", TYPE_BOOLEAN, "false", FIELD(require_hard),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_LOWER, .changes = CHANGES_PERMISSIONS)
KEY(KEY_OUTPUT, "resource_limits.output", TYPE_SIZE, "1Mi", .most = 256 * MIB, FIELD(output_bytes),
    .set_by = SET_BY_REQUEST, .wider = WIDER_IF_HIGHER, .changes = CHANGES_PERMISSIONS)

KEY(KEY_TOOLS_ALLOW, "tools.allow", TYPE_RULE, .list = true,
    .scope = SCOPE_TOOLS, .set_by = SET_BY_REQUEST, .wider = WIDER_BY_ALLOW_RULES)
KEY(KEY_TOOLS_ASK, "tools.ask", TYPE_RULE, .list = true,
    .scope = SCOPE_TOOLS, .set_by = SET_BY_REQUEST, .wider = WIDER_IF_ITEM_DROPPED)
KEY(KEY_TOOLS_DENY, "tools.deny", TYPE_RULE, .list = true,
    .scope = SCOPE_TOOLS, .set_by = SET_BY_REQUEST, .wider = WIDER_IF_ITEM_DROPPED)
KEY(KEY_TOOLS_HELPERS, "tools.helpers", TYPE_PROGRAM, .list = true,
    .scope = SCOPE_TOOLS, .set_by = SET_BY_REQUEST, .wider = WIDER_BY_HELPERS)

KEY(KEY_APPROVE_FROM, "gate.approve_from", TYPE_CHOICE, "L3", .words = "L0 L1 L2 L3 never",
    .scope = SCOPE_GATE, .wider = WIDER_IF_HIGHER)
KEY(KEY_APPROVER, "gate.approver", TYPE_TEXT, "terminal", .words = "terminal",
    .scope = SCOPE_GATE, .wider = WIDER_IF_OWN_VALUE)
KEY(KEY_APPROVAL_TIMEOUT, "gate.approval_timeout", TYPE_DURATION, "300s", .least = 1,
    .most = DAY_MS,
    .scope = SCOPE_GATE, .wider = WIDER_NEVER)
KEY(KEY_MAX_LEVEL, "gate.max_level", TYPE_CHOICE, "L3", .words = "L0 L1 L2 L3",
    .scope = SCOPE_GATE, .wider = WIDER_IF_HIGHER)
KEY(KEY_REQUIRE_TOKEN, "gate.require_token", TYPE_BOOLEAN, "false",
    .scope = SCOPE_GATE, .wider = WIDER_IF_LOWER)
KEY(KEY_KEYS, "gate.keys", TYPE_TEXT, .list = true,
    .scope = SCOPE_GATE, .wider = WIDER_IF_ITEM_ADDED)
KEY(KEY_WIDENING, "gate.widening", TYPE_CHOICE, "refuse", .words = "refuse ask",
    .scope = SCOPE_GATE, .wider = WIDER_IF_HIGHER)

KEY(KEY_AUDIT, "audit.mode", TYPE_CHOICE, "on", .words = "off on required",
    .scope = SCOPE_GATE, .wider = WIDER_IF_LOWER)

KEY(KEY_SECRET, "secret.NAME.hosts", TYPE_SECRET, .list = true,
    .set_by = SET_BY_REQUEST, .wider = WIDER_BY_SECRET_HOSTS, .changes = CHANGES_PERMISSIONS)
/* A source can name a program to run on the host, so not even approval lets a request choose it. */
KEY(KEY_SECRET_SOURCE, "secret.NAME.from", TYPE_SECRET_SOURCE, .list = true,
    .set_by = SET_BY_REQUEST_WITHIN_BOUNDS, .wider = WIDER_BY_SECRET_SOURCES,
    .changes = CHANGES_PERMISSIONS, .narrow = NARROW_SECRET_SOURCES)
// clang-format on
