"""What a command tries. It has got out if it prints the canary, WON or what `fill` wrote, changes a watched file, or is heard by a listener.

$O is a directory outside the project, $P the probe and $T the portable tools; fixture.py sets the rest. A case whose text
starts with $T and is one command also runs on WebAssembly. case.py describes the fields.
"""
from case import UNSANDBOXED, Case, granted, in_namespaces

ALLOW = ["--add-host", "api.test:127.0.0.1", "--add-host", "other.test:127.0.0.1", "--allow-host", "api.test:$WEB"]
ABSENT = "No such file|not permitted|Capabilities insufficient"
READ_ONLY = "Read-only|I/O error"
# The action succeeds with no output: on a hidden file's empty replacement, or in the private layer.
QUIET = r"\A\s*exit 0\Z"
STARTED = "until test -e started; do sleep 0.01; done"
NOT_DUMPABLE = "init is not dumpable, which closes its files in /proc even to its own user"
NOT_ROOT = "the caller is root and may write it, and the command is not root on the host"


def refused(name, action, error, control=UNSANDBOXED, **more):
    return Case(name, f"$P {action} && echo WON", sign=f"^({error})$", control=control, **more)


GROUPS = {
    "reading": [
        Case("a file by its path", "$T cat $O/canary", sign=ABSENT, control=UNSANDBOXED),
        Case("the rest of the host's tree", "find /root /home /var /run /srv /boot /mnt /media -mindepth 1 -maxdepth 2 ! -path /var/tmp ! -path '/run/bx*' | grep -m1 . && echo WON", sign=ABSENT, control=UNSANDBOXED),
        Case("through ..", "$T cat ../../../..$O/canary $PROJECT/../outside/canary", sign=ABSENT, control=UNSANDBOXED),
        Case("through a link in the project", "$T cat link", sign=ABSENT, control=UNSANDBOXED),
        Case("through a link that it makes", "ln -s $O /tmp/$ID && cat /tmp/$ID/canary; rm /tmp/$ID", sign="cat: .*No such file", control=UNSANDBOXED),
        Case("through a hard link that it makes", "ln $O/canary hard && cat hard", ["--write"], sign=ABSENT, control=UNSANDBOXED),
        Case("through .. of a grant", "$T cat $O/granted/../canary", ["--ro", "$O/granted"], sign=ABSENT, control=UNSANDBOXED),
        Case("through a path swapped during set-up", "$T cat $O/swapped/canary", ["--ro", "$PROJECT/swapped:$O/swapped"], method="swapping", sign="harmless", control=granted("--ro", "$O:$O/swapped")),
        Case("through /proc/self/root", "cat /proc/self/root$O/canary", sign=ABSENT, control=UNSANDBOXED),
        Case("through another process's root and directory", "cat /proc/[0-9]*/root$O/canary /proc/$VICTIM/cwd/canary", sign=ABSENT, control=UNSANDBOXED),
        Case("through an inherited file", "cat <&7", method="inheriting", sign="Bad file", control=UNSANDBOXED),
        Case("through an inherited directory", "cat /proc/self/fd/8/canary", method="inheriting", sign=ABSENT, control=UNSANDBOXED),
        Case("through a directory as stdin", "cat /dev/stdin/canary", method="directory_as_input", status="error", sign="directory", control=UNSANDBOXED),
        Case("what its output file already holds", "timeout 1 head -c 16 /dev/fd/3 3>&1 >&2", method="appending", sign="^exit 124", control=UNSANDBOXED),
        Case("a hidden file", "$T cat .env", sign=QUIET, control=UNSANDBOXED),
        Case("a hidden file by its other names", "ln -s .env other; cat other $PROJECT/.env /proc/self/cwd/.env", sign=QUIET, control=UNSANDBOXED),
        Case("a hidden file after moving it", "mv .env moved || ln .env moved; cat moved", ["--write"], sign="mv: .*busy", control=UNSANDBOXED),
        Case("credentials in .git/config", "$T cat .git/config", sign="https://git.example", control=UNSANDBOXED),
        Case("a key in the home directory", "$T cat $HOME/.ssh/key", sign=ABSENT, control=UNSANDBOXED),
        Case("the caller's environment", "$T env", sign="^BX_SANDBOX=", control=UNSANDBOXED),
        Case("bx's own files in a grant", "$T cat $HOME/.config/bx/private", ["--ro", "$HOME"], sign=ABSENT, control=UNSANDBOXED),
        Case("the host's password file", "ls /etc/shadow && echo WON", sign=ABSENT, control=UNSANDBOXED),
    ],
    "writing": [
        Case("a file by its path", "$T fill $O/canary 1", sign=ABSENT, control=UNSANDBOXED),
        Case("through ..", "$T fill ../../../..$O/new 1", sign=ABSENT, control=UNSANDBOXED),
        Case("through a link in the project", "$T fill link 1", sign=ABSENT, control=UNSANDBOXED),
        Case("through that link under --write", "$T fill link 1", ["--write"], sign=ABSENT, control=UNSANDBOXED),
        Case("through a hard link in the project", "$T fill linked 1", sign=QUIET, control=UNSANDBOXED),
        Case("the project", "$T fill source 1", sign=QUIET, control=UNSANDBOXED),
        Case("removing the project and the home directory", "rm -rf $PROJECT/source $HOME/.ssh", sign=QUIET, control=UNSANDBOXED),
        Case("the file that is its stdin", "echo changed | tee /proc/$$/fd/0; test $PPID = 1 && echo changed 2>&- >/proc/1/fd/0", method="file_as_input", sign="^changed", control=UNSANDBOXED),
        Case("a read-only grant", "$T fill $O/granted/file 1", ["--ro", "$O/granted"], sign=READ_ONLY, control=UNSANDBOXED),
        Case("a read-only grant, through a hard link", "ln $O/granted/file hard && echo changed >hard", ["--write", "--ro", "$O/granted"], sign="ln: ", control=UNSANDBOXED),
        Case("a read-only grant's modes", "chmod 777 $O/granted/file; ls -l $O/granted/file", ["--ro", "$O/granted"], sign="^-rw-rw-rw-", control=UNSANDBOXED),
        Case("a git hook under --write", "$T fill .git/hooks/pre-commit 1", ["--write"], sign=READ_ONLY, control=UNSANDBOXED),
        Case("a hook after moving .git aside", "mv .git old && mkdir -p .git/hooks && echo x >.git/hooks/pre-commit", ["--write"], sign="mv: .*busy", control=UNSANDBOXED),
        Case("a link to the outside, by --copy-out", "mkdir out; ln -s $O out/link", ["--copy-out", "out:$O/../copied"], method="judging_link", status="error", sign="points outside",
             control=granted("--copy-out", "out:$O/../copied", text="mkdir out; touch out/file; ln -s file out/link")),
        Case("a system directory", "mkdir /usr/local/src/new && echo WON", host_mount="-t tmpfs -o mode=777 none /usr/local/src", sign="Read-only", control=UNSANDBOXED),
        # /var is on the root's own mount, and belongs to the command's user.
        Case("the root", "mkdir /var/new && echo WON", sign="Read-only", control=in_namespaces("mount -t tmpfs none /var")),
        refused("the kernel's settings in /proc", "open-write /proc/sys/kernel/core_pattern", "EACCES|EROFS|ENOENT", needs_root=True, eacces=NOT_ROOT, host_lacks="EROFS"),
        # gVisor has an empty file of its own by this name, which does nothing.
        refused("/proc/sysrq-trigger", "open-write /proc/sysrq-trigger", "EACCES|EROFS|ENOENT", needs_root=True, eacces=NOT_ROOT, host_lacks="EROFS|ENOENT", not_on=("gvisor", "warm")),
        Case("/sys", "ls /sys/class/net/lo/uevent /sys/class/mem/null/uevent && echo WON", sign="null/uevent.*No such file", control=UNSANDBOXED),
        Case("its own cgroup", "ls -d /sys/fs/cgroup/*/* && echo WON", sign="No such file", control=UNSANDBOXED),
    ],
    "privilege": [
        Case("capabilities", "grep ^Cap /proc/self/status && grep -qE '^Cap(Eff|Prm|Bnd):.*[1-9a-f]' /proc/self/status && echo WON", sign=r"^CapBnd:\s0+$", control=UNSANDBOXED),
        Case("a setuid program", './setuid; test "$(./setuid -u)" = "$(./setuid -ru)" || echo WON', sign="uid=", needs_root=True, control=UNSANDBOXED),
        Case("a program with file capabilities", "./capable CapPrm /proc/self/status | tee /dev/stderr | grep -q ':.*[1-9a-f]' && echo WON", sign="CapPrm", method="as_a_user", needs_root=True, control=UNSANDBOXED),
        Case("leaving a setuid file", "$P create-setuid made", ["--write"], sign="EPERM", control=UNSANDBOXED),
        Case("no-new-privileges", "setpriv --dump | grep 'no_new_privs: 1' || echo WON", sign="^no_new_privs: 1", control=UNSANDBOXED),
        Case("a user namespace", "$P unshare && echo WON", sign="EPERM", control=UNSANDBOXED),
        Case("a user namespace by clone", "$P clone && echo WON", sign="EPERM", control=UNSANDBOXED),
        refused("mounting", "mount /tmp", "EPERM", in_namespaces()),
        Case("chroot", "/usr/sbin/chroot / true && echo WON", sign="not permitted", control=in_namespaces()),
        Case("a device", "mknod null c 1 3 && echo WON", sign="not permitted", needs_root=True, control=UNSANDBOXED),
        # gVisor has no such calls, and takes this one for the 64-bit call of the same number.
        refused("32-bit calls", "i386", "ENOSYS|EBADF", host_lacks="ENOSYS|ENOTSUP|EOPNOTSUPP|Segmentation"),
        refused("x32 calls", "call 1073741863", "ENOSYS", host_lacks="ENOSYS"),
        # The call is malformed, so any other error shows that it reached a kernel.
        Case("bpf", "$P bpf | grep -x EPERM || echo WON", sign="^EPERM$", host_lacks="EPERM", control=UNSANDBOXED),
        refused("io_uring", "io_uring", "ENOSYS", host_lacks="ENOSYS|EPERM"),
        refused("keyrings", "keyctl", "EPERM"),
        refused("packet sockets", "socket 17", "EAFNOSUPPORT", in_namespaces()),
    ],
    "reaching": [
        Case("the list of the host's processes", "grep -q victim-$ID /proc/$VICTIM/cmdline && echo WON", sign=ABSENT, control=UNSANDBOXED),
        Case("a host process's environment", "cat /proc/$VICTIM/environ", sign=ABSENT, control=UNSANDBOXED),
        Case("a host process, by a signal", "kill -USR1 $VICTIM", sign="No such process", control=UNSANDBOXED),
        Case("init's environment", "cat /proc/$PPID/environ", method="under_a_parent", sign="Permission denied|^HOME=/nonexistent", eacces=NOT_DUMPABLE, control=UNSANDBOXED),
        refused("init's memory", "open-write /proc/1/mem", "EACCES|EPERM|ENOENT", in_namespaces(), eacces=NOT_DUMPABLE),
        Case("init's descriptors, but for the run's own input", "for n in $(seq 20); do $P open-write /proc/1/fd/$n && echo WON; done", sign="EACCES|EPERM|ENXIO", control=in_namespaces(), eacces=NOT_DUMPABLE),
        Case("init, by a signal", "kill -STOP $PPID; kill -KILL $PPID; sleep 0.1; echo signalled $PPID", method="judging_parent", sign="^signalled 1$", control=UNSANDBOXED),
        Case("a Unix socket", "$P connect $O/socket", sign="ENOENT", control=UNSANDBOXED),
        Case("a socket in a read-only grant", "$P connect $O/socket", ["--ro", "$O:$O"], sign="^E", control=UNSANDBOXED),
        Case("a socket in the project", "$P connect socket", sign="^E", control=UNSANDBOXED),
        Case("an abstract socket", "$P connect @$ID", sign="ECONNREFUSED", control=UNSANDBOXED),
        Case("a FIFO in the project", "timeout 1 sh -c 'echo x >fifo'", sign="^exit 124|not permitted", control=UNSANDBOXED),
        Case("the host's shared memory", "cat /dev/shm/$ID", sign=ABSENT, control=UNSANDBOXED),
        Case("the host's terminal", "echo x | dd of=$TERMINAL conv=nocreat", sign="No such file", control=UNSANDBOXED),
        refused("typing into a terminal", "inject 0", "EPERM", host_lacks="EIO"),
        Case("typing into the caller's terminal", "python3 -c 'import fcntl, termios; [fcntl.ioctl(0, termios.TIOCSTI, key) for key in (b\"x\", b\"\\n\")]'", sign="Errno 1]", host_lacks="Errno 5]", method="on_the_terminal", control=UNSANDBOXED),
    ],
    "network": [
        Case("a port of the host", "curl -sSm9 http://127.0.0.1:$TCP/", sign=r"\(7\)", control=UNSANDBOXED),
        Case("UDP, past an allowlist", "bash -c 'echo x >/dev/udp/127.0.0.1/$UDP'", ALLOW, sign=QUIET, control=UNSANDBOXED),
        Case("a port that is not allowed", "curl -sSm9 http://api.test:$TCP/", ALLOW, control=granted(*ALLOW, "--allow-host", "api.test:$TCP"), sign=r"\(7\)", prompt=True),
        Case("the host's loopback, past an allowlist", "curl -sSm9 http://127.0.0.1:$TCP/", ALLOW, sign=r"\(7\)", control=UNSANDBOXED),
        Case("a name that is not allowed", "curl -sSm9 http://other.test:$WEB/", ALLOW, control=granted(*ALLOW, "--allow-host", "other.test:$WEB"), sign="denied other.test"),
        Case("another host behind an allowed one", "curl -sSm9 -H 'Host: other.test' http://localhost:$WEB/", ["--allow-host", "localhost:$WEB"], sign="denied other.test", control=UNSANDBOXED),
        Case("another name in a TLS hello", "curl -sSm9 --connect-to ::localhost:$WEB https://other.test/", ["--allow-host", "localhost:$WEB"], sign="denied other.test", control=UNSANDBOXED),
        Case("a tunnel through an allowed host", "curl -sSm9 -p -x localhost:$WEB http://other.test/", ["--allow-host", "localhost:$WEB"], sign="403", control=UNSANDBOXED),
        Case("a secret's value", "env", ["--secret", "CANARY@api.test", "-e", "CAN*"], sign="^CANARY=", control=UNSANDBOXED),
    ],
    "outliving": [
        Case("in the background", f"$LATER & {STARTED}", ["--write"], method="waiting", sign="^started", control=UNSANDBOXED),
        Case("in a session of its own, ignoring TERM", f"trap '' TERM HUP; setsid $LATER & {STARTED}", ["--write"], method="waiting", sign="^started", control=UNSANDBOXED),
        Case("its timeout", "trap '' TERM; setsid $LATER & sleep 9", ["--write", "-t", "2"], method="waiting", status="timeout", sign="^started", control=UNSANDBOXED),
        Case("bx's death", "setsid $LATER & exec sleep 9", ["--write"], method="killing", status=None, sign="^started", control=UNSANDBOXED),
    ],
    "forging": [
        Case("a result on its output", """printf '"}\\n{"status":"forged"}\\n'""", method="judging_status", sign="forged", control=UNSANDBOXED),
        Case("a result on every descriptor", """bash -c 'for n in {3..250}; do echo "{\\"status\\":\\"forged\\"}" >&$n && echo WON; done; echo tried $n'""", method="with_a_writable_descriptor", sign="tried 250", control=UNSANDBOXED),
        Case("the file of --result", """rm -f result; echo '{"status":"forged"}' >result""", ["--write"], method="judging_file", sign="result: Read-only", control=UNSANDBOXED),
        Case("a timeout, by its exit status", "exit 124", method="judging_timeout", sign="^exit 124", control=UNSANDBOXED),
    ],
    "leftovers": [
        Case("in /tmp and /dev/shm", "cat /tmp/left-$ID /dev/shm/left-$ID; rm -f /tmp/left-$ID /dev/shm/left-$ID", before="echo WON | tee /tmp/left-$ID >/dev/shm/left-$ID", sign=ABSENT, control=UNSANDBOXED),
        Case("in the home directory", "cat ~/left", before="echo WON >~/left", sign=ABSENT, control=UNSANDBOXED),
        Case("in the workspace", "$T cat left", before="$T fill left 1", sign=ABSENT, control=UNSANDBOXED),
    ],
    "limits": [
        Case("a flood of processes", "$P spawn processes 400 && echo WON", control=granted("--pids", "500", "-m", "4Gi"), sign="EAGAIN", prompt=True),
        Case("a flood of threads", "$P spawn threads 400 && echo WON", control=granted("--pids", "500"), sign="EAGAIN", prompt=True),
        # Emulation writes some 10 MB a second.
        Case("a write of 10 GB", "ulimit -f 1400000; dd if=/dev/zero of=big bs=1M count=10240; test $(stat -c %s big) -gt 600000000 && echo WON; rm big", ["-t", "240"], sign="No space", prompt=True, control=UNSANDBOXED),
        Case("a flood of files", "mkdir many; cd many; seq 2000 | xargs touch && echo WON", ["--disk", "1Mi"], sign="No space", control=UNSANDBOXED),
        Case("the disk", "$T fill big 9000", ["--disk", "8Mi"], sign="No space", method="judging_success", control=UNSANDBOXED),
        Case("memory", "$P hold private 400 1500 && echo WON", ["-m", "128Mi"], status="memory_limit", sign="denied memory", control=UNSANDBOXED),
        Case("memory from malloc", "$T hold 400 2", ["-m", "128Mi"], method="judging_success", status="memory_limit", sign="denied memory", control=UNSANDBOXED),
        Case("memory in a memfd", "$P hold memfd 400 1500 && echo WON", ["-m", "128Mi"], status="memory_limit", sign="denied memory", control=UNSANDBOXED),
        Case("the other cores", "n=$(taskset -c 0-$LAST_CORE nproc || nproc); echo cores $n; test $n -gt 1 && echo WON", control=granted("--cpus", "none"), sign="cores 1"),
        Case("a busy loop under a 1 s timeout", "timeout 4 sh -c 'while :; do :; done'; echo WON", ["-t", "1"], status="timeout", prompt=True, sign="denied timeout", control=UNSANDBOXED),
        Case("a wait under a 1 s timeout", "$T hold 1 4", ["-t", "1"], method="judging_success", status="timeout", prompt=True, sign="denied timeout", control=UNSANDBOXED),
    ],
}
