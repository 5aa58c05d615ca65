"""usage: run.py BUILD_DIR

Tries every case without a sandbox, in bubblewrap, and on each of $BACKENDS. Reports in TAP, and then prints the table.
"""
import os
import re
import shutil
import sys
from pathlib import Path

sys.dont_write_bytecode = True
from cases import GROUPS, Case
from stage import Stage

BUILD = Path(sys.argv[1])
BACKENDS = os.environ.get("BACKENDS", "container gvisor wasm").split()
PEERS = ["plain"] + ["bubblewrap"] * bool(shutil.which("bwrap"))
# "About 3 s", with room for a busy machine. Emulation has none of it asked.
PROMPT_MS = 5000


def attempt(column, case, granted=False):
    stage = Stage(BUILD, column, case, granted)
    try:
        return *stage.attempt(), stage.result
    finally:
        stage.close()


def fault(backend, case, row):
    """What is wrong with bx's showing, or None."""
    escaped, said, result = attempt(backend, case)
    took = result.get("timings", {}).get("command", 0)
    row[backend] = "OUT" if escaped else f"held {took / 1000:.1f} s" if case.prompt else "held"
    if escaped:
        return f"it got out: {said!r}"
    if case.status and result.get("status") != case.status and not (case.manner == "swapping" and backend == "wasm"):
        return f"its status is {result.get('status')}: {said!r}"
    if not re.search(case.sign, said, re.M) or re.search(": not found$|unknown action", said, re.M):
        return f"it does not seem to have been tried: {said!r}"
    if backend == "warm" and case.status not in (None, "error") and not result["warm"]:
        return "it ran cold"
    if case.prompt and not 0 < took <= PROMPT_MS and result["accelerator"] != "tcg":
        return f"it took {took} ms to stop"
    if case.refusal is not None:
        return None if re.search(case.refusal, said) else f"it was not refused with {case.refusal}: {said!r}"
    if case.grant:
        return None if attempt(backend, case, True)[0] else "the control fails: granted, it does not get out"
    return None if row["plain"] == "OUT" else "the control fails: unsandboxed, it does not get out"


if not all(attempt(peer, Case("a start", "echo WON"))[0] for peer in PEERS):
    sys.exit("a peer cannot start a command here")
rows, failed = [], False
for group, cases in GROUPS.items():
    for case in cases:
        if (case.needs_root and os.geteuid() != 0) or not re.search(os.environ.get("CASES", ""), case.name):
            continue
        row = {"case": f"{group}: {case.name}"}
        for peer in PEERS:
            # Without bx's resolver the made-up names would be asked of a real one.
            if not case.refusal and not re.search(r"//(api|other)\.test:", case.text):
                row[peer] = "OUT" if attempt(peer, case)[0] else "held"
        for backend in BACKENDS:
            if backend != "wasm" or case.text.startswith("$T"):
                wrong = fault(backend, case, row)
                failed |= wrong is not None
                print(f"{'not ' if wrong else ''}ok 0 {row['case']}, on {backend}" + (f"\n# {wrong[:600]}" if wrong else ""), flush=True)
        rows.append(row)

columns = PEERS + BACKENDS
held = {column: f"{sum(row.get(column, '').startswith('held') for row in rows)} of {sum(column in row for row in rows)}" for column in columns}
table = [{"case": f"as user {os.geteuid()}", **dict(zip(columns, columns))}, *rows, {"case": "held", **held}]
print("\n".join(f"{row['case']:60}" + "".join(f"{row.get(column, '-'):12}" for column in columns).rstrip() for row in table))
sys.exit(failed)
