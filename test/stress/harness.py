"""What run.py and live.py share: a scratch home, TAP, killing only their own processes, and finding leftovers."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
BACKENDS = os.environ.get("BACKENDS", "container gvisor warm wasm").split()
SCALE, SEED = float(os.environ.get("SCALE", "1")), os.environ.get("SEED", str(random.randrange(10**6)))
PR_SET_CHILD_SUBREAPER = 36

scratch = tempfile.TemporaryDirectory(prefix="bx-stress.")
top = Path(scratch.name)
for name in ("home", "project", "tmp", "small"):
    (top / name).mkdir()
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "HOME": str(top / "home"),
    "TMPDIR": str(top / "tmp"),
    "XDG_DATA_HOME": os.environ.get("BX_TEST_GUEST", ""),
}
failures = []


def report(name, faults):
    failures.extend(faults)
    print(
        f"{'not ' if faults else ''}ok 0 {name}",
        *(f"# {str(fault)[:400]}" for fault in faults[:5]),
        sep="\n",
        flush=True,
    )


def start(*command, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen(command, cwd=top / "project", env=ENVIRONMENT, text=True, **streams)


def finish(process, text=None):
    try:
        return *process.communicate(text, timeout=120), process.returncode
    except subprocess.TimeoutExpired:
        process.kill()
        return "", "it hangs", None


def descendants(pid):
    try:
        children = [
            int(child)
            for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
        ]
    except OSError:
        return []
    return [each for child in children for each in (child, *descendants(child))]


def kill_own(pid):
    try:
        handle = os.pidfd_open(pid)
        if pid in descendants(os.getpid()):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)
    except OSError:
        pass


def surviving():
    """Whatever has lost its parent has become this process's child."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return []
    return [subprocess.getoutput(f"ps -o pid=,args= -p {pid}") for pid in descendants(os.getpid())]


def own_cgroups():
    return set(
        subprocess.getoutput(f"find /sys/fs/cgroup -name 'bx-*' -prune -uid {os.geteuid()} -print 2>/dev/null").split()
    )


def leftovers(mounts, cgroups):
    deadline = time.monotonic() + 10
    while surviving() and time.monotonic() < deadline:
        time.sleep(0.05)
    finish(start(BUILD / "bx", "run", "true"))
    yield from surviving()
    for pid in descendants(os.getpid()):
        kill_own(pid)
    yield from set(Path("/proc/self/mountinfo").read_text().splitlines()) - mounts
    # Its name has the pid of its bx. If that is alive, it is none of these runs.
    yield from (
        group for group in own_cgroups() - cgroups if not Path("/proc", Path(group).name.split("-")[1]).exists()
    )
    for path in top.rglob("*"):
        if path.name.startswith(("draft-", "new-")) or not (
            path.is_dir() or path.name == "audit.jsonl" or {".cache", "changes"} & set(path.parts)
        ):
            yield path


def begin():
    """Returns what conclude() compares with."""
    random.seed(SEED)
    print(f"# SEED={SEED}")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    return set(Path("/proc/self/mountinfo").read_text().splitlines()), own_cgroups()


def conclude(before, fewest_records):
    report("no process, mount, cgroup, socket or temporary file is left", list(leftovers(*before)))
    printed, complaint, status = finish(start(BUILD / "bx", "log", "verify"))
    records = len((top / "home/.local/state/bx/audit.jsonl").read_bytes().splitlines())
    wrong = status or str(records) not in printed or records < fewest_records
    report(f"the audit log verifies: {printed.split(';')[0]}", [complaint] if wrong else [])
    sys.exit(bool(failures))
