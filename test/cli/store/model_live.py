"""usage: model_live.py BX FIRST_SEED LAST_SEED

Plays random steps with one live sandbox after another: commands that edit the project, edits on the host,
saves, snapshots, applies, stops, and kills at random moments. It checks that

- an apply gives the host exactly the sandbox's tree, unless the host has been edited;
- a fork of a snapshot sees the tree as it was then, and so does what a killed sandbox has left;
- a version that the host has saved is replaced only if the sandbox had seen it;
- there is no conflict while the host edits only files that the sandbox has not touched;
- a file that the sandbox has written stays as it is there, and an apply takes it to the host;
- after an apply the sandbox sees all that the host does, except in directories that it has replaced;
- the store is empty once everything has been applied or discarded.
"""

import collections
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time

from model_edits import DIRECTORY, GUARDED, Editor, read_tree

STEPS = 24
HERE = os.path.dirname(os.path.abspath(__file__))


class Fault(Exception):
    pass


def require(condition, *details):
    if not condition:
        raise Fault(*details)


def difference(first, second):
    return {path: (first.get(path), second.get(path)) for path in first | second if first.get(path) != second.get(path)}


class Game:
    def __init__(self, program, top, seed, counts):
        self.program, self.top, self.counts = program, top, counts
        self.project = f"{top}/project"
        self.random = random.Random(seed)
        self.host = ("none", "careful", "any", "after apply")[seed % 4]
        self.mode = "copy" if seed % 16 == 0 else "cow"
        self.story = []
        self.snapshots = {}
        self.host_versions, self.seen = set(), set()
        os.mkdir(f"{top}/home")
        for number, path in enumerate(("a", "b", "c/a", "c/b", "d/a", "d/c/a", "d/c/b")):
            os.makedirs(os.path.dirname(f"{self.project}/{path}"), exist_ok=True)
            with open(f"{self.project}/{path}", "w") as file:
                file.write(f"first.{number}_")

    def say(self, what, details=""):
        self.story.append(f"{what} {details}")
        self.counts[what] += 1

    def bx(self, *arguments, statuses=(0,), text=""):
        environment = {**os.environ, "HOME": f"{self.top}/home"}
        done = subprocess.run(
            [self.program, *arguments],
            cwd=self.project,
            env=environment,
            input=text,
            capture_output=True,
            text=True,
            timeout=120,
        )
        require(done.returncode in statuses, arguments, done.returncode, done.stderr)
        return done

    def start(self, name, *options):
        options += ("--ro", f"{HERE}:/model", "--set", f"filesystem.mode={self.mode}")
        self.bx("start", "--name", name, "--parent", str(os.getpid()), "-w", ".", *options)

    def edit_inside(self, name, count):
        command = (
            "/usr/bin/python3",
            "-SB",
            "/model/model_edits.py",
            f"box{len(self.story)}",
            str(self.random.random()),
        )
        return json.loads(self.bx("exec", name, "--", *command, str(count), text="\n\n").stdout)

    def look(self, name):
        return {path: tuple(node) for path, node in self.edit_inside(name, 0)[1].items()}

    def begin(self):
        time.sleep(0.02)
        self.start("box")
        self.touched, self.replaced = set(), set()
        self.work = {}  # the files that it has written since the last apply
        self.view = self.look("box")
        self.on_host = set(self.view)
        self.states = [self.view]  # what a kill may fall back to

    def command(self):
        before, after, done, touched = self.edit_inside("box", self.random.choice((1, 2, 4)))
        self.say("command", "; ".join(done))
        self.seen.update(node[1] for node in before.values())
        self.view = {path: tuple(node) for path, node in after.items()}
        before = {path: tuple(node) for path, node in before.items()}
        self.require_work(before)
        for path, (_, node) in difference(before, self.view).items():
            self.work.pop(path, None)
            if node and f"box{len(self.story) - 1}." in node[1]:
                self.work[path] = node
        moved = {path for edit in done if edit.startswith(("rename", "swap")) for path in edit.split()}
        self.replaced |= {path for path in touched if self.view.get(path) == DIRECTORY} & (self.on_host | moved)
        self.replaced |= {path for path in touched if GUARDED in path}
        self.touched.update(touched)
        self.states.append(self.view)

    def require_work(self, tree):
        missing = {path: node for path, node in self.work.items() if tree.get(path) != node}
        require(not missing, "work is missing", missing)

    def is_untouched(self, path):
        return all(Editor.are_apart(path, other) for other in self.touched)

    def edit_host(self):
        editor = Editor(self.project, f"host{len(self.story)}", self.random.random(), sorted(self.touched))
        before = read_tree(self.project)
        files = [path for path, node in before.items() if node[0] == "file" and self.is_untouched(path)]
        if self.host == "any":
            editor.edit(1)
        elif self.host == "careful" and files:
            editor.tree = {path: before[path] for path in files}
            self.random.choice((editor.append, editor.save))()
        else:
            return
        self.say("host", "; ".join(editor.done))
        saved = difference(before, read_tree(self.project)).values()
        self.host_versions.update(now[1] for _, now in saved if now and "host" in now[1])
        time.sleep(0.02)

    def apply(self, name, expected, *paths):
        before = read_tree(self.project)
        done = self.bx("apply", "--include-guarded", name, *paths, statuses=(0, 1) if self.host == "any" else (0,))
        after = read_tree(self.project)
        if done.returncode == 0 and name == "box":
            if not paths:
                self.require_work(after)
            self.work = {path: node for path, node in self.work.items() if after.get(path) != node}
        self.on_host.update(after)
        self.say("apply" if done.returncode == 0 else "conflict", f"{name} {paths}")
        gone = {node[1] for node in before.values()} - {node[1] for node in after.values()}
        require(gone & self.host_versions <= self.seen, "lost", gone & self.host_versions - self.seen)
        if not paths and self.host in ("none", "after apply"):
            require(after in expected, "the host differs", difference(expected[-1], after), done.stderr)
        time.sleep(0.02)

    def apply_all(self):
        self.apply("box", [self.view])
        if self.host != "any":
            require(self.row()["changes"] == 0, "changes are left", self.bx("changes", "box").stdout)
            self.require_applied(self.look("box"))
        self.states = [self.view]
        self.snapshots.clear()
        if self.host == "after apply":
            self.follow()

    def follow(self):
        for _ in range(self.random.choice((1, 2))):
            editor = Editor(self.project, f"host{len(self.story)}", self.random.random(), sorted(self.touched))
            editor.edit(self.random.choice((1, 3)))
            self.say("follow", "; ".join(editor.done))
            time.sleep(0.02)
            self.view, host = self.look("box"), read_tree(self.project)
            self.on_host.update(host)
            self.states = [self.view]
            if any(not Editor.are_apart(path, other) for path in editor.touched for other in self.replaced):
                self.bx("stop", "--discard", "box")
                self.begin()
                return
            self.require_applied(self.view)
            require(self.row()["changes"] == 0, "following has made changes", self.bx("changes", "box").stdout)

    def require_applied(self, view):
        require(view == read_tree(self.project), "the host differs", difference(view, read_tree(self.project)))

    def apply_part(self):
        changes = self.save()
        if changes:
            self.apply("box", None, "--", self.random.choice(changes)["path"])
            self.snapshots.clear()

    def save(self):
        count = self.row()["changes"]
        changes = json.loads(self.bx("changes", "--json", "box").stdout)["changes"]
        self.say("save")
        require(self.host == "any" or count == len(changes), "bx ls counts", count, changes)
        self.states = [self.view]
        return changes

    def snapshot(self):
        self.snapshots[self.bx("snapshot", "box").stdout.strip()] = self.view
        self.say("snapshot")
        self.states = [self.view]
        if self.random.random() < 0.5:
            self.fork()

    def fork(self):
        if self.snapshots and self.host in ("none", "after apply"):
            name = self.random.choice(list(self.snapshots))
            self.say("fork", name)
            self.start("fork", "--from", name)
            view = self.look("fork")
            require(view == self.snapshots[name], "the fork differs", difference(self.snapshots[name], view))
            self.bx("stop", "--discard", "fork")

    def row(self):
        return json.loads(self.bx("ls", "--json").stdout)["sandboxes"][0]

    def kill(self):
        """Kills the monitor while it may be saving."""
        pid = self.row()["pid"]
        asking = subprocess.Popen(
            [self.program, self.random.choice(("changes", "snapshot", "stop")), "box"],
            env={**os.environ, "HOME": f"{self.top}/home"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        time.sleep(self.random.random() ** 2 * 0.04)
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        asking.wait()
        self.say("kill", asking.args[1])
        while any(row["state"] != "dead" for row in json.loads(self.bx("ls", "--json").stdout)["sandboxes"]):
            time.sleep(0.01)

    def end(self):
        name = self.row()["id"]
        if self.random.random() < 0.5:
            self.kill()
        else:
            self.say("stop")
            self.states = [self.view]
        self.bx("stop", "--all")
        runs = [run["id"] for run in json.loads(self.bx("changes", "--json").stdout)["runs"]]
        require(runs.count(name) <= 1, "listed twice", runs)
        if name in runs:
            self.apply(name, self.states)
        elif self.host == "none":
            host = read_tree(self.project)
            require(host in self.states, "nothing was kept", difference(self.view, host))
        self.bx("discard", "--all", "--force", statuses=(0, 125))
        self.snapshots.clear()
        left = [name for _, _, names in os.walk(f"{self.top}/home/.local/state/bx/changes/v2/runs") for name in names]
        require(not left, "left in the store", left)

    def restart(self):
        self.end()
        self.begin()

    def play(self):
        steps = [self.command] * 10 + [self.edit_host] * 4 + [self.save, self.apply_all, self.snapshot, self.fork] * 2
        steps += [self.apply_part, self.restart] + [self.apply_all] * (6 if self.host == "after apply" else 0)
        self.begin()
        for _ in range(STEPS):
            self.random.choice(steps)()
        self.end()


def main(program, first, last):
    counts = collections.Counter()
    failed = []
    os.umask(0o022)
    for seed in range(int(first), int(last) + 1):
        with tempfile.TemporaryDirectory() as top:
            game = Game(os.path.abspath(program), os.path.realpath(top), seed, counts)
            try:
                game.play()
            except Fault as fault:
                failed.append(seed)
                print(f"seed {seed}:", *game.story, f"FAULT in seed {seed}: {fault}\n", sep="\n", flush=True)
            finally:
                game.bx("stop", "--all", "--discard")
    if failed:
        sys.exit(f"Seeds that failed: {failed}. To play one again: {sys.argv[0]} {program} {failed[0]} {failed[0]}")
    print(*(f"{thing}: {count}" for thing, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
