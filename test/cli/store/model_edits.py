"""Random edits of a tree, for model.py. It makes them on the host, and runs this file inside the sandbox.

A tree is a dict from paths to nodes: DIRECTORY, or (kind, version) with the kind "file", "program",
"link" or "sparse". A version is a file's bytes or a link's target, and no two edits write the same.
"""
import json
import os
import random
import shutil
import stat
import sys

DIRECTORY = ("directory", "")
NAMES = "abcdef"
GUARDED = ".envrc"
# Only ever at the top, and too large to be kept.
SPARSE = "sparse"
SPARSE_BYTES = 9 << 20


def is_temporary(path):
    return any(name.startswith(".bx-") for name in path.split("/"))


def read_tree(root, below=""):
    tree = {}
    for name in sorted(os.listdir(f"{root}/{below}")):
        path = below + name
        info = os.lstat(f"{root}/{path}")
        if stat.S_ISDIR(info.st_mode):
            tree |= {path: DIRECTORY} | read_tree(root, path + "/")
        elif stat.S_ISLNK(info.st_mode):
            tree[path] = "link", os.readlink(f"{root}/{path}")
        else:
            kind = "sparse" if info.st_size == SPARSE_BYTES else "program" if info.st_mode & 0o100 else "file"
            with open(f"{root}/{path}") as file:
                tree[path] = kind, file.read(1 << 16).rstrip("\0")
    return tree


class Editor:
    """Edits the tree at `root`. It favours the paths in `aims`, and can move in what lies in `spares`."""

    def __init__(self, root, label, seed, aims=(), spares=None):
        self.root, self.label, self.aims, self.spares = root, label, list(aims), spares
        self.random = random.Random(seed)
        self.written = 0
        self.done = []
        self.touched = set()

    def edit(self, count):
        kinds = [self.write] * 4 + [self.append, self.rename, self.delete, self.save] * 2
        kinds += [self.swap, self.link, self.directory, self.chmod]
        kinds += [self.move_in] * 3 if self.spares else [self.rename_to_guarded, self.rename_sparse]
        for _ in range(count):
            self.tree = {path: node for path, node in read_tree(self.root).items() if not is_temporary(path)}
            try:
                self.random.choice(kinds)()
            except IndexError:
                pass  # There is no path of the kind that the edit needs.
            except OSError as error:
                self.done.append(f"({error.strerror})")  # As when it meets a mount point.

    def note(self, what, *paths):
        self.done.append(" ".join((what, *paths)))
        self.touched.update(paths)
        return [f"{self.root}/{path}" for path in paths]

    def existing(self, *kinds):
        kinds = kinds or ("file", "program", "link", "directory")
        paths = [path for path, node in self.tree.items() if node[0] in kinds]
        aimed = [path for path in paths if path in self.aims]
        return self.random.choice(aimed if aimed and self.random.random() < 0.8 else paths)

    def place(self, name=None):
        """A path in some directory, which may be taken."""
        parents = [""] + [path + "/" for path, node in self.tree.items() if node == DIRECTORY and path.count("/") < 2]
        aimed = [path for path in self.aims if path[:-1] in parents and path[-1] in NAMES]
        if aimed and not name and self.random.random() < 0.8:
            return self.random.choice(aimed)
        return self.random.choice(["", self.random.choice(parents)]) + (name or self.random.choice(NAMES))

    def version(self):
        self.written += 1
        return f"{self.label}.{self.written}_"

    def fill(self, path, mode="w"):
        with open(path, mode) as file:
            file.write(self.version() + "x" * self.random.choice((0, 0, 0, 5000)))

    @staticmethod
    def clear(path):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)

    def write(self):
        place = self.place()
        [path] = self.note("write", place)
        if self.tree.get(place, DIRECTORY)[0] in ("directory", "link"):
            self.clear(path)
        self.fill(path)

    def append(self):
        self.fill(*self.note("append", self.existing("file", "program")), "a")

    def save(self):
        [path] = self.note("save by rename", self.existing("file", "program"))
        self.fill(path + "~")
        os.rename(path + "~", path)

    def chmod(self):
        [path] = self.note("chmod", self.existing("file", "program"))
        os.chmod(path, os.stat(path).st_mode & 0o777 ^ 0o100)

    def delete(self):
        self.clear(*self.note("delete", self.existing()))

    def link(self):
        [path] = self.note("link", self.place())
        self.clear(path)
        os.symlink(self.version(), path)

    def directory(self):
        [path] = self.note("new directory", self.place())
        self.clear(path)
        os.mkdir(path)
        self.fill(f"{path}/{self.random.choice(NAMES)}")

    @staticmethod
    def are_apart(first, second):
        return not (first + "/").startswith(second + "/") and not (second + "/").startswith(first + "/")

    def move(self, source, target):
        if self.are_apart(source, target):
            source, target = self.note("rename", source, target)
            self.clear(target)
            shutil.move(source, target)

    def rename(self):
        self.move(self.existing(), self.place())

    def rename_to_guarded(self):
        self.move(self.existing("file"), self.place(GUARDED))

    def rename_sparse(self):
        self.move(self.existing("sparse"), f"{SPARSE}-{self.label}")

    def swap(self):
        first, second = self.existing(), self.existing()
        movable = not any(os.path.ismount(f"{self.root}/{path}") or GUARDED in path for path in (first, second))
        if movable and self.are_apart(first, second):
            first, second = self.note("swap", first, second)
            for source, target in (first, first + "~"), (second, first), (first + "~", second):
                shutil.move(source, target)

    def move_in(self):
        """What is moved in is older than any run, as its times tell."""
        spare = self.random.choice(sorted(os.listdir(self.spares)))
        [path] = self.note(f"move {spare} to", self.place())
        self.clear(path)
        os.rename(f"{self.spares}/{spare}", path)


def main(label, seed, count):
    """Waits for a line before it looks at the tree, and for another before it exits."""
    print(flush=True)
    sys.stdin.readline()
    before = read_tree(".")
    editor = Editor(".", label, seed)
    editor.edit(int(count))
    print(json.dumps([before, read_tree("."), editor.done, sorted(editor.touched)]), flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    main(*sys.argv[1:])
