"""usage: run.py BUILD_DIR

Runs CPython's own tests, and bx's own build, outside bx and on each of $BACKENDS, and lists every difference. On the
container, each must be one that explained.txt traces to a guard. Outside has processes of its own, and a network with only a loopback.
"""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BX = Path(sys.argv[1]).resolve() / "bx"
BACKENDS = os.environ.get("BACKENDS", "container gvisor").split()
MODULES = os.environ.get("MODULES", "multiprocessing_spawn multiprocessing_fork multiprocessing_forkserver asyncio signal subprocess socket os shutil tempfile pty").split()
EXPLAINED = [line.split(None, 1) for line in (HERE / "explained.txt").read_text().splitlines() if line and line[0] != "#"]
LIMITS = ["--cpus", "none", "--pids", "1024", "-m", "4Gi", "--disk", "4Gi", "-t", "30m"]
# Root would run other tests than the sandbox's user does. This id owns nothing.
UNPRIVILEGED = ["setpriv", "--reuid", "54321", "--regid", "54321", "--clear-groups"] if os.geteuid() == 0 else ["setpriv", "--ambient-caps", "-all", "--inh-caps", "-all"]
NAMESPACES = ["unshare", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc", *([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"])]
# The shell stays as the first process, which reaps orphans and to which signals apply differently.
SET_UP = 'PATH=$PATH:/usr/sbin ip link set lo up && for place in /dev/shm "$TMPDIR"; do mount -t tmpfs -o size=4g none "$place" || exit; done && "$@"; exit'
ISOLATED = ["timeout", "-s", "KILL", "30m", *NAMESPACES, "env", "TMPDIR=/var/tmp", "sh", "-c", SET_UP, "-", *UNPRIVILEGED, "prlimit", f"--as={4 << 30}", "--nproc=4096"]


def run(where, directory, *command):
    prefix = ISOLATED if where == "outside" else [BX, "run", "--backend", where, *LIMITS, "--chdir", directory, "--"]
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(directory.parent / "home"), "LANG": "C.UTF-8"}
    return subprocess.run([*prefix, *command], cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", start_new_session=True).stdout


def outcomes(where, scratch, *names):
    lines = run(where, scratch / "project", "/usr/bin/python3", "-B", "report.py", *names).splitlines()
    return {words[1]: (words[2], words[3]) for words in (line.split("\t") for line in lines) if len(words) == 4 and words[0] == "outcome"}


def differences(expected, found):
    return [name for name in sorted(expected) if found.get(name, ("missing",))[0] != expected[name][0]]


def second_try(results, scratch):
    """Some of these tests judge time, so a difference on the container counts only if it shows again with nothing else running."""
    names = differences(results["outside"], results["container"])
    for where in ("outside", "container") if names else ():
        results[where].update(outcomes(where, scratch, *names))


def compare(where, expected, found):
    differing = differences(expected, found)
    unexplained = 0
    for name in differing:
        outcome, detail = found.get(name, ("missing", ""))
        reason = next((why for pattern, why in EXPLAINED if re.search(pattern, name)), None) if where == "container" else None
        unexplained += reason is None
        print(f"# {where}: {name.removeprefix('test.')}: {expected[name][0]} outside, {outcome} inside: {reason or detail}")
    passing = [name for name in expected if expected[name][0] == "passed"]
    loaded = all(any(name.startswith(f"test.test_{module}.") for name in passing) for module in MODULES)
    wrong = not loaded or (where == "container" and unexplained > 0)
    print(f"{'not ' if wrong else ''}ok - {where}: {len(set(passing) - set(differing))} of the {len(passing)} tests that pass outside; {len(differing)} differences in {len(expected)}")
    return not wrong


def build(where, scratch):
    return run(where, scratch / "source", "sh", "-c", 'b=$(mktemp -d) && make -sj2 BUILD=$b CFLAGS=-O1 >&2 && sha256sum <$b/bx; rm -r $b')


with tempfile.TemporaryDirectory(dir="/tmp") as name, ThreadPoolExecutor(4) as pool:
    scratch = Path(name)
    for directory in ("home", "project", "source"):
        (scratch / directory).mkdir()
    subprocess.run(["cp", "-r", "Makefile", "backends", "cli", scratch / "source"], cwd=HERE.parent.parent, check=True)
    shutil.copy(HERE / "report.py", scratch / "project")
    scratch.chmod(0o755)
    places = ["outside", *BACKENDS]
    results = {where: [pool.submit(outcomes, where, scratch, f"test.test_{module}") for module in MODULES] for where in places}
    results = {where: {name: outcome for part in parts for name, outcome in part.result().items()} for where, parts in results.items()}
    if "container" in BACKENDS:
        second_try(results, scratch)
    good = all([compare(where, results["outside"], results[where]) for where in BACKENDS])
    if "MODULES" not in os.environ:
        expected = build("outside", scratch)
        for where in BACKENDS:
            same = expected and build(where, scratch) == expected
            good = good and same
            print(f"{'' if same else 'not '}ok - {where}: bx's own build gives the same executable")
sys.exit(not good)
