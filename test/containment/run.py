"""usage: run.py BUILD_DIR

Tries every case without a sandbox, in bubblewrap, and on each of $BACKENDS. Reports in TAP, and then prints the table.
"""
import os
import re
import shutil
import sys
from pathlib import Path

sys.dont_write_bytecode = True
from case import MODE_DENIAL, UNSANDBOXED, Case
from cases import GROUPS
from fixture import Fixture
from live_cases import LIVE_GROUPS
from live_fixture import LiveFixture

BUILD = Path(sys.argv[1])
BACKENDS = os.environ.get("BACKENDS", "container gvisor wasm").split()
PEERS = ["plain"] + ["bubblewrap"] * bool(shutil.which("bwrap"))
# "About 3 s", with room for a busy machine. This is not required under emulation.
PROMPT_MS = 5000


def attempt(column, case, granted=False):
    fixture = (LiveFixture if case.live else Fixture)(BUILD, column, case, granted)
    try:
        escaped, said = fixture.attempt()
        return escaped, f"{said}\nexit {fixture.status}", fixture.result
    finally:
        fixture.close()


def fault(backend, case, row):
    """Returns why the case fails on this backend, or None."""
    escaped, said, result = attempt(backend, case)
    took = result.get("timings", {}).get("command", 0)
    row[backend] = "OUT" if escaped else f"held {took / 1000:.1f} s" if case.prompt else "held"
    if escaped:
        return f"it got out: {said!r}"
    if case.status and result.get("status") != case.status and not (case.method == "swapping" and backend == "wasm"):
        return f"its status is {result.get('status')}: {said!r}"
    if not re.search(case.sign, said, re.M) or re.search(": not found$|unknown action", said, re.M):
        return f"it does not seem to have been tried: {said!r}"
    if re.search(MODE_DENIAL, said) and not case.eacces:
        return f"a file's mode alone may have stopped it: {said!r}"
    if backend == "warm" and case.status not in (None, "error") and not result["warm"]:
        return "it ran cold"
    if case.prompt and not 0 < took <= PROMPT_MS and result["accelerator"] != "tcg":
        return f"it took {took} ms to stop"
    return None


def report(backend, case, row, plain):
    """Prints the verdict on a case and its control, and returns whether it failed."""
    wrong, note = fault(backend, case, row), ""
    if not wrong:
        escaped, said, _ = plain if case.control.options is None else attempt(backend, case, True)
        if not escaped and case.host_lacks and re.search(case.host_lacks, said):
            note = " # skip this host refuses it without a sandbox too"
            row.clear()
        elif not escaped:
            wrong, row[backend] = f"the control does not get out: {said!r}", "no control"
    print(f"{'not ' if wrong else ''}ok 0 {case.name}, on {backend}{note}" + (f"\n# {wrong[:600]}" if wrong else ""), flush=True)
    return wrong is not None


def peers_for(case):
    # Without bx's resolver the made-up names would be asked of a real one.
    if case.control.text or re.search(r"//(api|other)\.test:", case.text):
        return []
    return PEERS if case.control.set_up is None and not case.live else ["plain"]


if not all(attempt(peer, Case("a start", "echo WON", control=UNSANDBOXED, sign="WON"))[0] for peer in PEERS):
    sys.exit("a peer cannot start a command here")
rows, failed = [], False
for group, cases in (GROUPS | LIVE_GROUPS).items():
    for case in cases:
        case.name = f"{group}: {case.name}"
        if (case.needs_root and os.geteuid() != 0) or not any(re.search(os.environ.get("CASES", ""), name) for name in (case.name, case.name.partition(": ")[2])):
            continue
        peers = {peer: attempt(peer, case) for peer in peers_for(case)}
        row = {peer: "OUT" if escaped else "held" for peer, (escaped, _, _) in peers.items()}
        for backend in BACKENDS:
            if backend not in case.not_on and (backend != "wasm" or case.text.startswith("$T")):
                failed |= report(backend, case, row, peers.get("plain"))
        rows.append({"case": case.name, **row})

columns = PEERS + BACKENDS
held = {column: f"{sum(row.get(column, '').startswith('held') for row in rows)} of {sum(column in row for row in rows)}" for column in columns}
table = [{"case": f"as user {os.geteuid()}", **dict(zip(columns, columns))}, *rows, {"case": "held", **held}]
print("\n".join(f"{row['case']:60}" + "".join(f"{row.get(column, '-'):12}" for column in columns).rstrip() for row in table))
sys.exit(failed)
