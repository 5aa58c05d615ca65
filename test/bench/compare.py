"""usage: compare.py BUILD_DIR BWRAP_COMMAND RUNC_BUNDLE [PAGE]

Measures every backend beside every peer, and prints the table and the chart of bx-benchmarks(7). With PAGE, puts them there.
The current directory is the project, and the microVM has been prepared.
"""
import itertools
import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD, BWRAP, BUNDLE = Path(sys.argv[1]), shlex.split(sys.argv[2]), Path(sys.argv[3])
BX, SOURCE = str(BUILD / "bx"), Path(__file__).resolve().parent.parent.parent
JOBS = {
    "C build": ["sh", "-c", "for f in backends/base/*.c; do cc -O2 -D_GNU_SOURCE -I. -c $f -o /tmp/bench-$$.o || exit; done; rm /tmp/bench-$$.o"],
    "Python job": ["/usr/bin/python3", "-Bc", "import ast, glob, json\nfor f in sorted(glob.glob('/usr/lib/python3*/[a-h]*.py')): json.dumps(ast.dump(ast.parse(open(f, 'rb').read())))"],
}
names = itertools.count()


def bx(*options):
    return lambda command: [BX, "run", *options, "--", *command]


def runc(command):
    bundle = BUNDLE.with_name(f"bundle-{command[0]}")
    if not bundle.exists():
        configuration = json.loads((BUNDLE / "config.json").read_text())
        configuration["process"]["args"], configuration["root"]["path"] = command, str(BUNDLE / "rootfs")
        bundle.mkdir()
        (bundle / "config.json").write_text(json.dumps(configuration))
    return ["runc", "--root", BUNDLE.with_name("runc"), "run", "--bundle", bundle, f"bx-bench-{os.getpid()}-{next(names)}"]


# How each is started, and how many starts are timed.
SUBJECTS = {
    "bx, container": (bx(), 400),
    "bubblewrap": (lambda command: [*BWRAP, *command], 400),
    "bx, wasm": (lambda command: bx()([BUILD / "portable.wasm", *(["echo"] if command == ["true"] else ["hold", "1", "60"])]), 400),
    "runc": (runc, 200),
    "bx, gVisor warm": (bx("--untrusted"), 100),
    "bx, gVisor cold": (bx("--untrusted", "--pids", "127"), 100),
    "runsc do": (lambda command: ["runsc", "--rootless", "--network=none", "do", *command], 100),
    "sandbox-runtime": (lambda command: ["node", BUILD / "samples/peers/node_modules/.bin/srt", *command], 100),
    "bx, microVM (TCG)": (bx("--backend", "microvm"), 100),
}


def timed(command):
    began = time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


def fill_pool():
    timed([BX, "pool", "start", "--size", "2"])


def starts():
    """The commands take turns, and each waits for the pool to be full, so that nothing else is running."""
    times = {name: [] for name in SUBJECTS}
    for _ in range(100):
        for name, (start, count) in SUBJECTS.items():
            times[name] += [timed(start(["true"])) for _ in range(count // 100)]
            if "warm" in name:
                fill_pool()
    return {name: (sorted(each)[len(each) // 2], sorted(each)[math.ceil(len(each) * 0.99) - 1]) for name, each in times.items()}


def rate(start):
    began = time.perf_counter()

    def work(_):
        return sum(1 for _ in itertools.takewhile(lambda _: time.perf_counter() - began < 4, itertools.count()) if timed(start(["true"])))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(work, range(os.cpu_count()))) / (time.perf_counter() - began)


def family(pid):
    children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    return [int(pid), *(each for child in children for each in family(child))]


def memory(name, start):
    """The proportional set size of one of three concurrent runs. For a warm run, that of a sandbox waiting in the pool."""
    runs = [] if "warm" in name else [subprocess.Popen(start(["sleep", "4"]), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) for _ in range(3)]
    time.sleep(3)
    tops = [run.pid for run in runs] or [json.loads(subprocess.check_output([BX, "pool", "status", "--json"]))["pools"][0]["pid"]]
    sizes = [re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()) for top in tops for pid in family(top)]
    for run in runs:
        if "wasm" in name:
            run.send_signal(signal.SIGTERM)
        run.wait()
    return sum(int(size[1]) for size in sizes if size) / 1024 / (len(runs) or 2)


def slowdown(name, start, job):
    if not name.startswith("bx") or "wasm" in name:
        return ""
    pairs = [(fill_pool(), timed(start(job)), fill_pool(), timed(job))[1::2] for _ in range(1 if "microVM" in name else 3)]
    return f"{sorted(inside / outside for inside, outside in pairs)[len(pairs) // 2]:.2f}x"


shutil.copytree(SOURCE / "backends/base", "backends/base")
fill_pool()
try:
    times = starts()
    lines = ["| | Median | 99th percentile | Runs a second | Memory | " + " | ".join(JOBS) + " |", "|---" * (5 + len(JOBS)) + "|"]
    for name, (start, _) in SUBJECTS.items():
        figures = [f"{times[name][0]:.1f} ms", f"{times[name][1]:.1f} ms", f"{rate(start):.1f}", fill_pool() or f"{memory(name, start):.1f} MiB"]
        lines.append(f"| {name} | " + " | ".join(figures + [slowdown(name, start, job) for job in JOBS.values()]) + " |")
finally:
    timed([BX, "pool", "stop"])
    shutil.rmtree("backends")

lines += ["", "    The median start; each 5 marks are twice as long"]
lines += [f"    {name:18} {'#' * round(5 * math.log2(median / 2))} {median:.0f} ms" for name, (median, _) in sorted(times.items(), key=lambda item: item[1])]
print("\n".join(lines))
if len(sys.argv) > 4:
    page = Path(sys.argv[4])
    page.write_text(re.sub(r"(# SIDE BY SIDE\n\n).*?(\n\n#)", lambda found: found[1] + "\n".join(lines) + found[2], page.read_text(), 1, re.S))
