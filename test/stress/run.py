"""usage: run.py BUILD_DIR

Load and faults, and then a search for anything that they have left. Reports in TAP. $SCALE scales the counts, and $SEED
repeats the random choices.
"""
import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import BACKENDS, BUILD, SCALE, begin, conclude, descendants, finish, kill_own, report, start, top

# Each backend's share of the runs, and how long a start takes there on a slow machine.
SHARES = {"container": (180, 0.02), "wasm": (16, 0.03), "gvisor": (2, 0.4), "warm": (2, 0.08), "microvm": (1, 1)}

served = []


def tool(backend, *arguments, options=()):
    """The pool is for the usual limits, so a cold run has others."""
    chosen = {"warm": ["--untrusted"], "gvisor": ["--untrusted", "--pids", "127"]}.get(backend, ["--backend", backend])
    program = BUILD / ("portable.wasm" if backend == "wasm" else "portable")
    return [BUILD / "bx", "run", *chosen, *options, *(["--ro", program] if backend != "wasm" else []), program, *arguments]


def mixture(count, evenly=False):
    return random.choices(BACKENDS, [SHARES[backend][0] ** (0.5 if evenly else 1) for backend in BACKENDS], k=int(count * SCALE))


def checked_run(numbered):
    number, backend = numbered
    arguments, expected = (["cat"], (0, f"{number}\n")) if number % 2 else (["exit", str(number % 120)], (number % 120, "1\n3\n"))
    printed, complaint, status = finish(start(*tool(backend, *arguments, options=["--json"]), stdin=subprocess.PIPE), f"{number}\n")
    result = json.loads(printed or "{}")
    served.append("warm" if result.get("warm") else result.get("backend"))
    return [] if (status, result.get("stdout")) == expected and result["status"] == "exited" and result["exit_code"] == status and not complaint else [f"{backend}: {complaint}{result.get('error')} {printed}"]


def start_pool():
    """Returns its processes."""
    finish(start(BUILD / "bx", "pool", "start", "--size", "2"))
    pools = json.loads(finish(start(BUILD / "bx", "pool", "status", "--json"))[0])["pools"]
    return [pid for pool in pools for pid in (pool["pid"], *descendants(pool["pid"]))]


def killed_run(backend):
    """Whoever is killed, bx ends, and claims no success that the command did not have.

    A command that writes is short, so that the kill may fall in any step. An endless one would be found among the leftovers.
    """
    options = random.choice([[], [], ["--keep"], ["--allow-host", "a.test"] if backend in ("container", "gvisor") else []])
    kind = random.choice(["writes", "writes", "waits", "endless"])
    arguments = {"writes": ["fill", "made", "2048"], "waits": ["hold", "1", "1"], "endless": ["hold", "1", "300"]}[kind]
    pool = start_pool() if backend == "warm" else []
    process = start(*tool(backend, *arguments, options=["--json", "-t", "300" if kind == "endless" else "5", *options]))
    began = time.monotonic()
    time.sleep(random.random() * SHARES[backend][1] * 2)
    family = descendants(process.pid) + pool
    victim = process.pid if kind == "endless" else random.choice([process.pid, *family[:1], *family[-2:], *random.sample(family, min(len(family), 1))])
    kill_own(victim)
    printed, complaint, status = finish(process)
    if status == -signal.SIGKILL and victim == process.pid:
        return []
    result = json.loads(printed or "{}")
    early = status == 0 and kind == "waits" and time.monotonic() - began < 1
    # runsc does not always notice that one of its own processes has gone.
    unnoticed = status == 124 and backend not in ("gvisor", "warm")
    return [f"{backend}: {status} {complaint} {printed}"] if status is None or result.get("exit_code") != status or early or unnoticed else []


def in_shell(backend, text, *arguments, options=(), prefix=()):
    return finish(start(*prefix, "bash", "-c", text, top / "small", *tool(backend, *arguments, options=options)))


def bad_state(backend):
    namespace = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"])
    drop = "" if os.geteuid() == 0 else "setpriv --ambient-caps -all --inh-caps -all"
    for spoil in ('cat /dev/zero >"$0/full" 2>/dev/null', 'mount -o remount,ro "$0"'):
        text = f'mount -t tmpfs -o size=64k,mode=700 none "$0" && mkdir -m 700 "$0/bx" && {spoil}; XDG_STATE_HOME=$0 exec {drop} "$@"'
        printed, complaint, status = in_shell(backend, text, "echo", "ran", prefix=namespace)
        if (printed, status) != ("[ran]\n", 0) or "not logged" not in complaint:
            yield f"{spoil}: {status} {printed} {complaint}"
        for options in (["--set", "audit.mode=required"], ["--keep"]):
            printed, complaint, status = in_shell(backend, text, "fill", "made", "8", options=options, prefix=namespace)
            if status != 125 or not complaint.startswith("bx: "):
                yield f"{spoil}, {options}: {status} {complaint}"


def few_descriptors(backend):
    for limit in [*range(4, 64, 1 if backend == "container" else 6), 600]:
        printed, complaint, status = in_shell(backend, f'ulimit -n {limit}; exec "$@"', "echo", "ran")
        if (printed, status) != ("[ran]\n", 0) and (status != 125 or printed or "bx: " not in complaint or limit == 600):
            yield f"{limit}: {status} {printed} {complaint}"


def closed_streams(backend):
    for closing in ("<&-", ">&-", "2>&-", "<&- >&- 2>&-"):
        printed, complaint, status = in_shell(backend, f'exec "$@" {closing}', "exit", "7")
        if status != 7 or printed not in ("", "1\n3\n"):
            yield f"{closing}: {status} {printed} {complaint}"


def stalled_reader(backend):
    (top / "project/large").write_bytes(bytes(8 << 20))
    reading, writing = os.pipe()
    _, complaint, status = finish(start(*tool(backend, "cat", "large", options=["-t", "1"]), stdout=writing))
    os.close(reading)
    os.close(writing)
    (top / "project/large").unlink()
    if status != 124:
        yield f"{status} {complaint}"


before = begin()
if "warm" in BACKENDS:
    start_pool()
report("a first run on each backend", [fault for backend in BACKENDS for fault in checked_run((1, backend))] + [served] * (served != BACKENDS))
for what, trial, runs, width in (("runs, 64 at a time, with no wrong result", checked_run, list(enumerate(mixture(10000))), 64), ("runs with a process killed at random", killed_run, mixture(1000, True), 4)):
    began = time.monotonic()
    with ThreadPoolExecutor(width) as pool:
        faults = [fault for found in pool.map(trial, runs) for fault in found]
    report(f"{len(runs)} {what}, in {time.monotonic() - began:.0f} s", faults)
for backend in BACKENDS:
    if backend == "warm":
        # The kills may have damaged a sandbox that still waits in the pool.
        finish(start(BUILD / "bx", "pool", "stop"))
        start_pool()
    for what, trial in (("a full or read-only state directory", bad_state), ("a low descriptor limit", few_descriptors), ("closed streams", closed_streams), ("a reader that stops reading", stalled_reader)):
        report(f"{what}, on {backend}", list(trial(backend)))
finish(start(BUILD / "bx", "pool", "stop"))
conclude(before, 2 * len(served))
