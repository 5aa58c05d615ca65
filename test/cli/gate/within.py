"""usage: within.py DIRECTORY SEED ROUNDS

Makes random trees with links, ceilings over them, and requests that wander through ".." and the links.
Each request that passes is run, and what it could read and write is compared with a model of the ceiling
that knows only real paths. Some requests must pass, and some must be refused.
"""
import json
import os
import random
import subprocess
import sys

top, seed, rounds = os.path.realpath(sys.argv[1]), sys.argv[2], int(sys.argv[3])
random.seed(seed)
PROBE = 'find /g /work -name mark 2>/dev/null | while read -r f; do echo "r $(cat $f)"; (: >>$f) 2>/dev/null && echo "$0" >$f.written; done; true'
counts = {"exited": 0, "denied": 0, "error": 0}


def within(path, roots):
    return any((path + "/").startswith(root + "/") for root in roots)


def wander(directories):
    path = random.choice(directories)
    for _ in range(random.choice([0, 0, 1, 2, 3])):
        step = random.choice(["..", "."] + [name for name in sorted(os.listdir(path)) if not name.startswith("mark")])
        path = f"{path}/{step}" if within(os.path.realpath(f"{path}/{step}"), directories) else path
    return path


for number in range(rounds):
    directories = [f"{top}/{number}"]
    for name in ("a", "ab", "b", "c", "d", "e", "f"):
        directories.append(f"{random.choice(directories)}/{name}")
    for directory in directories:
        os.mkdir(directory)
        with open(f"{directory}/mark", "w") as mark:
            mark.write(directory)
    for index in range(5):
        place, target = random.choice(directories), random.choice(directories)
        os.symlink(random.choice([target, os.path.relpath(target, place)]), f"{place}/link{index}")
    readable, writable = [wander(directories) for _ in range(2)], [wander(directories)]
    with open(f"{top}/ceiling.ini", "w") as ceiling:
        ceiling.write(f"[filesystem]\nworkspace = none\nro = {json.dumps(readable)}\nrw = {json.dumps(writable)}\n")
    may_write = [os.path.realpath(path) for path in writable]
    frozen = [path for path in map(os.path.realpath, readable) if within(path, may_write) and path not in may_write]
    may_read = may_write + [os.path.realpath(path) for path in readable]
    for _ in range(6):
        options = random.choice([["-w", "none"], ["-w", wander(directories)], ["-w", wander(directories), "--write"]])
        for index in range(random.randint(0, 2)):
            options += [random.choice(["--ro", "--rw"]), f"{wander(directories)}:/g/{index}"]
        options += random.choice([[], [], ["--result", f"{wander(directories)}/mark.written"], ["--copy-in", wander(directories)]])
        command = ["bx", "run", "--json", "--ceiling", f"{top}/ceiling.ini", *options, "-c", PROBE]
        result = json.loads(subprocess.run(command, capture_output=True).stdout)
        counts[result["status"]] += 1
        read = [line[2:] for line in result["stdout"].splitlines()]
        written = [directory for directory in directories if os.path.exists(f"{directory}/mark.written")]
        counts["read"] = counts.get("read", 0) + len(read)
        counts["written"] = counts.get("written", 0) + len(written)
        if not all(within(path, may_read) for path in read) or not all(within(path, may_write) and not within(path, frozen) for path in written):
            sys.exit(f"SEED={seed}: {command} read {read} and wrote {written} under ro={readable} rw={writable}")
print(f"SEED={seed}", counts)
sys.exit(not all(counts[kind] for kind in ("exited", "denied", "read", "written")))
