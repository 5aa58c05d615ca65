"""usage: model.py BX FIRST_SEED LAST_SEED

Plays random steps on a project: runs that edit it, edits on the host before and during runs and applies,
kills, full disks, applies and discards. After each step it checks that

- every version of a file that the user has not agreed to lose is on the host or in a kept run;
- the host has changed only by a grant or by an apply;
- a run sees the kept run that it continues, and an undisturbed apply gives exactly that tree.

The user agrees to lose a version by overwriting or deleting it on the host, by applying a run that saw it
and did so, or by discarding the only run that has it.

It prints the steps of each seed that fails and exits 1. Otherwise it prints how often it played each thing.
"""
import collections
import os
import random
import signal
import sys
import tempfile

import model_applies
import model_runs
from model_bx import Bx
from model_edits import NAMES, SPARSE, SPARSE_BYTES, Editor
from model_state import Fault, Model, short

STEPS = 16
LONGEST_GAME_SECONDS = 600


class Game:
    def __init__(self, program, top, seed, counts):
        self.top, self.counts = top, counts
        self.random = random.Random(seed)
        self.story = []
        self.labels = 0
        self.cache = {}
        self.rivals = {}  # from a step that lost a race to the one that won it
        # Some games are calm, since the model predicts most where nothing interferes.
        self.host_edits, self.mishaps = seed % 2 == 1, seed % 4 >= 2
        self.make_files(with_sparse=seed % 5 == 0)
        self.bx = Bx(program, top)
        self.model = Model(self.bx)

    def make_files(self, with_sparse):
        files = [f"project/{path}" for path in ("a", "b", "c/a", "c/b", "d/a", "d/c/a", "d/c/b")]
        files += [f"spares/file{number}" for number in range(6)]
        files += [f"spares/directory{number}/{name}" for number in range(6) for name in NAMES[:3]]
        os.mkdir(f"{self.top}/home")
        for number, path in enumerate(files + [f"project/{SPARSE}"] * with_sparse):
            os.makedirs(os.path.dirname(f"{self.top}/{path}"), exist_ok=True)
            with open(f"{self.top}/{path}", "w") as file:
                file.write(f"first.{number:02}_")
                if path.endswith(SPARSE):
                    file.truncate(SPARSE_BYTES)

    def say(self, text):
        self.story.append(text.rstrip().replace("\n", "\n    ").replace(self.top, ".."))

    def count(self, *things):
        self.counts.update(things)

    def label(self, where):
        self.labels += 1
        return f"{where}{self.labels}"

    def has_host_edit(self, chance):
        return self.host_edits and self.random.random() < chance

    def has_mishap(self, chance=0.25):
        return self.mishaps and self.random.random() < chance

    def edit_host(self, aims):
        editor = Editor(self.bx.project, self.label("host"), self.random.random(), sorted(aims), f"{self.top}/spares")
        editor.edit(self.random.choice([1, 1, 2]))
        self.say(f"  {editor.label}: " + "; ".join(editor.done))
        self.count("host edits")
        return self.model.user_changed_host(editor.touched)

    def check(self):
        self.model.forget_unlisted()
        self.model.require_nothing_lost(lambda name: model_runs.look_inside(self, name))

    def play(self):
        steps = [model_runs.run] * 9 + [model_runs.race] + [model_applies.apply] * 6 + [model_applies.discard]
        for _ in range(STEPS):
            latest = next(iter(self.model.runs.values()), None)
            if self.has_host_edit(0.12):
                self.say("on the host")
                self.edit_host(latest.paths if latest else ())
            # A run that conflicts would otherwise be continued for the rest of the game.
            if latest and latest.unknown() and self.random.random() < 0.2:
                model_applies.discard(self)
            else:
                (self.random.choice(steps) if latest else model_runs.run)(self)
            self.check()


def give_up(*_):
    raise Fault("bx hangs")


def main(program, first, last):
    counts = collections.Counter()
    failed = []
    os.umask(0o022)
    signal.signal(signal.SIGALRM, give_up)
    for seed in range(int(first), int(last) + 1):
        with tempfile.TemporaryDirectory() as top:
            game = Game(os.path.abspath(program), os.path.realpath(top), seed, counts)
            signal.alarm(LONGEST_GAME_SECONDS)
            try:
                game.play()
            except Fault as fault:
                failed.append(seed)
                print(f"seed {seed}:", *game.story, f"FAULT in seed {seed}: {short(fault)}\n", sep="\n", flush=True)
            finally:
                game.bx.close()
    if failed:
        sys.exit(f"Seeds that failed: {failed}. To play one again: {sys.argv[0]} {program} {failed[0]} {failed[0]}")
    print(*(f"{thing}: {count}" for thing, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
