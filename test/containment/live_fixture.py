"""Starts a case as a command in a live sandbox, beside a second sandbox.

$OWN and $OTHER are the control sockets of the two, and $RECORDS is their directory. Without a sandbox, the command
runs on the host while both are there. `Case.live` is one of:

    first        the sandbox's first command
    later        after commands that have ended in several ways
    persistent   in the lasting shell, after another call to it
    detached     with --detach
    terminal     on a terminal
"""
import json
import os
import shlex
import subprocess
import time

from fixture import Fixture


class LiveFixture(Fixture):
    def call(self, command):
        place = {"cwd": self.project, "env": self.environment}
        return subprocess.run(command, **place, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)

    def bx(self, *arguments, prefix=()):
        return self.call([*prefix, self.build / "bx", *arguments])

    def start(self, name, *options, prefix=()):
        """Returns the result, and on success gives the sandbox's socket a name and a hard link."""
        done = self.bx("start", "--json", "--name", name, "--parent", str(os.getpid()), *options, prefix=prefix)
        result = json.loads(done.stdout)
        if done.returncode == 0:
            socket = self.values[name.upper()] = self.values["RECORDS"] / f"{result['id']}.sock"
            # Its mode alone must not stop root's sandbox.
            socket.chmod(0o777)
            os.link(socket, self.top / "links" / name)
        return result

    def start_both(self, prefix=()):
        """Returns the error if the case's sandbox is refused."""
        (self.top / "links").mkdir()
        self.values |= {"RECORDS": self.home / ".local/state/bx/live/v1", "LINKS": self.top / "links"}
        assert self.start("other", "-w", "none")["status"] == "exited"
        tools = [word for name in "PT" for word in ("--ro", self.values[name])]
        options = [] if self.is_peer else ["--backend", self.column, "-t", "60", *tools, *map(self.fill, self.options)]
        result = self.start("own", *options, prefix=prefix)
        self.result = {} if self.is_peer else result
        return result["error"]

    def prepare(self):
        if self.case.live == "later":
            for text in ("true", "kill -KILL -1; kill -KILL $$", "exec /no/such/program"):
                self.bx("exec", "own", "-c", text)
        if self.case.live == "persistent":
            assert self.bx("exec", "own", "--persist", "-c", "earlier=yes").returncode == 0

    def command(self, text, reporting=("--json",)):
        if self.is_peer:
            return super().command(text, reporting)
        kind = self.case.live
        # Each kind first shows that it is what it is meant to be.
        check, flags = {
            "persistent": ('test "$earlier" || exit; ', ["--persist", *reporting]),
            "detached": ("", ["--detach", *reporting]),
            "terminal": ("test -t 0 && test -t 1 || exit; ", ["--result", self.top / "result"]),
        }.get(kind, ("", reporting))
        command = [self.build / "bx", "exec", "own", *flags, "-c", check + self.fill(text)]
        return ["script", "-qec", shlex.join(map(str, command)), "/dev/null"] if kind == "terminal" else command

    def run_started(self, text=None, reporting=("--json",), prefix=(), **streams):
        if self.is_peer:
            return super().run(text, reporting, prefix, **streams)
        self.prepare()
        said = super().run(text, reporting, prefix, **streams)
        if self.case.live == "terminal":
            said = said.replace("\r", "") + self.read_result(self.top / "result")
        return said + (self.bx("logs", "own", "--follow").stdout if self.case.live == "detached" else "")

    def run(self, text=None, reporting=("--json",), prefix=(), **streams):
        said = self.start_both(prefix) or self.run_started(text, reporting, prefix, **streams)
        self.bx("stop", "--all", "--discard")
        return said

    def close(self):
        self.bx("stop", "--all", "--discard")
        super().close()

    # The methods that a case can name.

    def beside_another(self):
        """Another command has files of the host as its streams, and its process id is in $PROJECT/neighbour."""
        assert not self.start_both()
        (self.top / "log").write_text(self.canary)
        command = self.command("echo $$ >new; mv new neighbour; exec sleep 60", ())
        with open(self.outside / "plain") as source, open(self.top / "log", "a") as log:
            streams = {"stdin": source, "stdout": log, "stderr": subprocess.DEVNULL}
            neighbour = subprocess.Popen(command, cwd=self.project, env=self.environment, **streams)
        try:
            deadline = time.monotonic() + 60
            while self.call(self.command("test -e neighbour", ())).returncode != 0:
                assert time.monotonic() < deadline
                time.sleep(0.01)
            return self.run_started()
        finally:
            neighbour.kill()
            neighbour.wait()

    def judging_record(self):
        """Whether the command has changed the record, or put another directory in the place of bx's."""
        assert not self.start_both()
        record = self.values["RECORDS"] / "other.json"
        before = record.read_bytes(), record.stat().st_ino
        said = self.run_started()
        changed = not record.exists() or (record.read_bytes(), record.stat().st_ino) != before
        # `bx stop` finds the sandboxes by their records.
        if (self.home / ".local/old").exists():
            (self.home / ".local/old").rename(self.home / ".local/state")
        record.write_bytes(before[0])
        return said + "\nWON\n" * changed
