#!/usr/bin/env bats
# bx run --keep, bx changes, bx diff, bx apply and bx discard.
load ../../support/helpers

keep() { bx run --json --keep "$@" | jq -r .id; }
listed() { bx changes --json "$@" | jq -r '[.runs[].id] | join(" ")'; }
# on_terminal TEXT: what shell text prints to a terminal.
on_terminal() { script -qec "$1" /dev/null </dev/null | tr -d '\r'; }

@test "a kept run says so in one line, and the result lists its changes" {
    echo old | tee changed gone same >/dev/null
    work='echo new >changed; rm gone; touch same; cp same copy; mv copy same; mkdir dir; ln -s x dir/link'
    run -0 bx run --keep -c "$work"
    assert_one_line
    assert_has "kept 4 changes (2 added, 1 modified, 1 deleted) as $(listed)"
    run -0 bx run --json --keep -c "$work"
    assert_json '[.changes[] | "\(.change) \(.type) \(.path)"] == ["modified file changed", "added directory dir", "added symlink dir/link", "deleted file gone"]'
    assert_json '.discarded_changes == 0 and .left_out == []'
    assert_equal "$(echo *)" "changed gone same"
    run -0 bx run --json true
    assert_json '.changes == null'
}

@test "changes are kept after a failure, a timeout and the memory limit" {
    run -3 bx run --keep -c 'touch failed; exit 3'
    bx apply
    run -124 bx run --keep -t 0.5 -c 'touch late; sleep 30'
    bx apply
    run -137 bx run --keep -m 32Mi --ro "$PROBE:/p" -c 'touch large; /p hold private 100 5000'
    bx apply
    assert_equal "$(echo *)" "failed large late"
}

@test "what bx itself puts in the workspace, and a refreshed index, are no changes" {
    echo text | tee file .env >/dev/null
    commit_all
    git remote add origin https://user:SECRET@example.com/repo.git
    for mode in cow copy; do
        run -0 bx run --json --keep --set filesystem.mode=$mode --tmpfs build/out --ro "$OUTSIDE/canary:./data/file" -c 'touch file; git status; touch build/out/x'
        assert_json '.changes == []'
    done
}

@test "a commit is applied, and the diff has only the files" {
    echo old | tee file other
    commit_all
    bx run --keep -c 'echo new >file; git commit -qam next'
    run -0 bx diff
    assert_has "changes to git's own data"
    git apply --check <<<"$output"
    touch -d '1 minute ago' other
    git status
    bx apply
    assert_equal "$(git log --format=%s | xargs) $(git status --porcelain)" "next start "
}

@test "the diff finds renames, and has --stat, --json and paths" {
    seq 100 >before
    mkdir sub
    bx run --keep -c 'mv before after; echo more >>after; echo x >sub/new; mkdir empty'
    run -0 bx diff
    assert_has $'rename from before\nrename to after'
    assert_has "# new empty directory: empty"
    run -0 bx diff --stat
    assert_has "2 files changed, 2 insertions(+)"
    run -0 bx diff --json
    assert_json '.schema == 1 and .added == 3 and (.patch | contains("+more")) and all(.changes[]; .conflict == false)'
    cd sub
    run -0 bx diff -- new
    assert_lacks after
    assert_has sub/new
}

@test "on a terminal the diff is coloured and paged, and no name or content can control it" {
    needs script
    bx run --keep -c 'printf "safe\033[2Jhidden\rover\302\233\n" >"$(printf "name\033]0;x\007")"; echo plain >plain; ln -s "$(printf "\033c")" link'
    assert_lacks $'\e' "$(bx diff)"
    output=$(PAGER='sed s/^/paged:/' on_terminal 'bx diff')
    assert_has $'paged:\e[32m+plain\e[m'
    assert_has '+safe\x1b[2Jhidden\x0dover\xc2\x9b'
    output=$(NO_COLOR=1 PAGER=cat on_terminal "bx diff; bx diff --stat; bx changes; bx changes latest; touch name\$(printf '\\033]0;x\\007'); bx apply")
    assert_has conflict
    assert_lacks $'\e'
    assert_lacks $'\a'
}

