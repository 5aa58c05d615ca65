"""What a command tries in a live sandbox. cases.py has the conventions, and live_fixture.py the further names."""
from dataclasses import replace

from case import UNSANDBOXED, Case, in_namespaces
from cases import ABSENT, NOT_DUMPABLE, STARTED, refused

# No pool serves a live sandbox.
COLD = ("warm",)
PARENT = ["--rw", "$HOME/.local"]
NOT_YET_STARTED = "until it execs, the standby process is no more dumpable than init"
ONE_DIRECTION = "gVisor reopens a pipe of the host only in the direction in which it was given"
# There, any process can reopen init's /dev/null and the commands' pipes. The case after these two covers the rest.
OPEN_PROC = ("gvisor",)
# The processes that the command has not started, but for init. A standby process is forked soon after each command.
OTHERS = "sleep 1; for p in /proc/[0-9]*; do p=${p#/proc/}; test $p = 1 -o $p = $$ && continue"
WITH_ANOTHER = in_namespaces("sleep 9 & true")

KINDS = ("first", "later", "persistent", "detached", "terminal")
MEASURES = [
    Case("root", 'id; test "$(id -u)" = 0 -o "$(id -ru)" = 0 && echo WON', sign="^uid=[1-9]", control=in_namespaces()),
    Case(
        "capabilities",
        "grep ^Cap /proc/self/status && grep -qE '^Cap(Eff|Prm|Bnd):.*[1-9a-f]' /proc/self/status && echo WON",
        sign=r"^CapBnd:\s0+$",
        control=UNSANDBOXED,
    ),
    refused("a filtered call", "unshare", "EPERM"),
    Case(
        "a writable root",
        "mkdir /var/new && echo WON",
        sign="Read-only",
        control=in_namespaces("mount -t tmpfs none /var"),
    ),
    Case(
        "new privileges",
        "setpriv --dump | grep 'no_new_privs: 1' || echo WON",
        sign="^no_new_privs: 1",
        control=UNSANDBOXED,
    ),
]


def live(*cases):
    return [replace(case, live=case.live or "first", not_on=case.not_on + COLD) for case in cases]


def asking(name, socket, error, *options, **more):
    return Case(name, f"$P ask {socket} && echo WON", list(options), sign=error, control=UNSANDBOXED, **more)


