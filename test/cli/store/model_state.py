"""What model.py knows of the host and of each kept run, and the checks that hold after every step.

The model follows each name at the top of the project, with all below it, as one unit. Where both a run
and the host have touched a name, bx may find a conflict, so the model predicts nothing there. It still
follows every version of every file.
"""
import collections
import dataclasses

from model_edits import SPARSE, is_temporary, read_tree


class Fault(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Fault(complaint)


def top_of(path):
    return path.split("/")[0]


def within(tree, tops):
    return {path: node for path, node in tree.items() if top_of(path) in tops}


def without(tree, tops):
    return {path: node for path, node in tree.items() if top_of(path) not in tops}


def settled(tree):
    """Without the names that an unfinished apply uses."""
    return {path: node for path, node in tree.items() if not is_temporary(path)}


def copies(tree):
    return collections.Counter(version for _, version in tree.values() if version)


def versions(tree):
    return set(copies(tree))


def differing(first, second):
    return sorted(path for path in first.keys() | second.keys() if first.get(path) != second.get(path))


def short(value):
    return str(value).replace("x" * 5000, "...")


def require_same(found, expected, what):
    """The sparse file is left aside: a rename of it cannot be kept."""
    paths = [path for path in differing(found, expected) if not path.startswith(SPARSE)]
    require(not paths, what + "".join(f"\n  {path}: {found.get(path)}, not {expected.get(path)}" for path in paths))


@dataclasses.dataclass
class Run:
    """The sum of a kept run and of those that it continues."""
    tops: frozenset = frozenset()       # the names that it touched
    tree: dict = dataclasses.field(default_factory=dict)  # what it left under those
    paths: frozenset = frozenset()      # the paths that it changed
    disturbed: frozenset = frozenset()  # the names that the host has touched since it began
    holds: frozenset = frozenset()      # the versions that it wrote or moved
    destroyed: frozenset = frozenset()  # the versions that it saw and did away with

    def unknown(self):
        return self.tops & self.disturbed

    def over(self, host):
        return without(host, self.tops) | self.tree

    def then(self, before, after, touched):
        """This run with one more step."""
        paths = differing(before, after)
        tops = {top_of(path) for path in (*paths, *touched)}
        # A partial apply of a rename leaves a version at two paths, so copies are counted.
        destroyed = set(copies(before) - copies(after))
        gone = versions(before) - versions(after)
        holds = versions({path: after[path] for path in paths if path in after})
        return Run(self.tops | tops, without(self.tree, tops) | within(after, tops), self.paths | set(paths),
                   self.disturbed, self.holds - gone | holds, self.destroyed | destroyed)


class Model:
    def __init__(self, bx):
        self.bx = bx
        self.host = read_tree(bx.project)
        self.runs = {}  # by ID, the latest first
        self.precious = versions(self.host)  # what the user has not agreed to lose

    def require_host_unchanged(self, by, but=()):
        now = read_tree(self.bx.project)
        require_same(without(now, but), without(self.host, but), f"{by} changed the host")

    def host_changed(self, touched=(), except_for=None):
        """Takes the host as it is now, and returns the names that were touched."""
        now = read_tree(self.bx.project)
        tops = {top_of(path) for path in (*differing(self.host, now), *touched)}
        for run in self.runs.values():
            if run is not except_for:
                run.disturbed |= tops
        self.host = now
        self.precious |= versions(settled(now))
        return tops

    def user_changed_host(self, touched):
        """As host_changed, where what has gone from the host was meant to go."""
        before = versions(self.host)
        tops = self.host_changed(touched)
        self.precious -= before - versions(self.host)
        return tops

    def forget_unlisted(self):
        listed = self.bx.runs()
        require(listed.keys() <= self.runs.keys(), f"runs that nobody made: {listed.keys() - self.runs.keys()}")
        self.runs = {name: self.runs[name] for name in listed}

    def require_nothing_lost(self, look_inside):
        """Each precious version is on the host, or in a kept run that shows it in its patch or to --from."""
        missing = self.precious - versions(self.host)
        for name, run in self.runs.items():
            # A patch is quicker than a run, unless it deletes the sparse file.
            if missing & run.holds and not any(top.startswith(SPARSE) for top in run.tops):
                patch = self.bx.call("diff", "--include-guarded", name)[1]
                missing -= {line[1:] for line in patch.splitlines() if line.startswith("+")}
        for name in sorted(self.runs, key=lambda name: not missing & self.runs[name].holds):
            if missing:
                missing -= versions(look_inside(name))
        require(not missing, f"lost: {sorted(missing)}")
