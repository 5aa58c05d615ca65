"""The steps of model.py that apply or discard a kept run."""
import os
import signal

from model_bx import CHANGING, LOOKING, injecting
from model_edits import DIRECTORY, GUARDED, SPARSE, is_temporary, read_tree
from model_state import differing, require, require_same, settled, top_of, versions


def choose_run(game):
    """A kept run, and the arguments that name it."""
    names = list(game.model.runs)
    name = game.random.choice([names[0], names[0], game.random.choice(names)])
    return name, [] if name == names[0] and game.random.random() < 0.5 else [name]


class Apply:
    def __init__(self, game):
        self.game, self.model, self.random = game, game.model, game.random
        self.name, named = choose_run(game)
        self.run = self.model.runs[self.name]
        self.before = self.model.host
        self.wanted = self.run.over(self.before)
        self.guarded = self.random.random() < 0.6
        changed = sorted({top_of(path) for path in differing(self.before, self.wanted)} - self.run.unknown())
        changed = [top for top in changed if not top.startswith(SPARSE)]
        self.only = self.random.choice(changed) if changed and self.random.random() < 0.25 else None
        self.options = ["--include-guarded"] * self.guarded + ["--", self.only] * bool(self.only)
        self.arguments = ["apply", *named, *self.options]
        self.host_edited = False

    def is_asked(self, path):
        return top_of(path) in ({self.only} if self.only else self.run.tops) and (self.guarded or GUARDED not in path)

    def take_host(self):
        """Whatever became of the apply, it has changed only what it was asked to."""
        now = read_tree(self.game.bx.project)
        for path in differing(settled(self.model.host), settled(now)):
            moved_by_host = self.host_edited and top_of(path) in self.run.disturbed
            require(self.is_asked(path) or ".bx-conflict-" in path or moved_by_host, f"apply changed {path}, unasked")
        self.model.host_changed(except_for=self.run)

    def edit_host(self, call=""):
        """It aims at the path that apply has just dealt with, if the system call names one."""
        named = [path for path in self.run.paths if f'"{os.path.basename(path)}"' in call]
        self.game.edit_host(named or self.run.paths)
        self.host_edited = True

    def attempt(self, mishap):
        bx, random = self.game.bx, self.random
        self.game.say(" ".join(["bx", *self.arguments]))
        self.met = mishap in ("no space", "limit")

        def at_call(pid, line):
            self.game.say(f"  {mishap} after {line}")
            self.met = True
            self.take_host()
            self.edit_host(line) if mishap == "edit" else os.kill(pid, signal.SIGKILL)

        if mishap in ("edit", "kill"):
            calls, most = random.choice([(CHANGING, 2), (CHANGING + LOOKING, 8)])
            return bx.call_pausing(self.arguments, calls, random.randint(1, most * len(self.run.paths) + 1), at_call)
        prefix = []
        if mishap == "no space":
            call = random.choice(["write,copy_file_range,?sendfile", "renameat2,?renameat", "mkdirat", "fsync,syncfs"])
            prefix = injecting(call, f"error=ENOSPC:when={random.randint(1, 4)}{random.choice(['', '+'])}")
        elif mishap == "limit":
            prefix = ["prlimit", "--core=0", "--fsize=4096"]
        if prefix:
            self.game.say(f"  with {prefix[-1]}")
        return bx.call(*self.arguments, prefix=prefix)

    def play(self, mishap, is_resumed=False):
        before = self.model.host
        status, said = self.attempt(mishap)
        self.game.say(f"  exits {status}: {said}")
        self.game.count(f"apply: {mishap}" if self.met else "applies")
        self.take_host()
        failed = status not in (0, 1) or (status == 1 and mishap in ("no space", "limit"))
        require(not failed or (self.met and mishap != "edit") or self.has_nothing_to_apply(said),
                f"apply exits {status}")
        is_untouched = self.model.host == before
        if status == 1 and not self.met and not is_resumed:
            self.game.count("conflicts")
            require(is_untouched, "an apply that found a conflict changed the host")
        require(status != 1 or failed or self.run.unknown(), "a conflict where the host has touched nothing")
        self.model.forget_unlisted()
        if status != 1 or not is_untouched or self.met:
            self.model.precious -= self.run.destroyed - versions(settled(self.model.host))
        if status == 0 or self.name not in self.model.runs:
            self.check_result(said if status == 0 else None)
        elif failed and self.met:
            self.recover()
        elif not is_untouched:
            self.run.disturbed |= self.run.tops

    def has_nothing_to_apply(self, said):
        return self.only in self.run.unknown() and "has no change" in said

    def check_result(self, said):
        host = self.model.host
        rival = self.game.rivals.get(self.name)
        if said is not None and rival in self.model.runs and not self.only and self.name not in self.arguments:
            require(rival in said, f"apply did not name the branch {rival}")
        if self.host_edited or self.run.unknown():
            return
        if said is None:
            host = settled(host)
        if self.guarded and not self.only:
            self.game.count("exact applies")
            require_same(host, self.wanted, "apply did not give the run's tree")
            return
        self.game.count("partial applies")
        for path in differing(host, self.wanted):
            if not path.startswith(SPARSE):
                require(host.get(path) == self.before.get(path), f"{path} is neither as it was nor as the run left it")
                require(not self.is_plain_addition(path), f"{path} was not added")
        for path, (_, version) in self.before.items():
            if path not in host and version in versions(self.wanted):
                require(version in versions(host), f"{path} was deleted, and its new name was not applied")

    def is_plain_addition(self, path):
        parents = [path[:at] for at, letter in enumerate(path) if letter == "/"]
        return (self.is_asked(path) and path not in self.before
                and all(self.before.get(parent, DIRECTORY) == DIRECTORY for parent in parents))

    def recover(self):
        """After an apply that was killed or failed, the user applies again or gives the run up."""
        self.game.check()
        is_half_applied = settled(self.model.host) != self.before
        if self.game.has_host_edit(0.3):
            self.edit_host()
        if is_half_applied and self.random.random() < 0.5 and self.is_unfinished():
            status, said = self.game.bx.call("discard", self.name)
            self.game.say(f"bx discard {self.name} exits {status}: {said}")
            require(status == 1, "a half-applied run was discarded without --force")
            self.model.require_host_unchanged("a discard that was refused")
        if self.random.random() < 0.25:
            discard(self.game, self.name, [self.name, "--force"])
        else:
            self.arguments = ["apply", self.name, *self.options]
            if self.only and not self.is_unfinished():
                self.arguments = self.arguments[:-2]
                self.only, self.options = None, self.options[:-2]
            self.play(self.random.choice([None, None, None, "kill"]), is_resumed=True)
        left = [path for path in self.model.host if is_temporary(path)]
        require(not left or self.host_edited, f"apply left {left} behind")

    def is_unfinished(self):
        """Whether it surely stopped before its last write. A part can be complete without looking so."""
        is_whole = self.guarded and not self.only and not self.run.unknown()
        return is_whole and any(not path.startswith(SPARSE) for path in differing(self.model.host, self.wanted))


def apply(game):
    if any(run.paths for run in game.model.runs.values()):
        mishap = game.random.choice(["kill", "kill", "no space", "limit"]) if game.has_mishap(0.5) else None
        Apply(game).play("edit" if game.has_host_edit(0.6) else mishap)


def discard(game, name=None, arguments=None):
    model = game.model
    if not model.runs:
        return
    if not name:
        name, arguments = choose_run(game)
    run = model.runs[name]
    status, said = game.bx.call("discard", *arguments)
    game.say(f"bx discard {' '.join(arguments)} exits {status}: {said}")
    game.count("discards")
    if status == 1 and "--force" in said and run.unknown():
        return  # An edit met an apply of it.
    require(status == 0, "the run was not discarded")
    if "--force" in arguments:
        model.host_changed()
    model.require_host_unchanged("discard")
    others = set(model.runs) - {name}
    model.forget_unlisted()
    require(set(model.runs) == others, "discard did not forget just that run")
    held_by_others = set().union(*(other.holds for other in model.runs.values()))
    model.precious -= run.holds - held_by_others - versions(settled(model.host))
