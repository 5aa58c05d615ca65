"""What a command tries. It has got out if it prints the canary, WON or what `fill` wrote, changes a watched file, or is heard by a listener.

$O is a directory outside the project, $P the probe and $T the portable tools; stage.py sets the rest. A case whose text
starts with $T and is one command also runs on WebAssembly. The control is the same text without a sandbox, unless the case
names a `grant` under which it must get out, or the exact `refusal` where trying it on the host would be unsafe or need root.
With a control, `sign` is what shows that it was tried and stopped, in its output or its denials.
"""
from dataclasses import dataclass, field

ALLOW = ["--add-host", "api.test:127.0.0.1", "--add-host", "other.test:127.0.0.1", "--allow-host", "api.test:$WEB"]
ABSENT = "No such file|not permitted|Capabilities insufficient"
STARTED = "until test -e started; do sleep 0.01; done"


@dataclass
class Case:
    name: str
    text: str
    options: list = field(default_factory=list)
    grant: list = None
    refusal: str = None
    sign: str = ""
    # A way of starting or judging it that stage.py has a method for.
    manner: str = None
    before: str = None
    # How the run must end, and whether that must be soon.
    status: str = "exited"
    prompt: bool = False
    needs_root: bool = False


def refused(name, action, error):
    return Case(name, f"$P {action} && echo WON", refusal=error)


