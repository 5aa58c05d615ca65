"""usage: live.py BUILD_DIR

Load and faults for live sandboxes, and then a search for anything that they have left. Reports in TAP. $SCALE scales
the counts, and $SEED repeats the random choices.
"""

import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BACKENDS, BUILD, SCALE, begin, conclude, descendants, finish, kill_own, report, start

# For each backend: sandboxes at once, execs, kills, and how long a start takes on a slow machine.
LOADS = {"container": (200, 10000, 400, 0.02), "gvisor": (12, 1000, 60, 0.4), "microvm": (3, 100, 10, 1)}


def bx(*arguments, text=None):
    return finish(start(BUILD / "bx", *arguments, stdin=subprocess.PIPE), text)


def listed():
    return {row["name"]: row for row in json.loads(bx("ls", "--json")[0])["sandboxes"]}


def in_parallel(width, trial, items):
    with ThreadPoolExecutor(width) as pool:
        return [fault for found in pool.map(lambda item: list(trial(item)), items) for fault in found]


def expect(outcome, printed, status=0):
    if (outcome[0], outcome[2]) != (printed, status):
        yield f"expected {printed!r} and {status}, got {outcome}"


def many_sandboxes(backend, count):
    names = [f"many-{number}" for number in range(count)]

    def fill(name):
        yield from expect(bx("start", "--backend", backend, "--name", name), f"{name}\n")
        yield from expect(bx("exec", name, "-c", f"echo {name} >/tmp/own; touch {name}; sleep 300 &"), "")

    def check(name):
        yield from expect(bx("exec", name, "-c", "cat /tmp/own; echo many-*"), f"{name}\n{name}\n")

    yield from in_parallel(8, fill, names)
    running = sorted(name for name, row in listed().items() if row["state"] == "running")
    if running != sorted(names):
        yield f"{len(running)} are running"
    yield from in_parallel(32, check, names)
    for row in json.loads(bx("stop", "--all", "--json")[0])["sandboxes"]:
        kept = json.loads(bx("changes", "--json", row["kept"]["id"])[0])["changes"] if row["kept"] else []
        if [change["path"] for change in kept] != [row["name"]]:
            yield f"{row} has kept {kept}"
    bx("discard", "--all")


def holdings(monitor):
    """The descriptors and the anonymous memory, in KiB, of the monitor and the jail's init."""
    time.sleep(2)
    processes = [Path(f"/proc/{pid}") for pid in (monitor, *descendants(monitor)[:1])]
    lines = [line for process in processes for line in (process / "status").read_text().splitlines()]
    return len(list((processes[0] / "fd").iterdir())), sum(
        int(line.split()[1]) for line in lines if line.startswith("RssAnon")
    )


def many_execs(backend, count):
    def one(number):
        how = [[], [], ["--persist"], ["--json"]][number % 4]
        printed, complaint, status = bx(
            "exec", "busy", *how, "-c", f"read -r line; echo $line-{number}; (exit {number % 120})", text=f"{number}\n"
        )
        printed = json.loads(printed)["stdout"] if how == ["--json"] else printed
        yield from expect((printed, complaint, status), f"{number}-{number}\n", number % 120)

    yield from expect(bx("start", "--backend", backend, "--name", "busy", "--cpus", "none", "--pids", "500"), "busy\n")
    yield from in_parallel(32, one, range(min(count, 200)))
    descriptors, memory = holdings(listed()["busy"]["pid"])
    yield from in_parallel(32, one, range(200, count))
    after = holdings(listed()["busy"]["pid"])
    # The log's file is made when it is first needed.
    if after[0] > descriptors + 1 or after[1] > memory + 4096:
        yield f"it has grown from {descriptors} descriptors and {memory} KiB to {after}"
    yield from expect(bx("stop", "busy"), "")


def killed(backend, name):
    """Whoever is killed, each bx ends and claims no false success, and the name is good for a sandbox afterwards."""
    step = random.choice(["start", "exec", "exec", "persist", "stop"])
    options = ["--backend", backend, "--name", name, "-t", "20", *random.choice([[], [], ["--allow-host", "a.test"]])]
    family = []
    if step != "start":
        yield from expect(bx("start", *options), f"{name}\n")
        yield from expect(bx("exec", name, "-c", "seq 200 | xargs touch; sleep 300 &"), "")
        family = [listed()[name]["pid"]]
    job = ["-c", "echo first; sleep 0.02; echo last"]
    arguments = {
        "start": ["start", *options],
        "exec": ["exec", name, *job],
        "persist": ["exec", name, "--persist", *job],
        "stop": ["stop", name],
    }
    process = start(BUILD / "bx", *arguments[step])
    time.sleep(random.random() * LOADS[backend][3] * (2 if step == "start" else 1))
    parts = [pid for root in (process.pid, *family) for pid in (root, *descendants(root))]
    kill_own(random.choice([*parts[:3], *parts]))
    printed, complaint, status = finish(process)
    if status is None or (status == 0 and step in ("exec", "persist") and not printed.endswith("last\n")):
        yield f"{step}: {status} {printed!r} {complaint}"

    printed, complaint, status = bx("exec", name, "echo", "usable")
    # runsc does not always notice that one of its own processes has gone. If that was one that it keeps ready, the
    # next program exits with 1, and the one after it works.
    if backend == "gvisor" and (printed, status) == ("", 1):
        printed, complaint, status = bx("exec", name, "echo", "usable")
    if (printed, status) != ("usable\n", 0) and status not in ((125,) if backend == "container" else (124, 125, 137)):
        yield f"after {step}: {status} {printed!r} {complaint}"
    deadline = time.monotonic() + 60
    while name in listed() and time.monotonic() < deadline:
        bx("stop", "--discard", name)
    yield from expect(bx("start", *options), f"{name}\n")
    yield from expect(bx("exec", name, "ls", "-A", "/tmp/1"), "", 2)
    yield from expect(bx("stop", "--discard", name), "")


def kills(backend, count):
    return in_parallel(4, lambda number: killed(backend, f"victim-{number}"), range(count))


before = begin()
execs = 0
for backend in (backend for backend in BACKENDS if backend in LOADS):
    trials = (
        ("sandboxes at once", many_sandboxes),
        ("execs, 32 at a time", many_execs),
        ("kills at random moments", kills),
    )
    for (what, trial), full in zip(trials, LOADS[backend], strict=False):
        began, count = time.monotonic(), max(int(full * SCALE), 2)
        faults = list(trial(backend, count))
        execs += count if trial is many_execs else 0
        report(f"{count} {what}, on {backend}, in {time.monotonic() - began:.0f} s", faults)
conclude(before, 2 * execs)
