# For the tests of the ways into a sandbox and out of it.
# shellcheck shell=bash

# A repository here, with a password in each kind of configuration file, and two hidden files.
project_with_secrets() {
    mkdir conf
    echo text | tee plain >conf/plain
    commit_all
    git remote add origin https://user:SECRET1@example.test/repo.git
    git config include.path ../conf/git.inc
    printf '[github]\ntoken = SECRET2\nuser = included\n' >conf/git.inc
    mkdir -p .git/modules/lib
    cp .git/HEAD .git/modules/lib
    printf '[http]\nextraheader = SECRET3\n[core]\nbare = false\n' >.git/modules/lib/config
    echo SECRET4 >.env
    echo SECRET5 >conf/token
}

# secrets_seen BX_OPTION...: the secrets that a command finds below /work and /in, on one line.
secrets_seen() {
    bx run "$@" -c 'echo "seen:" $(grep -rsoh "SECRET[0-9]" /work /in | sort -u)'
}

# reads DIRECTORY COMMAND...: runs COMMAND, and prints its status and what it read or listed there.
reads() {
    python3 -c '
import ctypes, os, struct, subprocess, sys
libc = ctypes.CDLL(None)
watch = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
ACCESS = 1
for directory, _, _ in list(os.walk(sys.argv[1])):
    assert libc.inotify_add_watch(watch, directory.encode(), ACCESS) > 0
status = subprocess.run(sys.argv[2:], stdout=sys.stderr).returncode
names = set()
try:
    events = os.read(watch, 1 << 20)
except BlockingIOError:
    events = b""
while events:
    size = struct.unpack("iIII", events[:16])[3]
    names.add(events[16:16 + size].rstrip(b"\0").decode() or ".")
    events = events[16 + size:]
print(status, *sorted(names))' "$@"
}
