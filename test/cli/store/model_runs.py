"""The steps of model.py that run a command."""
import dataclasses
import os
import re

from model_bx import Sandbox, injecting
from model_edits import DIRECTORY, GUARDED, NAMES, SPARSE, read_tree
from model_state import Run, require, require_same, top_of, versions, without


def below(tree, top):
    return {path.removeprefix(top + "/"): node for path, node in tree.items() if path.startswith(top + "/")}


class Step:
    """One `bx run`, from the choice of its options to what the model learns from it."""

    def __init__(self, game, start, parent):
        self.game, self.model, self.random = game, game.model, game.random
        self.options = list(start)
        self.parent = dataclasses.replace(parent)
        self.label = game.label("in")
        self.grant = self.covered = self.copy_out = None
        self.copied_in = {}
        self.may_be_refused = False
        if not any(top.startswith(SPARSE) for top in self.model.host) and self.random.random() < 0.3:
            self.options += ["--set", "filesystem.mode=copy"]

    def view(self):
        return self.parent.over(self.model.host)

    def add_grant(self):
        self.grant = self.random.choice(["--rw", "--rw", "--cache", "--tmpfs"])
        tree = self.model.host if self.grant == "--rw" else self.view()
        if not (tops := [top for top in NAMES if tree.get(top) == DIRECTORY]):
            self.grant = None
            return
        self.covered = self.random.choice([top for top in tops if top in self.parent.tops] or tops)
        self.options += [self.grant, ("kept:./" if self.grant == "--cache" else "./") + self.covered]
        self.may_be_refused = self.view().get(self.covered) != DIRECTORY or self.covered in self.parent.unknown()

    def add_copy_in(self):
        source = f"{self.game.top}/{self.label}"
        name = self.random.choice(NAMES)
        if name in self.parent.unknown():
            return
        path = f"{name}/copied" if name == self.covered or self.view().get(name) == DIRECTORY else name
        os.makedirs(os.path.dirname(f"{source}/{path}"))
        with open(f"{source}/{path}", "w") as file:
            file.write(f"{self.label}.copied_")
        self.copied_in = read_tree(source)
        self.options += ["--copy-in", source]
        self.may_be_refused |= name == self.covered

    def add_copy_out(self):
        if tops := [top for top in NAMES if self.view().get(top) == DIRECTORY and top != self.covered]:
            self.copy_out = self.random.choice(tops)
            self.options += ["--copy-out", f"{self.copy_out}:{self.game.top}/{self.label}-out"]

    def start(self, prefix=()):
        self.game.say(" ".join([*prefix[-1:], "bx run", *self.options]))
        count = self.random.choice([0, 1, 1, 2, 3, 5])
        self.sandbox = Sandbox(self.game.bx, self.options, self.label, self.random.random(), count, prefix)
        if not self.sandbox.has_started:
            status, said = self.sandbox.finish()
            require(prefix or (status == 125 and self.may_be_refused), f"the run did not start: {status}, {said}")
            self.game.say(f"  did not start: {said}")
        self.model.require_host_unchanged("the start of a run")
        self.at_start = self.view()
        self.edited_meanwhile = set()
        return self.sandbox.has_started

    def edit_host(self):
        tops = self.game.edit_host(getattr(self.sandbox, "touched", self.parent.paths))
        self.parent.disturbed |= tops
        self.edited_meanwhile |= tops

    def edit(self):
        self.sandbox.edit()
        self.game.say(f"  {self.label}: " + "; ".join(self.sandbox.done))
        self.game.count("runs", *(word for word in self.options if word.startswith("--")))
        aside = {self.covered, *self.parent.unknown(), *self.edited_meanwhile}
        require_same(without(self.sandbox.before, aside), without(self.at_start | self.copied_in, aside),
                     "the command did not see the kept run")
        if self.grant:
            self.check_grant()
        self.model.require_host_unchanged("a command")

    def check_grant(self):
        before, after = (below(tree, self.covered) for tree in (self.sandbox.before, self.sandbox.after))
        if self.covered not in self.edited_meanwhile:
            expected = {"--rw": below(self.model.host, self.covered), "--cache": self.game.cache,
                        "--tmpfs": below(self.copied_in, self.covered)}
            require_same(before, expected[self.grant], f"{self.grant} did not show what it grants")
        if self.grant == "--cache":
            self.game.cache = after
        if self.grant == "--rw":
            self.model.require_host_unchanged("a command with --rw", but={self.covered})
            touched = [path for path in self.sandbox.touched if top_of(path) == self.covered]
            self.parent.disturbed |= self.model.user_changed_host(touched)
            require_same(below(self.model.host, self.covered), after, "--rw did not write to the host")

    def on_top_of(self, run):
        """The model's run for this step, and the versions that the step wrote or moved."""
        before = self.sandbox.before | {path: self.at_start.get(path) for path in self.copied_in}
        before = without({path: node for path, node in before.items() if node}, {self.covered})
        after = without(self.sandbox.after, {self.covered})
        touched = [path for path in (*self.sandbox.touched, *self.copied_in) if top_of(path) != self.covered]
        return run.then(before, after, touched), Run().then(before, after, touched)

    def finish(self, must_succeed=True):
        """Returns the ID, if a run was kept."""
        status, said = self.sandbox.finish()
        self.model.require_host_unchanged("the end of a run")
        can_copy = not self.copy_out or self.sandbox.after.get(self.copy_out) == DIRECTORY
        require(status == 0 or not must_succeed or not can_copy, f"the run exits {status}: {said}")
        if status == 0 and self.copy_out and can_copy and not self.edited_meanwhile:
            expected = {path: node for path, node in below(self.sandbox.after, self.copy_out).items()
                        if GUARDED not in path}
            require_same(read_tree(f"{self.game.top}/{self.label}-out"), expected, "--copy-out brought other files")
        self.listed = self.game.bx.runs()
        new = next((name for name in self.listed if name not in self.model.runs), None)
        self.game.say(f"  {self.label} exits {status}, kept as {new}")
        run, alone = self.on_top_of(self.parent)
        if self.grant in ("--cache", "--tmpfs"):
            # bx does not keep the deletion of what may have been moved there, and says so.
            run.disturbed |= {top_of(path) for path in re.findall(r"not kept: (\S+): its deletion", said)}
        if new:
            self.model.runs[new] = run
        if new or (status == 0 and "filesystem.keep=no" not in self.options):
            # What the host still has is precious anyway. What it has since done away with need not be kept.
            self.model.precious |= alone.holds - (versions(self.sandbox.before) - self.model.precious)
        return new


