"""usage: shuffle.py SEED STEPS: random file operations in the current directory, the same for one seed."""
import os
import random
import shutil
import stat
import sys

NAMES = [b"a", b"b", b"c", b"d d", b"-e", b"new\nline", b'"q\\', b"\xff\xfe", "é".encode(), b"\x1b[2J", b"*", b"n" * 255]
rng = random.Random(sys.argv[1])


def is_directory(path):
    return stat.S_ISDIR(os.lstat(path).st_mode)


def everything(top=b"."):
    for name in sorted(os.listdir(top)):
        path = os.path.join(top, name)
        yield path
        if is_directory(path):
            yield from everything(path)


def pick(wanted):
    return rng.choice([path for path in everything() if wanted(path)] or [None])


def is_file(path):
    return stat.S_ISREG(os.lstat(path).st_mode)


def remove(path):
    if os.path.lexists(path):
        (shutil.rmtree if is_directory(path) else os.unlink)(path)


def free_place():
    """A path in some directory. Whatever was there is removed, so types change places."""
    path = os.path.join(rng.choice([b".", pick(is_directory) or b"."]), rng.choice(NAMES))
    remove(path)
    return path


def content():
    lines = b"".join(b"line %d\n" % rng.randrange(9) for _ in range(rng.randrange(30)))
    return rng.choice([b"", lines, lines, lines + b"unended", lines + b"\x1b]0;x\x07\r", rng.randbytes(300), bytes(131072)])


def write(path, mode="wb"):
    if path:
        with open(path, mode) as file:
            file.write(content())


def move():
    path = pick(lambda _: True)
    target = path and os.path.join(b".", rng.choice(NAMES))
    if path and not os.path.lexists(target):
        # An overlay cannot rename a directory, so this copies it, as mv does.
        shutil.move(os.fsdecode(path), os.fsdecode(target))


def remake():
    path = pick(is_directory)
    if path:
        remove(path)
        os.mkdir(path)


def chmod():
    path = pick(lambda each: not os.path.islink(each))
    if path:
        os.chmod(path, rng.choice([0o700, 0o755, 0o775] + ([] if is_directory(path) else [0o600, 0o644])))


STEPS = [
    lambda: write(free_place()),
    lambda: write(free_place()),
    lambda: os.mkdir(free_place()),
    lambda: os.mkdir(free_place()),
    lambda: os.symlink(rng.choice(NAMES[:9] + [b"/etc", b"../.."]), free_place()),
    lambda: write(pick(is_file), "ab"),
    lambda: write(pick(is_file), "r+b"),
    lambda: remove(pick(lambda _: True) or b"a"),
    move,
    remake,
    chmod,
]
os.umask(0o022)
for _ in range(int(sys.argv[2])):
    rng.choice(STEPS)()
