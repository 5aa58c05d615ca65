#!/usr/bin/env bats
# --copy-in and --copy-out.
load ../../support/helpers

# craft FILE PYTHON: a tar archive with the entries that add(NAME, TYPE, LINK, SIZE) makes.
craft() {
    python3 -c '
import io, sys, tarfile
from tarfile import CHRTYPE, LNKTYPE, REGTYPE, SYMTYPE
with tarfile.open(sys.argv[1], "w:gz") as tar:
    def add(name, type=REGTYPE, link="", size=0):
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname, entry.size, entry.mode = type, link, size, 0o6755
        tar.addfile(entry, io.BytesIO(bytes(size)))
    exec(sys.argv[2])' "$@"
}

sample() {
    mkdir -p "$1"/{sub,empty}
    echo text >"$1/sub/é file"
    printf '#!/bin/sh\necho ran\n' >"$1/tool"
    chmod 755 "$1/tool"
    ln -s ../tool "$1/sub/link"
}
LOOK='sub/link; cat sub/*file; test -d empty && echo x >>tool && touch sub/new'

@test "in: a file, a directory, each kind of archive, and standard input" {
    sample "$OUTSIDE/tree"
    for suffix in tar tar.gz tar.xz tar.zst tar.bz2; do tar -C "$OUTSIDE/tree" -caf "$OUTSIDE/a.$suffix" .; done
    for source in "$OUTSIDE/tree" "$OUTSIDE"/a.* -; do
        run -0 bx run -w none --copy-in "$source" -c "$LOOK" <"$OUTSIDE/a.tar.gz"
        assert_output $'ran\ntext'
    done
    (cd "$OUTSIDE/tree" && python3 -m zipfile -c ../b.zip sub && cp ../b.zip ../b.jar)
    echo project >own
    run -0 bx run --copy-in "$OUTSIDE/b.zip" --copy-in "$OUTSIDE/b.jar" --copy-in ../outside/canary -c 'cat sub/*file canary own; ls *.jar'
    assert_output $'text\ncanary\nproject\nb.jar'
    assert_equal "$(ls)" own
}

@test "in: a directory's secrets stay behind, and a project's link cannot aim it" {
    echo SECRET >"$OUTSIDE/.env"
    assert_equal "$(bx run -w none --copy-in "$OUTSIDE" ls -A)" canary
    assert_equal "$(bx run -w none --copy-in "$OUTSIDE" --hide '!.env' cat .env)" SECRET
    ln -s "$OUTSIDE" out
    refused "symbolic link inside the project" --copy-in out
    refused "needs a workspace of the run's own" --copy-in "$OUTSIDE" --write
}

@test "in: entries that point outside are refused by name" {
    refuses() { craft "$HOME/bad.tgz" "$2" && refused "$1" --rw "$OUTSIDE" --copy-in "$HOME/bad.tgz"; }
    refuses "a/../../up points outside" 'add("a/../../up")'
    refuses "$OUTSIDE/new points outside" "add('$OUTSIDE/new')"
    refuses "link points outside" "add('link', SYMTYPE, '$OUTSIDE')"
    refuses "d/link points outside" 'add("d/link", SYMTYPE, "../..")'
    refuses "b points outside" 'add("a", SYMTYPE, "."); add("b", SYMTYPE, "a/..")'
    refuses "hard points outside" 'add("hard", LNKTYPE, "../outside/canary")'
    refuses "device is a device" 'add("device", CHRTYPE)'
    ln -s "$OUTSIDE" out
    refuses "out/new would be written through a symbolic link" 'add("out/new")'
    assert_equal "$(ls "$OUTSIDE")" canary
    craft "$HOME/good.tgz" 'add("d/file"); add("d/link", SYMTYPE, "../d/file"); add("hard", LNKTYPE, "d/file")'
    assert_equal "$(bx run --copy-in "$HOME/good.tgz" stat -Lc %a:%h d/link)" 755:2
}

