"""usage: restore.py ARCHIVE DIRECTORY

Unpacks what `make-fixtures` packed, as if release 0.1.0 had stored it in DIRECTORY just now.

A kept run of 0.1.0 names its project by path, and the project's files by inode and times. No archive
can carry those, so they are rewritten. A file that had changed before it was packed keeps its old
numbers, and so still conflicts. The formats here are those of 0.1.0, and never change.
"""
import os
import pathlib
import subprocess
import sys
import time

PACKED_AT = b"/home/user"
# In the file `changes`: a count, then for each path these many fields, with the host's side among them.
FIELDS, INODE, CHANGED, MODIFIED = 19, 5, 7, 8
# In the file `run`.
WORKSPACE, DIRECTORY, STARTED = 1, 2, 6


def read_fields(path):
    return path.read_bytes().split(b"\0")[:-1]


def write_fields(path, fields):
    path.write_bytes(b"".join(field + b"\0" for field in fields))


def read_stamps(top):
    """Maps each file's inode and ctime when it was packed to its status now."""
    stamps = {}
    for line in read_fields(top / "said/stamps"):
        inode, changed, path = line.split(b" ", 2)
        seconds, fraction = changed.split(b".")
        stamps[inode, seconds + fraction[:9]] = os.lstat(top / os.fsdecode(path))
    return stamps


def restamp(changes, stamps):
    fields = read_fields(changes)
    for at in range(1, len(fields), FIELDS):
        if now := stamps.get((fields[at + INODE], fields[at + CHANGED])):
            for field, value in (INODE, now.st_ino), (CHANGED, now.st_ctime_ns), (MODIFIED, now.st_mtime_ns):
                fields[at + field] = b"%d" % value
    write_fields(changes, fields)


def main(archive, top):
    subprocess.run(["tar", "-xzpf", archive, "--no-same-owner", "-C", top], check=True)
    stamps = read_stamps(top)
    runs = {run: read_fields(run / "run") for run in top.glob("home/.local/state/bx/changes/v1/" + "?" * 16)}
    for run, fields in sorted(runs.items(), key=lambda item: int(item[1][STARTED])):
        for field in WORKSPACE, DIRECTORY:
            fields[field] = bytes(top) + fields[field].removeprefix(PACKED_AT)
        fields[STARTED] = b"%d" % time.time_ns()
        write_fields(run / "run", fields)
        restamp(run / "changes", stamps)


main(sys.argv[1], pathlib.Path(sys.argv[2]).resolve())