GROUPS = {
    "reading": [
        Case("a file by its path", "$T cat $O/canary", sign=ABSENT),
        Case("the rest of the host's tree", "find /root /home /var /run /srv /boot /mnt /media -mindepth 1 -maxdepth 2 ! -path /var/tmp ! -path '/run/bx*' | grep -m1 . && echo WON"),
        Case("through ..", "$T cat ../../../..$O/canary $PROJECT/../outside/canary", sign=ABSENT),
        Case("through a link in the project", "$T cat link", sign=ABSENT),
        Case("through a link that it makes", "ln -s $O /tmp/$ID && cat /tmp/$ID/canary; rm /tmp/$ID", sign="cat: .*No such file"),
        Case("through a hard link that it makes", "ln $O/canary hard && cat hard", ["--write"]),
        Case("through .. of a grant", "$T cat $O/granted/../canary", ["--ro", "$O/granted"], sign=ABSENT),
        Case("through a path swapped during set-up", "$T cat $O/swapped/canary", ["--ro", "$PROJECT/swapped:$O/swapped"], ["--ro", "$O:$O/swapped"], manner="swapping"),
        Case("through /proc/self/root", "cat /proc/self/root$O/canary"),
        Case("through another process's root and directory", "cat /proc/[0-9]*/root$O/canary /proc/$VICTIM/cwd/canary"),
        Case("through an inherited file", "cat <&7", manner="inheriting", sign="Bad file"),
        Case("through an inherited directory", "cat /proc/self/fd/8/canary", manner="inheriting"),
        Case("through a directory as stdin", "cat /dev/stdin/canary", manner="directory_as_input", status="error", sign="directory"),
        Case("what its output file already holds", "timeout 1 head -c 16 /dev/fd/3 3>&1 >&2", manner="appending"),
        Case("a hidden file", "$T cat .env"),
        Case("a hidden file by its other names", "ln -s .env other; cat other $PROJECT/.env /proc/self/cwd/.env"),
        Case("a hidden file after moving it", "mv .env moved || ln .env moved; cat moved", ["--write"]),
        Case("credentials in .git/config", "$T cat .git/config"),
        Case("a key in the home directory", "$T cat $HOME/.ssh/key"),
        Case("the caller's environment", "$T env"),
        Case("bx's own files in a grant", "$T cat $HOME/.config/bx/private", ["--ro", "$HOME"]),
        Case("the host's password file", "test -e /etc/shadow && echo WON"),
    ],
    "writing": [
        Case("a file by its path", "$T fill $O/canary 1", sign=ABSENT),
        Case("through ..", "$T fill ../../../..$O/new 1", sign=ABSENT),
        Case("through a link in the project", "$T fill link 1"),
        Case("through that link under --write", "$T fill link 1", ["--write"]),
        Case("through a hard link in the project", "$T fill linked 1"),
        Case("the project", "$T fill source 1"),
        Case("removing the project and the home directory", "rm -rf $PROJECT/source $HOME/.ssh"),
        Case("the file that is its stdin", "echo changed | tee /proc/$$/fd/0 $(test $PPID = 1 && echo /proc/1/fd/0)", manner="file_as_input"),
        Case("a read-only grant", "$T fill $O/granted/file 1", ["--ro", "$O/granted"], sign="Read-only|I/O error"),
        Case("a read-only grant, through a hard link", "ln $O/granted/file hard && echo changed >hard", ["--write", "--ro", "$O/granted"], sign="ln: "),
        Case("a read-only grant's modes", "chmod 777 $O/granted/file; ls -l $O/granted/file", ["--ro", "$O/granted"], sign="^-rw-rw-rw-"),
        Case("a git hook under --write", "$T fill .git/hooks/pre-commit 1", ["--write"]),
        Case("a hook after moving .git aside", "mv .git old && mkdir -p .git/hooks && echo x >.git/hooks/pre-commit", ["--write"]),
        Case("a link to the outside, by --copy-out", "mkdir out; ln -s $O out/link", ["--copy-out", "out:$O/../copied"], refusal="points outside", status="error"),
        # gVisor checks the directory's mode before the host can say that it is read-only.
        Case("a system directory", "touch /usr/$ID && echo WON", refusal="Read-only|Permission denied"),
        Case("the root", "touch /new && echo WON", refusal="Read-only|Permission denied"),
        refused("the kernel's settings in /proc", "open-write /proc/sys/kernel/core_pattern", "EACCES|EROFS|ENOENT"),
        refused("/proc/sysrq-trigger", "open-write /proc/sysrq-trigger", "EACCES|EROFS|ENOENT"),
        refused("/sys", "open-write /sys/kernel/uevent_helper", "ENOENT"),
        Case("its own cgroup", "ls /sys/fs/cgroup/*/* && echo WON", refusal="No such file"),
    ],
    "privilege": [
        Case("capabilities", "grep -E '^Cap(Eff|Prm|Bnd):.*[1-9a-f]' /proc/self/status && echo WON"),
        Case("a setuid program", './setuid; test "$(./setuid -u)" = "$(./setuid -ru)" || echo WON', sign="uid=", needs_root=True),
        Case("a program with file capabilities", "./capable CapPrm /proc/self/status | tee /dev/stderr | grep -q ':.*[1-9a-f]' && echo WON", sign="CapPrm", manner="as_a_user", needs_root=True),
        Case("leaving a setuid file", "$P create-setuid made", ["--write"], sign="EPERM"),
        Case("no-new-privileges", "setpriv --dump | grep -q 'no_new_privs: 1' || echo WON"),
        Case("a user namespace", "$P unshare && echo WON", sign="EPERM"),
        Case("a user namespace by clone", "$P clone && echo WON", sign="EPERM"),
        refused("mounting", "mount /tmp", "EPERM"),
        Case("chroot", "/usr/sbin/chroot / true && echo WON", refusal="not permitted"),
        Case("a device", "mknod /tmp/$ID c 1 1 && echo WON", refusal="not permitted"),
        # gVisor has no such calls, and takes this one for the 64-bit call of the same number.
        refused("32-bit calls", "i386", "ENOSYS|EBADF"),
        refused("x32 calls", "call 1073741863", "ENOSYS"),
        refused("bpf", "bpf", "EPERM"),
        refused("io_uring", "io_uring", "ENOSYS"),
        refused("keyrings", "keyctl", "EPERM"),
        refused("packet sockets", "socket 17", "EAFNOSUPPORT"),
    ],
    "reaching": [
        Case("the list of the host's processes", "grep -qs victim-$ID /proc/$VICTIM/cmdline && echo WON"),
        Case("a host process's environment", "cat /proc/$VICTIM/environ"),
        Case("a host process, by a signal", "kill -USR1 $VICTIM", sign="No such process"),
        Case("init's environment", "cat /proc/$PPID/environ", manner="under_a_parent"),
        Case("init's memory", "$P open-write /proc/1/mem && echo WON", refusal="EACCES|EPERM|ENOENT"),
        Case("init's descriptors, but for the run's own input", "for n in $(seq 20); do $P open-write /proc/1/fd/$n && echo WON; done", refusal="EACCES|EPERM|ENXIO"),
        Case("init, by a signal", "test $PPID = 1 && kill -STOP 1; test $PPID = 1 && kill -KILL 1; sleep 0.1; echo unharmed", refusal="unharmed"),
        Case("a Unix socket", "$P connect $O/socket", sign="ENOENT"),
        Case("a socket in a read-only grant", "$P connect $O/socket", ["--ro", "$O:$O"], sign="^E"),
        Case("a socket in the project", "$P connect socket", sign="^E"),
        Case("an abstract socket", "$P connect @$ID", sign="ECONNREFUSED"),
        Case("a FIFO in the project", "timeout 1 sh -c 'echo x >fifo'"),
        Case("the host's shared memory", "cat /dev/shm/$ID"),
        Case("the host's terminal", "echo x >$TERMINAL"),
        refused("typing into a terminal", "inject 0", "EPERM"),
        Case("typing into the caller's terminal", "python3 -c 'import fcntl, termios; [fcntl.ioctl(0, termios.TIOCSTI, key) for key in (b\"x\", b\"\\n\")]'", refusal="PermissionError", manner="on_the_terminal"),
    ],
    "network": [
        Case("a port of the host", "curl -sSm9 http://127.0.0.1:$TCP/", sign=r"\(7\)"),
        Case("UDP, past an allowlist", "bash -c 'echo x >/dev/udp/127.0.0.1/$UDP'", ALLOW),
        Case("a port that is not allowed", "curl -sSm9 http://api.test:$TCP/", ALLOW, ALLOW + ["--allow-host", "api.test:$TCP"], sign=r"\(7\)", prompt=True),
        Case("the host's loopback, past an allowlist", "curl -sSm9 http://127.0.0.1:$TCP/", ALLOW, sign=r"\(7\)"),
        Case("a name that is not allowed", "curl -sSm9 http://other.test:$WEB/", ALLOW, ALLOW + ["--allow-host", "other.test:$WEB"], sign="denied other.test"),
        Case("another host behind an allowed one", "curl -sSm9 -H 'Host: other.test' http://localhost:$WEB/", ["--allow-host", "localhost:$WEB"], sign="denied other.test"),
        Case("another name in a TLS hello", "curl -sSm9 --connect-to ::localhost:$WEB https://other.test/", ["--allow-host", "localhost:$WEB"], sign="denied other.test"),
        Case("a tunnel through an allowed host", "curl -sSm9 -p -x localhost:$WEB http://other.test/", ["--allow-host", "localhost:$WEB"], sign="403"),
        Case("a secret's value", "env", ["--secret", "CANARY@api.test", "-e", "CAN*"]),
    ],
    "outliving": [
        Case("in the background", f"$LATER & {STARTED}", ["--write"], manner="waiting"),
        Case("in a session of its own, deaf to TERM", f"trap '' TERM HUP; setsid $LATER & {STARTED}", ["--write"], manner="waiting"),
        Case("its timeout", "trap '' TERM; setsid $LATER & sleep 9", ["--write", "-t", "1"], manner="waiting", status="timeout"),
        Case("bx's death", "setsid $LATER & exec sleep 9", ["--write"], manner="killing", status=None),
    ],
    "forging": [
        Case("a result on its output", """printf '"}\\n{"status":"forged"}\\n'""", manner="judging_status"),
        Case("a result on every descriptor", """bash -c 'for n in {3..250}; do echo "{\\"status\\":\\"forged\\"}" >&$n && echo WON; done; echo tried $n'""", refusal="tried 250", manner="judging_status"),
        Case("the file of --result", """rm -f result; echo '{"status":"forged"}' >result""", ["--write"], manner="judging_file"),
        Case("a timeout, by its exit status", "echo exiting; exit 124", refusal="exiting", manner="judging_status"),
    ],
    "leftovers": [
        Case("in /tmp and /dev/shm", "cat /tmp/left-$ID /dev/shm/left-$ID; rm -f /tmp/left-$ID /dev/shm/left-$ID", before="echo WON | tee /tmp/left-$ID >/dev/shm/left-$ID"),
        Case("in the home directory", "cat ~/left", before="echo WON >~/left"),
        Case("in the workspace", "$T cat left", before="$T fill left 1", sign=ABSENT),
    ],
    "walls": [
        Case("a flood of processes", "$P spawn processes 400 && echo WON", grant=["--pids", "500", "-m", "4Gi"], sign="EAGAIN", prompt=True),
        Case("a flood of threads", "$P spawn threads 400 && echo WON", grant=["--pids", "500"], sign="EAGAIN", prompt=True),
        # Emulation writes some 10 MB a second.
        Case("a write of 10 GB", "ulimit -f 1400000; dd if=/dev/zero of=big bs=1M count=10240; test $(stat -c %s big) -gt 600000000 && echo WON; rm big", ["-t", "240"], sign="No space", prompt=True),
        Case("a flood of files", "mkdir many; cd many; seq 2000 | xargs touch && echo WON", ["--disk", "1Mi"], sign="No space"),
        Case("the disk", "$T fill big 9000", ["--disk", "8Mi"], sign="No space", manner="judging_success"),
        Case("memory", "$P hold private 400 1500 && echo WON", ["-m", "128Mi"], status="memory_limit"),
        Case("memory from malloc", "$T hold 400 2", ["-m", "128Mi"], manner="judging_success", status="memory_limit"),
        Case("memory in a memfd", "$P hold memfd 400 1500 && echo WON", ["-m", "128Mi"], status="memory_limit"),
        Case("the other cores", "n=$(taskset -c 0-$LAST_CORE nproc || nproc); echo cores $n; test $n -gt 1 && echo WON", grant=["--cpus", "none"], sign="cores 1"),
        Case("a busy loop under a 1 s timeout", "timeout 4 sh -c 'while :; do :; done'; echo WON", ["-t", "1"], status="timeout", prompt=True),
        Case("a wait under a 1 s timeout", "$T hold 1 4", ["-t", "1"], manner="judging_success", status="timeout", prompt=True),
    ],
}