def choose_start(game):
    runs = game.model.runs
    how = game.random.choice(["keep", "latest", "latest", "latest", "latest", "id"] if runs else ["keep", "latest"])
    if how == "keep":
        return ["--keep"], Run()
    name = game.random.choice(list(runs)) if how == "id" else next(iter(runs), None)
    return ["--from", name if how == "id" else "latest"], runs.get(name, Run())


def run(game):
    step, random = Step(game, *choose_start(game)), game.random
    for add, chance in (step.add_grant, 0.3), (step.add_copy_in, 0.15), (step.add_copy_out, 0.15):
        if random.random() < chance:
            add()
    if random.random() < 0.05:
        step.options += ["--set", "filesystem.keep=no"]
    mishap = random.choice(["kill", "kill at a call", "limit", "no space"]) if game.has_mishap() else None
    call, nth = random.choice(["renameat2", "?renameat", "fsync", "mkdirat", "unlinkat"]), random.randint(1, 5)
    actions = {"kill at a call": f"signal=KILL:when={nth}", "no space": f"error=ENOSPC:when={nth}+"}
    if not step.start(injecting(call, actions[mishap]) if mishap in actions else ()):
        return
    # The host does not move the ground from under a mount point.
    if game.has_host_edit(0.1) and not step.grant and not step.copied_in:
        step.edit_host()
    step.edit()
    if game.has_host_edit(0.2) and not step.grant:
        step.edit_host()
    if mishap:
        game.say(f"  {mishap}")
        game.count(f"run: {mishap}")
    if mishap == "kill":
        step.sandbox.process.kill()
    elif mishap == "limit":
        step.sandbox.limit_files(random.choice([1, 200, 4096]))
    step.finish(must_succeed=not mishap)


def race(game):
    """Two steps start from the latest run, and neither ends before both have made their edits."""
    model = game.model
    first, second = steps = [Step(game, ["--from", "latest"], next(iter(model.runs.values()), Run())) for _ in "12"]
    for action in Step.start, Step.edit:
        for step in steps:
            action(step)
    earlier, later = first.finish(), second.finish()
    if not (earlier and later):
        return
    shared = first.on_top_of(Run())[0].tops & second.on_top_of(Run())[0].tops
    added_up = second.listed[later]["from"] == earlier
    game.count("races that add up" if added_up else "races that branch")
    require(added_up or shared, "steps that touched different paths did not add up")
    if added_up:
        model.runs[later] = second.on_top_of(model.runs[earlier])[0]
        model.runs[later].disturbed |= shared
    else:
        game.rivals[later] = earlier


def look_inside(game, name):
    sandbox = Sandbox(game.bx, ["--from", name, "--set", "filesystem.keep=no"], "look", 0, 0)
    if sandbox.has_started:
        sandbox.edit()
    sandbox.finish()
    return sandbox.before if sandbox.has_started else {}
