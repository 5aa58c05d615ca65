"""Reads a *.guards file. Each paragraph is one guard:

    guard: no-new-privileges
    - prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0
    + false
    test: backends/native/hardening.bats: there are no capabilities
    as: root
    on: gvisor

The text after "-" must occur exactly once in all of backends/ and cli/, with any white space between its words, so a
patch outlives a moved file or a rewrapped line. The text after "+" replaces it, and may be empty. A guard may have
several such pairs. "test" names a file under test/ and the start of one test's name. The test runs as an unprivileged
user on the container, unless "as" or "on" says otherwise. A line that starts with "#" is a comment.
"""

import re
from dataclasses import dataclass
from pathlib import Path


class GuardError(Exception):
    """A guard that cannot be checked."""


@dataclass(frozen=True)
class Test:
    file: str
    name: str
    as_root: bool
    backend: str


@dataclass(frozen=True)
class Guard:
    name: str
    edits: list[tuple[str, str]]
    test: Test


PARAGRAPH = re.compile(
    r"guard: (?P<guard>.+)\n"
    r"(?P<edits>(?:- .+\n\+.*\n)+)"
    r"test: (?P<file>\S+): (?P<name>.+)\n"
    r"(?P<root>as: root\n)?"
    r"(?:on: (?P<backend>\w+)\n)?"
)


def read_guards(path: Path) -> list[Guard]:
    guards = []
    text = re.sub(r"^#.*\n", "", path.read_text(), flags=re.MULTILINE)
    for paragraph in re.split(r"\n{2,}", text.strip()):
        found = PARAGRAPH.fullmatch(paragraph + "\n")
        if not found:
            raise GuardError(f"{path.name}: this is not in the format of guards.py:\n{paragraph}")
        test = Test(found["file"], found["name"], bool(found["root"]), found["backend"] or "container")
        edits = re.findall(r"^- (.+)\n\+ ?(.*)$", found["edits"], re.MULTILINE)
        guards.append(Guard(f"{path.stem}: {found['guard']}", edits, test))
    return guards