@test "in: archives past the limits, and damaged ones, are refused" {
    craft "$HOME/large.tgz" 'add("small"); add("large", size=2 << 20)'
    refused "large is past the limit on size" --disk 1Mi --copy-in "$HOME/large.tgz"
    bx run --disk 3Mi --copy-in "$HOME/large.tgz" true
    craft "$HOME/many.tgz" 'for i in range(257): add("same")'
    refused "same is past the limit on entries" --disk 1Mi --copy-in "$HOME/many.tgz"
    head -c 100k /dev/urandom >noise
    tar -c noise | head -c 50k >"$HOME/cut.tar"
    refused "noise: Truncated" --copy-in "$HOME/cut.tar"
    refused "no tar or zip archive" --copy-in - <noise
    refused "No such file" --copy-in absent
}

@test "in: waiting for an archive can be interrupted, and is not charged to the timeout" {
    touch file
    { sleep 1.5 && tar -c file; } | bx run -t 1 -w none --copy-in - test -e file
    mkfifo "$OUTSIDE/idle"
    run -124 timeout 1 bx run --copy-in - true <>"$OUTSIDE/idle"
}

@test "out: a directory or a file, to a directory or a tar file, whatever the status" {
    sample "$OUTSIDE/tree"
    run -3 bx run --copy-in "$OUTSIDE/tree" --copy-out .:"$HOME/all" --copy-out /tmp/log:logs/ --copy-out .:a.tar --copy-out sub:../b.tgz \
        -c 'echo logged >/tmp/log; chmod 4755 tool; exit 3'
    assert_equal "$(cd "$HOME/all" && tree_digest)" "$(cd "$OUTSIDE/tree" && tree_digest)"
    assert_equal "$(<logs/log) $(stat -c %u logs/log)" "logged $(id -u)"
    assert_equal "$(tar -tvf a.tar tool | cut -c-10) $(tar -xOf a.tar 'sub/é file')" "-rwxr-xr-x text"
    assert_equal "$(tar -tzf ../b.tgz)" "é file"
    bx run --copy-out .:inner --copy-out .:c.tar true
    assert_equal "$(echo inner/*) / $(tar -tf c.tar | grep -c incomplete)" "inner/a.tar inner/logs / 0"
}

@test "out: links that point outside are refused by name, and none is followed" {
    run -125 bx run --copy-out out:"$HOME/out" -c "mkdir out; touch out/plain; ln -s '$OUTSIDE/canary' out/link"
    assert_has "link points outside"
    assert_equal "$(ls "$HOME/out")" plain
    run -125 bx run --copy-out out/passwd:"$HOME/out" ln -s /etc out
    assert_has "a symbolic link is on its way"
    run -125 bx run --write --copy-out /tmp:dest -c "touch /tmp/new; ln -s '$OUTSIDE' dest"
    assert_equal "$(ls "$OUTSIDE")" canary
}

@test "out: neither a hidden file's stand-in nor what would run on the host lands in a directory" {
    echo SECRET >.env
    run -0 bx run --copy-out .:. --copy-out .:"$HOME/a.tar" -c 'touch .envrc plain'
    assert_has "not copied: $PROJECT/.envrc"
    assert_equal "$(echo .e* *) $(<.env) $(tar -tf "$HOME/a.tar" | xargs)" ".env plain SECRET .envrc plain"
    bx run --copy-out /tmp:. -c 'echo other >/tmp/.env; echo shut >/tmp/shut; chmod 0 /tmp/shut'
    assert_equal "$(<.env) $(stat -c %s shut)" "SECRET 5"
    bx run --set gate.approve_from=never -w none --copy-out .:"$HOME" -c 'mkdir -p .config/bx/profiles; touch .config/bx/profiles/default.ini .config/other'
    assert_equal "$(find "$HOME/.config" -type f)" "$HOME/.config/other"
}

@test "out: a bad destination stops the run, and a missing result fails it" {
    refused "is not PATH:DEST" --copy-out dist
    refused "No such file" --copy-out .:/no/such/place
    refused "it is a file" --copy-out .:"$OUTSIDE/canary"
    run -125 bx run --copy-out absent:out true
    assert_has "cannot copy out absent"
    run -7 bx run --copy-out absent:out.tar -c 'exit 7'
    assert_has "cannot copy out absent"
    run -125 bx run --disk 1Mi --copy-out huge:out truncate -s 1T huge
    assert_has "huge is past the limit on size"
    assert_equal "$(ls -A)" ""
}
