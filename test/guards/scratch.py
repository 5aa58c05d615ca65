"""A scratch copy of the source that can be patched, built and tested."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from guards import GuardError, Test

# The same id as in test/run. It owns nothing.
UNPRIVILEGED = "54321"
LONGEST_TEST_SECONDS = 300
# The suites that take their backend from the caller.
SHARED_SUITES = ("backends/common/", "backends/native/", "backends/programs/")


@dataclass(frozen=True)
class Outcome:
    verdict: str  # passed, failed or skipped
    detail: str


class Copy:
    def __init__(self, top: Path):
        self.top = top

    @classmethod
    def of_source(cls, source: Path, build: Path, top: Path) -> "Copy":
        (top / "build").mkdir(parents=True)
        (top / "tmp").mkdir()
        shutil.copy(source / "Makefile", top)
        for name in ("backends", "cli", "examples", "test"):
            shutil.copytree(source / name, top / name, symlinks=True)
        for name in ("probe", "portable", "portable.wasm", "libwasmtime.so"):
            if (build / name).exists():
                shutil.copy(build / name, top / "build")
        subprocess.run(["chmod", "-R", "a+rX", top], check=True)
        copy = cls(top)
        copy.build(jobs=len(os.sched_getaffinity(0)))
        shutil.copy(top / "build/bx", top / "build/bx-original")
        return copy

    def duplicate(self, top: Path) -> "Copy":
        shutil.copytree(self.top, top, symlinks=True)
        return Copy(top)

    def build(self, jobs: int = 1) -> None:
        # The caller's make must not pass its BUILD or its jobs down.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
        command = ["make", "-rs", f"-j{jobs}", "-C", str(self.top), "BUILD=build", "CFLAGS=-O0 -w", "LDFLAGS="]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise GuardError(f"it does not build:\n{done.stderr}")

    def restore_original(self) -> None:
        """Puts the executable with every guard back. The next build has a newer object, and so links again."""
        shutil.copy(self.top / "build/bx-original", self.top / "build/bx")

    def find(self, old: str) -> tuple[Path, re.Match[str]]:
        pattern = re.compile(r"\s+".join(map(re.escape, old.split())))
        paths = [path for name in ("backends", "cli") for path in (self.top / name).rglob("*.[ch]")]
        found = [(path, match) for path in paths for match in pattern.finditer(path.read_text())]
        if len(found) != 1:
            raise GuardError(f"its patch does not apply: the source has this {len(found)} times, not once: {old}")
        return found[0]

    @contextmanager
    def patched(self, edits: list[tuple[str, str]]) -> Iterator[None]:
        originals: dict[Path, str] = {}
        try:
            for old, new in edits:
                path, match = self.find(old)
                originals.setdefault(path, match.string)
                path.write_text(match.string[: match.start()] + new + match.string[match.end() :])
            yield
        finally:
            for path, text in originals.items():
                path.write_text(text)

    def run_isolated(self, test: Test, *command: str) -> subprocess.CompletedProcess[str]:
        temporary = str(self.top / "tmp")
        user = UNPRIVILEGED if os.geteuid() == 0 and not test.as_root else "same"
        environment = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            "HOME": temporary,
            "TMPDIR": temporary,
            "CI": os.environ.get("CI", ""),
            "BX_TEST_BACKEND": test.backend if test.file.startswith(SHARED_SUITES) else "",
        }
        try:
            return subprocess.run(
                [str(self.top / "test/guards/isolate"), temporary, user, *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=LONGEST_TEST_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise GuardError(f"it has not ended after {LONGEST_TEST_SECONDS} s: {test.name}") from error
        finally:
            subprocess.run(["chmod", "-R", "u+rwX", temporary], check=True)
            shutil.rmtree(temporary)
            os.mkdir(temporary)

    def check_start(self, test: Test) -> None:
        done = self.run_isolated(test, str(self.top / "build/bx"), "run", "--backend", test.backend, "echo", "started")
        if "started" not in done.stdout.splitlines():
            raise GuardError(f"its patch leaves a bx that runs nothing:\n{done.stdout}")

    def run_test(self, test: Test) -> Outcome:
        pattern = "^" + re.sub(r"[][\\.*+?^$(){}|]", r"\\\g<0>", test.name)
        bats = shutil.which("bats") or "bats"
        done = self.run_isolated(test, bats, "--tap", "--filter", pattern, str(self.top / "test" / test.file))
        plan, _, rest = done.stdout.partition("\n")
        result, _, detail = rest.partition("\n")
        if plan != "1..1" or not re.match(f"(not )?ok 1 {re.escape(test.name)}", result):
            raise GuardError(f"{test.file} does not have exactly one test '{test.name}':\n{done.stdout}")
        if " # skip" in result:
            return Outcome("skipped", result.partition(" # skip")[2].strip())
        return Outcome("passed" if result.startswith("ok") else "failed", re.sub(r"(?m)^# ?", "", detail))
