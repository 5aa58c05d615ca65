"""The Python interpreter of `bx mcp serve --live`, which keeps its variables from call to call.

It runs inside the sandbox, on any Python from 3.8, and has no more rights than any command there.
Each call is a command of its own, which gets this program on standard input:

    python3 -c LOADER KEY run CODE
    python3 -c LOADER KEY figures

    client        the command: hands over the code and its own output streams, and waits
    monitor       started by the first client; kills the worker if a client goes away
     '- worker    runs the code, and holds the variables

The monitor is a process of its own because code can hang where no thread or signal handler of the
worker would run. KEY names the directory of the socket and the figures.
"""

from __future__ import annotations

import array
import ast
import contextlib
import importlib.machinery
import io
import linecache
import os
import select
import signal
import socket
import sys
import traceback
import types
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

# tool_python.c has the same limits, and looks for the same line.
MOST_FIGURES = 8
LARGEST_FIGURES = 2 << 20
FIGURES_FOLLOW = "bx: the figures follow as images"


def say(text: str) -> None:
    os.write(2, f"{text}\n".encode())


def send_fds(channel: socket.socket, fds: Sequence[int]) -> None:
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))])


def receive_fds(channel: socket.socket) -> list[int]:
    """Returns a call's code, standard output and standard error; or nothing at the end."""
    fds = array.array("i")
    for _, _, data in channel.recvmsg(1, socket.CMSG_LEN(3 * fds.itemsize))[1]:
        fds.frombytes(data)
    return list(fds)


def close_streams() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in 0, 1, 2:
        os.dup2(null, stream)
    os.close(null)


class Worker:
    """Runs each call's code in one `__main__` module."""

    def __init__(self, figures_path: str) -> None:
        self.figures_path = figures_path
        self.figures: list[bytes] = []
        self.calls = 0
        self.module = types.ModuleType("__main__")

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        """As an import hook, makes `pyplot.show` collect the figures, since there is no screen."""
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(pyplot: Any) -> None:
                load(pyplot)
                pyplot.show = lambda *args, **options: self.collect_figures()

            spec.loader.exec_module = load_and_patch
        return spec

    def collect_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot:
            return
        try:
            for number in pyplot.get_fignums():
                png = io.BytesIO()
                pyplot.figure(number).savefig(png, format="png", bbox_inches="tight")
                self.add_figure(png.getvalue())
        finally:
            pyplot.close("all")

    def add_figure(self, png: bytes) -> None:
        if len(self.figures) < MOST_FIGURES and sum(map(len, self.figures)) + len(png) <= LARGEST_FIGURES:
            self.figures.append(png)
        else:
            print("bx: a figure is left out, since a call returns at most 8, of 2Mi in all", file=sys.stderr)

    def display(self, value: Any) -> None:
        """Shows the value of the last expression: as an image if it offers one, as Pillow's do."""
        draw = getattr(type(value), "_repr_png_", None)
        png = draw(value) if draw else None
        if isinstance(png, bytes):
            self.add_figure(png)
        else:
            sys.displayhook(value)

    def evaluate(self, code: str) -> None:
        name = f"<call {self.calls}>"
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        tree = compile(code, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, ast.Module)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec", dont_inherit=True), vars(self.module))
        if isinstance(last, ast.Expr):
            self.display(eval(compile(ast.Expression(last.value), name, "eval", dont_inherit=True), vars(self.module)))

    @staticmethod
    def attempt(action: Callable[[], None]) -> int:
        """Returns the status with which a script would have exited."""
        try:
            action()
        except SystemExit as leaving:
            if leaving.code is None or isinstance(leaving.code, int):
                return (leaving.code or 0) & 255
            print(leaving.code, file=sys.stderr)
            return 1
        except BaseException as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals is globals():
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            return 1
        return 0

    def save_figures(self) -> None:
        """Writes each figure after its length, in four bytes."""
        if self.figures:
            with open(self.figures_path, "wb") as file:
                file.writelines(len(png).to_bytes(4, "big") + png for png in self.figures)
            say(FIGURES_FOLLOW)

    @staticmethod
    def flush() -> None:
        for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
            with contextlib.suppress(Exception):
                if stream:
                    stream.flush()

    def serve(self, monitor: socket.socket) -> None:
        pid = os.getpid()
        sys.modules["__bx__"], sys.modules["__main__"] = sys.modules["__main__"], self.module
        sys.path[:], sys.argv[:] = ["", *sys.path], [""]
        sys.meta_path.insert(0, self)
        # What was printed before a timeout or a crash must not be lost in a buffer.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        while fds := receive_fds(monitor):
            for stream in 1, 2:
                os.dup2(fds[stream], stream)
                os.close(fds[stream])
            with open(fds[0], "rb") as source:
                code = source.read().decode("utf-8-sig")
            self.calls += 1
            self.figures = []
            # The last call may have installed a package, in a directory that did not exist before.
            self.attempt(refresh_imports)
            status = self.attempt(lambda: self.evaluate(code))
            if os.getpid() != pid:
                self.flush()
                os._exit(status)
            status = self.attempt(self.collect_figures) or status
            self.flush()
            status = self.attempt(self.save_figures) or status
            close_streams()
            monitor.send(bytes([status]))


