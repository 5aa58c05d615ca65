"""Starts bx for model.py, and stops, kills or starves it at a chosen system call."""
import contextlib
import json
import os
import pathlib
import resource
import signal
import subprocess
import tempfile

from model_state import Fault

EDITS = pathlib.Path(__file__).resolve().with_name("model_edits.py")
# A "?" lets strace pass over a call that this architecture lacks.
CHANGING = ["renameat2", "?renameat", "unlinkat", "mkdirat", "linkat", "symlinkat", "fsync", "syncfs"]
LOOKING = ["?newfstatat", "statx", "openat2", "getdents64", "fchmod"]


def injecting(call, action):
    return ["strace", "-qq", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:{action}"]


class Bx:
    def __init__(self, program, top):
        self.program, self.project = program, f"{top}/project"
        # The leak checker does not work under strace.
        self.environment = {"HOME": f"{top}/home", "PATH": "/usr/bin:/bin", "ASAN_OPTIONS": "detect_leaks=0"}
        self.started = []

    def start(self, arguments, prefix=(), **options):
        errors = tempfile.TemporaryFile("w+", errors="replace")
        options = {"stdin": subprocess.DEVNULL, "stdout": errors} | options
        process = subprocess.Popen([*prefix, self.program, *arguments], cwd=self.project, env=self.environment,
                                   stderr=errors, text=True, start_new_session=True, **options)
        self.started.append(process)
        process.errors = errors
        return process

    @staticmethod
    def finish(process):
        """The exit status, and all that it printed."""
        process.wait()
        with process.errors as errors:
            errors.seek(0)
            return process.returncode, errors.read()

    def close(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def call(self, *arguments, prefix=()):
        return self.finish(self.start(arguments, prefix))

    def runs(self):
        """The kept runs, the latest first."""
        status, said = self.call("changes", "--json")
        if status != 0:
            raise Fault(f"bx changes exits {status}: {said}")
        return {run["id"]: run for run in json.loads(said)["runs"]}

    def call_pausing(self, arguments, calls, nth, action):
        """Calls action(pid, line) while bx is stopped after the nth of those calls that names the project."""
        reader, writer = os.pipe()
        names = ",".join(calls)
        prefix = ["strace", "-fqqy", "-o", f"/dev/fd/{writer}", "-e", f"trace={names}"]
        process = self.start(arguments, [*prefix, "-e", f"inject={names}:signal=STOP"], pass_fds=[writer])
        os.close(writer)
        last = ""
        with open(reader, errors="replace") as trace:
            for line in trace:
                pid, event = line.strip().split(None, 1)
                if event.startswith("--- stopped by"):
                    nth -= self.project in last
                    if nth == 0 and self.project in last:
                        action(int(pid), last.replace(self.project, "."))
                    last = ""
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGCONT)
                elif not event.startswith(("---", "+++")):
                    last = event
        return self.finish(process)


class Sandbox:
    """A `bx run` of model_edits.py, which waits before its edits and after them."""

    def __init__(self, bx, options, label, seed, count, prefix=()):
        self.bx = bx
        command = ["/usr/bin/python3", "-IS", "/opt/edits.py", label, str(seed), str(count)]
        self.process = bx.start(["run", "--disk", "4Mi", "--ro", f"{EDITS}:/opt/edits.py", *options, "--", *command],
                                prefix, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.has_started = self.process.stdout.readline() != ""

    def edit(self):
        print(file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise Fault(f"the command died: {self.finish()}")
        *trees, self.done, self.touched = json.loads(line)
        self.before, self.after = ({path: tuple(node) for path, node in tree.items()} for tree in trees)

    def limit_files(self, size):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, size))

    def finish(self):
        self.process.stdin.close()
        self.process.stdout.close()
        return self.bx.finish(self.process)