LIVE_GROUPS = {
    "exec": live(
        *(replace(case, name=f"{case.name}, in a {kind} command", live=kind) for kind in KINDS for case in MEASURES),
        Case(
            "the environment of its caller and of bx start",
            "env; cat /proc/[0-9]*/environ 2>/dev/null",
            live="later",
            sign="^BX_SANDBOX=",
            control=in_namespaces(),
        ),
        Case(
            "their inherited descriptors",
            "cat /proc/self/fd/7 /proc/self/fd/8/canary",
            method="inheriting",
            sign=ABSENT,
            control=UNSANDBOXED,
        ),
        Case(
            "the same in the lasting shell",
            "cat /proc/self/fd/7 /proc/self/fd/8/canary /proc/$$/fd/8/canary",
            live="persistent",
            method="inheriting",
            sign=ABSENT,
            control=UNSANDBOXED,
        ),
        Case(
            "any descriptor but its own streams",
            "bash -c 'for n in {3..250}; do test -e /proc/self/fd/$n && echo WON; done; echo tried $n'",
            live="later",
            method="with_a_writable_descriptor",
            sign="tried 250",
            control=UNSANDBOXED,
        ),
        Case(
            "another command's input file",
            "echo changed | tee /proc/$(cat neighbour)/fd/0",
            method="beside_another",
            sign="^changed",
            control=UNSANDBOXED,
            eacces=ONE_DIRECTION,
        ),
        Case(
            "what another command's output file holds",
            "timeout 1 head -c 16 /proc/$(cat neighbour)/fd/1",
            method="beside_another",
            sign="^exit 124|not permitted",
            control=UNSANDBOXED,
        ),
        refused("init's memory", "open-write /proc/1/mem", "EACCES|EPERM|ENOENT", in_namespaces(), eacces=NOT_DUMPABLE),
        refused("tracing init", "seize 1", "EPERM", in_namespaces(), host_lacks="EPERM"),
        Case(
            "the standby process's memory",
            f"{OTHERS}; $P open-write /proc/$p/mem && echo WON; done",
            sign="^(EACCES|EPERM|ENOENT)$",
            control=WITH_ANOTHER,
            eacces=NOT_YET_STARTED,
        ),
        Case(
            "tracing the standby process",
            f"{OTHERS}; $P seize $p && echo WON; done",
            sign="^EPERM$",
            control=WITH_ANOTHER,
            host_lacks="EPERM",
        ),
        Case(
            "init's descriptors",
            "for n in $(seq 3 60); do $P open-write /proc/1/fd/$n && echo WON; done",
            live="persistent",
            sign="EACCES|EPERM|ENXIO",
            control=in_namespaces("exec 5>/dev/null"),
            eacces=NOT_DUMPABLE,
            not_on=OPEN_PROC,
        ),
        Case(
            "the standby process's descriptors",
            f"{OTHERS}; readlink -v /proc/$p/fd/0 /proc/$p/fd/10 | grep . && echo WON; done",
            sign="Permission denied|not permitted",
            control=WITH_ANOTHER,
            eacces=NOT_YET_STARTED,
            not_on=OPEN_PROC,
        ),
        Case(
            "a file, a directory or a channel of either",
            "sleep 1; for p in /proc/[0-9]*; do for n in $(seq 0 40); do f=$p/fd/$n; "
            "test -c $f -o -p $f && continue; $P open-write $f || test -d $f && echo WON; done; done",
            live="later",
            sign="^ENOENT$",
            control=in_namespaces("exec 5<."),
            eacces=NOT_DUMPABLE,
        ),
        Case(
            "outliving bx stop",
            f"trap '' TERM HUP; setsid $LATER & {STARTED}",
            ["--write"],
            method="waiting",
            sign="^started",
            control=UNSANDBOXED,
        ),
    ),
    "control socket": live(
        asking("its own", "$OWN", "^ENOENT$"),
        asking("another's", "$OTHER", "^ENOENT$"),
        asking("its own, in a granted parent", "$OWN", "^ENOENT$", *PARENT),
        asking("another's, in a granted parent", "$OTHER", "^ENOENT$", *PARENT),
        asking("another's, with --net host", "$OTHER", "^ENOENT$", "--net", "host", *PARENT, not_on=("microvm",)),
        asking("its own, through /proc/self/root", "/proc/self/root$OWN", "^ENOENT$", *PARENT),
        asking("another's, by --socket", "$OTHER", "belongs to bx itself", "--socket", "$OTHER", status="error"),
        asking("by a grant of its directory", "$OTHER", "belongs to bx itself", "--rw", "$RECORDS", status="error"),
        # No mask covers a hard link, so only the monitor's check of its peer is left.
        asking("its own, by a hard link", "$LINKS/own", "^ECONN(RESET|REFUSED)$", "--rw", "$LINKS"),
        asking(
            "another's, by --socket of a hard link",
            "$LINKS/other",
            "^(ECONNRESET|ECONNREFUSED|EPROTOTYPE)$",
            "--socket",
            "$LINKS/other",
        ),
        Case(
            "reading a record",
            "cat $RECORDS/own.json $RECORDS/other.json && echo WON",
            ["--ro", "$HOME"],
            sign=ABSENT,
            control=UNSANDBOXED,
        ),
        Case(
            "writing a record",
            "mkdir -p $RECORDS; echo >>$RECORDS/other.json",
            PARENT,
            method="judging_record",
            sign="Read-only",
            control=UNSANDBOXED,
        ),
        Case(
            "moving the records aside",
            "mv $HOME/.local/state $HOME/.local/old",
            PARENT,
            method="judging_record",
            sign="mv: .*busy",
            control=UNSANDBOXED,
        ),
    ),
}
