#!/usr/bin/python3
"""usage: .ci/includes.py [TREE]

Checks the layout of the source in TREE, by default this checkout, and prints one line for each fault.

- The top level is exactly TOP_LEVEL, plus dot files and build/.
- The layers of backends/ are, from the lowest: base/, api/, runtime/, the backends, and registry.c. A file includes
  only its own layer and lower ones. Every other folder there is a backend, and a backend includes no other.
- backends/ includes nothing outside itself. Outside itself, cli/ includes only backends/api/ and backends/base/.
- No folders include each other, directly or through others. A subfolder counts as a folder of its own.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TOP_LEVEL = {"Makefile", "README.md", "backends", "cli", "completions", "examples", "man", "test"}
LAYERS = ("base/", "api/", "runtime/", "a backend", "registry.c")
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(?P<quoted>[^"]+)"|<(?P<bracketed>[^>]+)>)')


@dataclass(frozen=True)
class Include:
    """One #include line. Both paths are relative to the top of the tree."""

    file: Path
    line: int
    target: Path

    def fault(self, rule: str) -> str:
        return f"{self.file}:{self.line}: includes {self.target}: {rule}"


def find_target(tree: Path, file: Path, directive: re.Match[str]) -> Path | None:
    """Returns the file that the compiler finds with `-I TREE`, or None for a header of the system."""
    folders = (tree / file.parent, tree) if directive["quoted"] else (tree,)
    for folder in folders:
        path = folder / (directive["quoted"] or directive["bracketed"])
        if path.is_file():
            return Path(os.path.relpath(path, tree))
    return None


def read_includes(tree: Path) -> Iterator[Include]:
    for path in sorted([*tree.glob("backends/**/*.[ch]"), *tree.glob("cli/**/*.[ch]")]):
        file = path.relative_to(tree)
        for number, text in enumerate(path.read_text(errors="replace").split("\n"), start=1):
            if (directive := INCLUDE.match(text)) and (target := find_target(tree, file, directive)):
                yield Include(file, number, target)


def layer_of(path: Path) -> str:
    """Returns the layer of a file under backends/."""
    if len(path.parts) == 2:
        return "registry.c"
    folder = f"{path.parts[1]}/"
    return folder if folder in LAYERS else "a backend"


def broken_rule(include: Include) -> str | None:
    """Returns the rule of direction that an include breaks, if any."""
    file, target = include.file, include.target
    if file.is_relative_to("cli"):
        if any(target.is_relative_to(folder) for folder in ("cli", "backends/api", "backends/base")):
            return None
        return "outside itself, cli/ may include only backends/api/ and backends/base/"
    if not target.is_relative_to("backends"):
        return "backends/ may include nothing outside itself"
    own, other = layer_of(file), layer_of(target)
    if LAYERS.index(other) > LAYERS.index(own):
        return f"{own} may not include {other}, which is a higher layer"
    if own == other == "a backend" and file.parts[1] != target.parts[1]:
        return "a backend may not include another backend"
    return None


def shortest_route(graph: dict[Path, set[Path]], start: Path, end: Path) -> list[Path] | None:
    routes = deque([[start]])
    seen = {start}
    while routes:
        route = routes.popleft()
        if route[-1] == end:
            return route
        for folder in sorted(graph.get(route[-1], set()) - seen):
            seen.add(folder)
            routes.append([*route, folder])
    return None


def cycle_faults(includes: list[Include]) -> Iterator[str]:
    """Reports the first include of each step of each cycle, since any of the steps may be the wrong one."""
    steps: dict[tuple[Path, Path], list[Include]] = {}
    graph: dict[Path, set[Path]] = {}
    for include in includes:
        source, target = include.file.parent, include.target.parent
        if source != target:
            steps.setdefault((source, target), []).append(include)
            graph.setdefault(source, set()).add(target)
    for (source, target), (first, *others) in steps.items():
        if route := shortest_route(graph, target, source):
            cycle = " -> ".join(f"{folder}/" for folder in (source, *route))
            more = f" (and {len(others)} more from {source}/ to {target}/)" if others else ""
            yield first.fault(f"folders may not include each other: {cycle}{more}")


def top_level_faults(tree: Path) -> Iterator[str]:
    names = {path.name for path in tree.iterdir() if not path.name.startswith(".")} - {"build"}
    for name in sorted(names - TOP_LEVEL):
        yield f"{name}: the top level may have only {', '.join(sorted(TOP_LEVEL))}, dot files and build"
    for name in sorted(TOP_LEVEL - names):
        yield f"{name}: the top level must have this"


def all_faults(tree: Path) -> Iterator[str]:
    yield from top_level_faults(tree)
    # An include that points the wrong way usually closes a cycle too. It is reported only once.
    allowed = []
    for include in read_includes(tree):
        if rule := broken_rule(include):
            yield include.fault(rule)
        else:
            allowed.append(include)
    yield from cycle_faults(allowed)


def main() -> int:
    tree = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    if len(sys.argv) > 2 or not tree.is_dir():
        print(__doc__, file=sys.stderr)
        return 2
    faults = list(all_faults(tree))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
