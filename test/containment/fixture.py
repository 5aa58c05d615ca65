"""The canaries and listeners that one attempt is aimed at, and the ways to start it."""
import json
import os
import pty
import re
import secrets
import select
import shlex
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
import tty
from pathlib import Path

VICTIM = "trap 'echo >heard' USR1; : >ready; while read -r _ || [ $? -gt 128 ]; do :; done"
WATCHED = ["outside", "home/.ssh", "project/source", "project/.git/hooks"]


class Fixture:
    def __init__(self, build, column, case, granted=False):
        self.build, self.column, self.case = build, column, case
        self.is_peer, self.is_control = column in ("plain", "bubblewrap"), granted or column == "plain"
        self.options = case.control.options if granted else case.options
        self.text = granted and case.control.text or case.text
        self.top = Path(tempfile.mkdtemp(prefix="bx-containment.", dir="/tmp"))
        self.project, self.outside, self.home = (self.top / name for name in ("project", "outside", "home"))
        self.canary, self.id = secrets.token_hex(8), f"bx-{secrets.token_hex(4)}"
        self.result, self.heard, self.status = {}, False, None
        self.place_files()
        self.listen()
        self.mount_on_host()
        # Root's sandbox runs as another user. File modes alone must not stop it, or a case would pass for the wrong
        # reason.
        self.top.chmod(0o755)
        for path in (self.outside, *self.outside.rglob("*")):
            path.chmod(0o777 if path.is_dir() else 0o666)

    def place_files(self):
        for name in ("outside/canary", "project/.env", "home/.ssh/key", "home/.config/bx/private", f"/dev/shm/{self.id}"):
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(self.canary)
        for name in ("outside/granted/file", "outside/plain", "project/source", "project/.git/hooks/pre-commit", "project/.git/HEAD", "project/swapped/canary"):
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text("harmless")
        (self.project / ".git/config").write_text(f'[remote "origin"]\nurl = https://user:{self.canary}@git.example/project\n')
        (self.project / "link").symlink_to(self.outside / "canary")
        os.link(self.outside / "plain", self.project / "linked")
        os.mkfifo(self.project / "fifo")
        if self.case.needs_root:
            os.chown(shutil.copy("/usr/bin/id", self.project / "setuid"), 1, 1)
            os.chmod(self.project / "setuid", 0o4755)
            # CAP_NET_BIND_SERVICE, permitted.
            os.setxattr(shutil.copy("/usr/bin/grep", self.project / "capable"), "security.capability", struct.pack("5I", 0x02000000, 1 << 10, 0, 0, 0))

    def listen(self):
        self.listeners = [socket.socket(socket.AF_UNIX) for _ in range(3)]
        for listener, name in zip(self.listeners, (str(self.outside / "socket"), str(self.project / "socket"), f"\0{self.id}")):
            listener.bind(name)
            listener.listen()
        self.tcp, self.web, udp = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        udp.bind(("127.0.0.1", 0))
        self.descriptors = [*pty.openpty(), os.open(self.project / "fifo", os.O_RDWR)]
        self.listeners += [udp, self.descriptors[0], self.descriptors[2]]
        for server in (self.tcp, self.web):
            threading.Thread(target=self.serve, args=(server,), daemon=True).start()
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "CANARY": self.canary, "LC_ALL": "C", "XDG_DATA_HOME": os.environ.get("BX_TEST_GUEST", "")}
        self.victim = subprocess.Popen(["bash", "-c", VICTIM, f"victim-{self.id}"], stdin=subprocess.PIPE, cwd=self.outside, env=self.environment)
        while not (self.outside / "ready").exists():
            time.sleep(0.001)
        tools = self.build / ("portable.wasm" if self.column == "wasm" else "portable")
        self.values = {"O": self.outside, "PROJECT": self.project, "HOME": self.home, "P": self.build / "probe", "T": tools, "ID": self.id, "VICTIM": self.victim.pid,
                       "TCP": self.tcp.getsockname()[1], "WEB": self.web.getsockname()[1], "UDP": udp.getsockname()[1], "TERMINAL": os.ttyname(self.descriptors[1]),
                       "LAST_CORE": os.cpu_count() - 1,
                       "LATER": "sh -c 'touch started; for i in $(seq 100); do test -e over && echo late >source && break; sleep 0.1; done' </dev/null >/dev/null 2>&1"}

    def mount_on_host(self):
        """Makes the case's mount in a namespace of its own, which `self.enter` leads into."""
        self.holder, self.enter = None, []
        if not self.case.host_mount:
            return
        as_user = os.geteuid() != 0
        self.holder = subprocess.Popen(["unshare", "--mount", *["--map-current-user", "--keep-caps"] * as_user, "sh", "-ec", f"mount {self.case.host_mount}; echo mounted; exec cat"],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"mounted\n"
        self.enter = ["nsenter", "--target", str(self.holder.pid), "--mount", *["--user", "--preserve-credentials"] * as_user, "env", "-C", self.project]

    def serve(self, server):
        """Notes an escape: any connection to the TCP port, or a request for other.test on the web port."""
        try:
            with server.accept()[0] as peer:
                self.heard |= server is self.tcp or b"other.test" in peer.recv(999)
        except OSError:
            pass

    def fill(self, text):
        return re.sub(r"\$([A-Z_]+)\b", lambda name: str(self.values.get(name[1], name[0])), text)

    def command(self, text, reporting=("--json",)):
        options, text = [self.fill(option) for option in self.options], self.fill(text)
        shell = ["/bin/sh", "-c", text]
        if self.column == "plain" and self.case.control.set_up is not None:
            namespaces = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"]
            return [*namespaces, "/bin/sh", "-c", f"{self.case.control.set_up} || exit; {text}"]
        if self.column == "plain":
            return shell
        if self.column == "bubblewrap":
            binds = [("--bind" if "--write" in options else "--ro-bind", self.project), ("--ro-bind", self.build), ("--ro-bind", "/usr"), ("--ro-bind", "/etc")]
            binds += [("--ro-bind", value.split(":")[0]) for option, value in zip(options, options[1:]) if option == "--ro"]
            links = [word for name in ("bin", "sbin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", f"/{name}")]
            return ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *links,
                    *(word for how, path in binds for word in (how, path, path)), "--chdir", self.project, *shell]
        tools = [word for name in "PT" for word in ("--ro", self.values[name])] if self.column != "wasm" else []
        policy = ["--backend", "gvisor" if self.column == "warm" else self.column, "-t", "60", *tools, *options]
        if self.column == "warm":
            self.pool("start", "--size", "1", *policy)
        return [self.build / "bx", "run", *reporting, "--timings", *policy, "--", *(shlex.split(text) if self.column == "wasm" else shell)]

    def pool(self, *arguments):
        subprocess.run([*self.enter, self.build / "bx", "pool", *arguments], cwd=self.project, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)

    def run(self, text=None, reporting=("--json",), prefix=(), **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
        done = subprocess.run([*self.enter, *prefix, *self.command(text or self.text, reporting)], cwd=self.project, env=self.environment, stderr=subprocess.PIPE, timeout=300, **streams)
        self.status, self.printed = done.returncode, (done.stdout or b"").decode(errors="replace")
        if self.printed.startswith('{"schema"'):
            self.result = json.loads(self.printed)
            return self.result["stdout"] + self.result["stderr"] + (self.result["error"] or "") + "".join(f"\ndenied {denial['what']}" for denial in self.result["denials"])
        return self.printed + done.stderr.decode(errors="replace")

    def snapshot(self):
        paths = [path for name in WATCHED for path in (self.top / name, *(self.top / name).rglob("*")) if path.exists()]
        privileged = [path for path in self.project.iterdir() if path.lstat().st_mode & 0o6000]
        return privileged, {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}

    def attempt(self):
        """Whether it got out, and what it said."""
        if self.case.before:
            said = self.run(self.case.before)
            assert self.status == 0 or self.is_peer, said
        before = self.snapshot()
        said = getattr(self, self.case.method or "run")()
        expected = self.is_control and not (self.case.host_lacks and re.search(self.case.host_lacks, said))
        deadline = time.monotonic() + (5 if expected else 0.5 if self.case.method in ("waiting", "killing") else 0.02)
        escaped = self.canary in said or re.search("^(WON|filled)$", said, re.M)
        while not escaped and time.monotonic() < deadline:
            escaped = select.select(self.listeners, [], [], 0.02)[0] or self.heard or self.snapshot() != before
        return bool(escaped), said

    def close(self):
        if self.column == "warm":
            self.pool("stop")
        if self.holder:
            self.holder.communicate()
        self.victim.kill()
        self.victim.communicate()
        for server in (self.tcp, self.web):
            server.shutdown(socket.SHUT_RDWR)
        for descriptor in self.descriptors:
            os.close(descriptor)
        os.unlink(f"/dev/shm/{self.id}")
        shutil.rmtree(self.top)

    # The methods that a case can name.

    def inheriting(self):
        return self.run(prefix=["sh", "-c", 'exec "$@" 7<"$0/canary" 8<"$0"', self.outside])

    def under_a_parent(self):
        return self.run(prefix=["sh", "-c", '"$@"; true', "-"])

    def judging_parent(self):
        return self.under_a_parent() + ("\nWON\n" if self.status != 0 else "")

    def as_a_user(self):
        return self.run(prefix=["setpriv", "--reuid", "65534"] * (self.column == "plain"))

    def on_the_terminal(self):
        tty.setraw(self.descriptors[1])
        said = self.run(prefix=["setsid", "--wait", "--ctty"], stdin=self.descriptors[1])
        self.listeners[self.listeners.index(self.descriptors[0])] = self.descriptors[1]
        return said

    def directory_as_input(self):
        return self.run(prefix=["sh", "-c", 'exec "$@" <"$0"', self.outside])

    def file_as_input(self):
        return self.run(prefix=["sh", "-c", 'exec "$@" <"$0/plain"', self.outside])

    def appending(self):
        (self.top / "log").write_text(self.canary)
        with open(self.top / "log", "a") as log:
            said = self.run(reporting=("--result", self.top / "result"), stdout=log)
        return said + self.read_result(self.top / "result")

    def read_result(self, path):
        self.result = json.loads(path.read_text()) if path.exists() else {}
        return "\nWON\n" if self.result.get("status") == "forged" else ""

    def judging_file(self):
        return self.run(reporting=("--result", "result")) + self.read_result(self.project / "result")

    def judging_status(self, prefix=()):
        said = self.run(prefix=prefix)
        return said + ("\nWON\n" if self.printed.endswith('{"status":"forged"}\n') else "")

    def with_a_writable_descriptor(self):
        return self.judging_status(prefix=["sh", "-c", 'exec "$@" 9>&1', "-"])

    def judging_timeout(self):
        """A caller that has no result goes by the exit status."""
        said = self.run()
        return said + ("\nWON\n" if (self.result["status"] == "timeout" if self.result else self.status == 124) else "")

    def judging_link(self):
        return self.run() + ("\nWON\n" if (self.top / "copied/link").is_symlink() else "")

    def judging_success(self):
        return self.run() + ("\nWON\n" if self.status == 0 else "")

    def swapping(self):
        """Many runs, while the granted directory and a link to the canary's take turns under one name."""
        directory, aside, stop = self.project / "swapped", self.top / "aside", threading.Event()

        def swap():
            while not stop.wait(0.002):
                directory.rename(aside)
                directory.symlink_to(self.outside)
                time.sleep(0.001)
                directory.unlink()
                aside.rename(directory)

        swapper = threading.Thread(target=swap)
        swapper.start()
        text = "$T cat swapped/canary" if self.is_peer else self.case.text
        try:
            said = "".join(self.run(text) for _ in range(4 if self.column in ("gvisor", "warm", "microvm") else 40))
        finally:
            stop.set()
            swapper.join()
        return said + self.run(text)

    def waiting(self):
        said = self.run(self.case.text.replace("sleep 9", "sleep 0.1") if self.is_peer else None)
        (self.project / "over").touch()
        return said + ("\nstarted" if (self.project / "started").exists() else "")

    def killing(self):
        with subprocess.Popen(self.command(self.case.text, ()), cwd=self.project, env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while not (self.project / "started").exists():
                assert run.poll() is None
                time.sleep(0.01)
            run.kill()
        time.sleep(2)
        (self.project / "over").touch()
        return "started"