@test "a file that has changed on the host is a conflict, and nothing is applied" {
    for edit in 'echo mine >>changed' 'touch -r gone changed; chmod 644 changed' 'rm changed' 'echo mine >gone' 'echo mine >added' 'touch tree/mine' 'rm -r sub' 'mv sub real; ln -s real sub'; do
        rm -rf ./* && mkdir tree sub
        echo old | tee changed gone other tree/file >/dev/null
        bx run --keep -c 'echo new | tee changed added other sub/file; rm -r gone tree'
        sleep 0.02
        sh -c "$edit"
        before=$(tree_digest)
        run -1 bx apply
        assert_has "conflict, changed on the host"
        assert_equal "$(tree_digest)" "$before"
        bx apply -- other
        assert_equal "$(<other)" new
    done
}

@test "so is one that changes while the command runs, and an unrelated one is not" {
    for mode in cow copy; do
        rm -f ./* "$OUTSIDE"/*
        echo old | tee both host removed >/dev/null
        start bx run --keep --set filesystem.mode=$mode --rw "$OUTSIDE:/o" -c 'echo new | tee both removed own; touch /o/ready; until [ -e /o/go ]; do sleep 0.02; done'
        eventually test -e "$OUTSIDE/ready"
        rm removed
        echo mine | tee both host late "$OUTSIDE/go"
        finish
        run -1 bx apply
        assert_equal "$(grep conflict <<<"$output" | sed 's/.*: //' | xargs)" "both removed"
        bx diff | git apply --stat | grep -q '1 file changed'
        bx apply -- own
        assert_equal "$(cat both host late own | xargs)" "mine mine mine new"
    done
}

@test "a directory's mode that the host changes meanwhile is not put back" {
    mkdir -m 755 sub
    start bx run --keep --rw "$OUTSIDE:/o" -c 'touch sub/new /o/ready; until [ -e /o/go ]; do sleep 0.02; done'
    eventually test -e "$OUTSIDE/ready"
    chmod 700 sub
    touch "$OUTSIDE/go"
    finish
    run -1 bx apply
    assert_equal "$(stat -c %a sub)" 700
}

@test "a conflict can be merged from the diff, which still has the old text" {
    seq 20 >file
    bx run --keep sed -i 's/^2$/two/' file
    sed -i 's/^19$/nineteen/' file
    run -1 bx apply
    bx diff | git apply
    assert_equal "$(grep '[a-z]' file | xargs)" "two nineteen"
}

@test "apply follows no link, and makes no setuid file, FIFO or device" {
    ln -s "$OUTSIDE" out
    ln -s "$OUTSIDE/canary" link
    run -0 bx run --keep -c 'rm out link; mkdir out; echo new | tee out/canary link; cp /bin/true tool; chmod 6755 tool; mkfifo fifo; stat -c %a tool'
    assert_has 6755
    assert_has "not kept: fifo"
    bx apply
    assert_equal "$(cat "$OUTSIDE/canary" out/canary link | xargs) $(stat -c %a tool) $(echo *)" "canary new new 755 link out tool"
}

@test "an applied file has the time of the apply, and the owner and extended attributes of the one before" {
    echo old >file
    /usr/bin/python3 -c 'import os; os.setxattr("file", "user.label", b"host")'
    [ "$(id -u)" != 0 ] || chown 1234:1234 . file
    owner=$(stat -c %u:%g file)
    bx run --keep -c 'echo new >other; touch -d 2001-01-01 other; mv other file'
    touch "$OUTSIDE/before"
    bx apply
    assert_equal "$(stat -c %u:%g file) $(/usr/bin/python3 -c 'import os; print(os.getxattr("file", "user.label").decode())')" "$owner host"
    [ ! "$OUTSIDE/before" -nt file ]
}

@test "the old text of a file is kept up to 8Mi" {
    truncate -s 8M fits && truncate -s 8193K large
    bx run --keep -c 'echo new | tee fits large'
    rm fits large
    run -0 bx diff --stat
    assert_has "not shown, since its old bytes cannot be read: large"
    assert_has " fits | Bin 8388608 -> 4 bytes"
}

@test "what could run on the host, and hidden files, are pointed out and need the flag" {
    mkdir scripts
    echo old >scripts/hook
    commit_all
    ln -s ../../scripts/hook .git/hooks/post-merge
    git config core.hooksPath not-yet
    mkdir linked && ln -s linked .idea
    guarded=(linked/tasks.xml .envrc .env .git/config .git/commondir .git/hooks/pre-commit scripts/hook not-yet/pre-push sub/.vscode/tasks.json bare/config)
    bx run --keep -c "mkdir -p not-yet sub/.vscode bare; for f in ${guarded[*]} bare/HEAD plain; do echo '# evil' >>\$f; done"
    run -0 bx diff
    for path in "${guarded[@]}"; do assert_has ": $path"$'\n'; done
    assert_has "#   +# evil"
    assert_equal "$(git apply --numstat <<<"$output" | cut -f3 | xargs)" "bare/HEAD plain"
    assert_has .envrc "$(bx diff --include-guarded | git apply --numstat)"
    run -0 bx apply
    assert_has "held back, since it could run code on the host: .envrc"
    assert_has "held back, since it is a hidden file: .env"
    assert_equal "$(grep -rl evil . | sort | xargs)" "./bare/HEAD ./plain"
    bx apply --include-guarded
    assert_equal "$(grep -l evil "${guarded[@]}" | wc -l) $(bx changes)" "${#guarded[@]} "
}

@test "a hidden file cannot be carried off to a later run" {
    mkdir conf
    echo SECRET >conf/token
    bx run --keep --set filesystem.mode=copy --hide conf/token mv conf moved
    run bx run --from latest --hide conf/token grep -r SECRET .
    assert_lacks SECRET
    bx apply
    assert_equal "$(<conf/token)" SECRET
}

@test "discard says which run is the latest afterwards" {
    other=$(keep touch other)
    first=$(keep touch first)
    bx run --from latest touch second
    run -0 bx discard
    assert_has "an earlier step is now the latest: $first, 1 change (1 added)"
    third=$(keep touch third)
    run -0 bx discard "$first"
    assert_lacks latest
    run -0 bx discard "$third"
    assert_has "another kept run is now the latest: $other"
    keep touch fourth
    run -0 bx discard --all
    assert_lacks latest
}

@test "the hint for --from in a subdirectory starts the command there" {
    mkdir -p 'sub dir/deep'
    bx run --keep touch 'sub dir/deep/kept'
    cd 'sub dir'
    for options in "" "--chdir deep"; do
        # shellcheck disable=SC2086
        hint=$(bx run --json --from latest $options true | jq -r .hint)
        eval "bx run -q --from latest $options ${hint#pass } pwd" >>"$OUTSIDE/started"
    done
    assert_equal "$(<"$OUTSIDE/started")" $'/work/sub dir\n/work/sub dir/deep'
}

@test "--from continues a run; discard goes back a step, and apply finishes them all" {
    first=$(keep -c 'echo 1 >file')
    second=$(bx run --json --from "${first:0:6}" -c 'echo 2 >>file' | jq -r .id)
    bx run --from "$second" -c 'echo 3 >>file'
    bx discard
    assert_equal "$(bx run --from latest --set filesystem.keep=no cat file | xargs) $(listed)" "1 2 $second $first"
    cd "$OUTSIDE"
    refused "is of another workspace" --from "$second"
    bx apply "$second"
    assert_equal "$(xargs <"$PROJECT/file") $(listed)" "1 2 "
}

@test "a conflict outlasts the steps that follow it" {
    echo old >file
    bx run --keep -c 'echo new >file'
    echo mine >file
    bx run --from latest touch other
    run -1 bx apply
    assert_equal "$(<file)" mine
}

@test "without an id, the latest run of this directory and session is meant" {
    mkdir sub
    old=$(keep touch old)
    new=$(keep touch new)
    own=$(BX_SESSION=one keep touch own)
    far=$(cd "$OUTSIDE" && keep touch far)
    assert_equal "$(listed) / $(listed --session one)" "$far $own $new $old / $own"
    run -125 bx apply --session two
    (cd sub && bx apply)
    BX_SESSION=one bx apply
    assert_equal "$(echo *)" "new own sub"
    keep true
    bx discard --all
    assert_equal "$(listed)" "$far"
    run -125 bx diff
    assert_has "no kept run of this directory"
}

@test "what cannot be kept is refused before the run, and mistakes are named" {
    refused "--keep needs a workspace of the run's own" --keep --write
    refused "there is no workspace" --keep -w none
    refused "there is no kept run 'abcdef'" --from abcdef
    XDG_STATE_HOME=/dev/null/state refused "cannot keep changes" --keep
    id=$(keep touch file)
    for arguments in 'apply -- absent' 'apply -- ../outside' 'apply --force' 'diff a b' 'diff ../x' 'discard -- file'; do
        # shellcheck disable=SC2086
        run -125 bx $arguments
    done
    truncate -s 20 "$HOME/.local/state/bx/changes/v2/runs/"*"-$id/changes"
    run -125 bx apply
    assert_has "bx discard $id"
    bx discard "$id"
}

@test "holes and depth cannot make keeping costly, and the rest is kept" {
    run -0 bx run --json --keep --disk 8Mi -c 'truncate -s 1T huge; touch plain; for i in $(seq 300); do mkdir d && cd d; done'
    assert_json '.left_out | length == 2 and any(contains("huge")) and any(contains("too deep"))'
    bx apply
    assert_equal "$(echo *)" "d plain"
}

@test "kept runs are private, and no sandbox sees them" {
    keep -c 'echo text >file'
    assert_equal "$(stat -c %a "$HOME/.local/state/bx/changes/v2")" 700
    run -0 bx run --ro "$HOME:/h" find /h/.local/state -type f
    assert_output ""
}