def refresh_imports() -> None:
    site = sys.modules.get("site")
    if site and site.ENABLE_USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        site.addsitedir(site.USER_SITE)
    importlib.invalidate_caches()


class Monitor:
    """Serves one client at a time. It answers with an exit status, and then a message or nothing."""

    def __init__(self, listener: socket.socket, figures_path: str, loss: str) -> None:
        self.listener = listener
        self.figures_path = figures_path
        self.loss = loss  # why the next call finds no variables, if it is to be told
        self.pid = 0
        self.worker: socket.socket

    def start_worker(self, client: socket.socket) -> None:
        self.worker, own_end = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setpgid(0, 0)
                for unneeded in self.listener, self.worker, client:
                    unneeded.close()
                Worker(self.figures_path).serve(own_end)
            finally:
                os._exit(1)
        own_end.close()

    def has_worker(self) -> bool:
        return self.pid != 0 and os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def end_worker(self) -> int:
        """Kills the worker and what it has started. Returns its status, as a shell reports it."""
        for kill in os.killpg, os.kill:
            with contextlib.suppress(OSError):
                kill(self.pid, signal.SIGKILL)
        status = os.waitpid(self.pid, 0)[1]
        self.pid = 0
        self.worker.close()
        if os.WIFSIGNALED(status):
            self.loss = f"was killed by signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
            return 128 + os.WTERMSIG(status)
        self.loss = f"exited with status {os.WEXITSTATUS(status)}"
        return os.WEXITSTATUS(status)

    def hand_over(self, client: socket.socket) -> bool:
        fds = receive_fds(client)
        try:
            if len(fds) != 3:
                return False
            if self.loss:
                os.write(fds[2], f"bx: this is a new interpreter, with no variables: the last {self.loss}\n".encode())
                self.loss = ""
            send_fds(self.worker, fds)
            return True
        finally:
            for fd in fds:
                os.close(fd)

    def serve_client(self, client: socket.socket) -> None:
        if self.pid and not self.has_worker():
            self.end_worker()
        if not self.pid:
            self.start_worker(client)
        if not self.hand_over(client):
            return
        ready: list[socket.socket] = []
        # A process that the code has forked holds the worker's socket open, so its end is polled for.
        while not ready and self.has_worker():
            ready = select.select([self.worker, client], [], [], 0.2)[0]
        if client in ready:
            self.end_worker()
            self.loss = "was stopped, since its call timed out or was cancelled"
            return
        status = b""
        with contextlib.suppress(OSError):
            status = self.worker.recv(1, socket.MSG_DONTWAIT)
        client.sendall(status or bytes([self.end_worker() or 1]) + f"bx: the interpreter {self.loss}".encode())

    def serve(self) -> NoReturn:
        while True:
            with self.listener.accept()[0] as client, contextlib.suppress(OSError):
                self.serve_client(client)


def start_monitor(address: str, figures_path: str) -> None:
    loss = "was killed" if os.path.exists(address) else ""
    if loss:
        os.unlink(address)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        if os.fork() == 0:
            try:
                os.setsid()
                close_streams()
                Monitor(listener, figures_path, loss).serve()
            finally:
                os._exit(1)


def connect(address: str, figures_path: str) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as attempt:
        if attempt.connect_ex(address) == 0:
            return attempt.dup()
    # This is not in an `except`, since the worker would inherit that exception and show it in every traceback.
    start_monitor(address, figures_path)
    monitor = socket.socket(socket.AF_UNIX)
    monitor.connect(address)
    return monitor


def run(address: str, figures_path: str, code: bytes) -> int:
    monitor = connect(address, figures_path)
    reader, writer = os.pipe()
    answer = b""
    with contextlib.suppress(ConnectionError):
        send_fds(monitor, [reader, 1, 2])
        os.close(reader)
        with open(writer, "wb") as pipe:
            pipe.write(code)
    with contextlib.suppress(ConnectionError):
        answer = monitor.makefile("rb").read()
    if len(answer) != 1:
        say(answer[1:].decode() or "bx: the interpreter was killed")
    return answer[0] if answer else 1


def main(key: str, action: str, code: str = "") -> int:
    directory = f"/tmp/.bx-python-{key}"
    os.makedirs(directory, 0o700, exist_ok=True)
    # Each installation and each virtual environment has an interpreter of its own.
    identity = os.fsencode(f"{sys.prefix} {os.path.realpath(sys.executable)}")
    address = f"{directory}/{zlib.crc32(identity):08x}"
    figures_path = f"{address}.figures"
    if action == "run":
        return run(address, figures_path, os.fsencode(code))
    with open(figures_path, "rb") as file:
        os.unlink(figures_path)
        sys.stdout.buffer.write(file.read())
    return 0


sys.exit(main(*sys.argv[1:]))
