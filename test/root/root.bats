#!/usr/bin/env bats
# bx started by root, and host configurations that only root can set up, each in a mount namespace of its own.
load ../support/helpers

OTHER=54322

# with_mounts SET_UP COMMAND...
with_mounts() { unshare --mount sh -ec "$1"'; exec "$@"' - "${@:2}"; }

# as_other SET_UP BX_ARGUMENT...: bx as an ordinary user, in a project of that user's.
as_other() {
    cp "$BUILD/bx" "$PROBE" "$OUTSIDE"
    chown -R $OTHER:$OTHER "$PROJECT" "$HOME"
    chmod o+x "$BATS_RUN_TMPDIR"
    with_mounts "$1" setpriv --reuid $OTHER --regid $OTHER --clear-groups env PATH="$OUTSIDE:/usr/bin:/bin" "${@:2}"
}

own_groups() {
    local directory
    while IFS=: read -r _ controllers path; do
        directory=/sys/fs/cgroup/${controllers#name=}$path
        [ ! -d "$directory" ] || find "$directory/" -maxdepth 1 -name "bx-$1-*"
    done </proc/self/cgroup
}

@test "the command is not the host's root, and neither is init" {
    time=$(marker)
    start bx run sleep "$time"
    eventually sleeping "$time"
    command=$(pgrep -f "^sleep $time\$")
    unprivileged() { seen=$(cat "/proc/$1/status") && ! grep -E '^(Uid|Gid|Groups):.*\b0\b|^CapEff:.*[1-9a-f]' <<<"$seen"; }
    unprivileged "$command"
    init=$(pgrep -P "$PID")
    # Init drops its capabilities last, just after the command starts.
    eventually grep -q '^CapEff:.0*$' "/proc/$init/status"
    unprivileged "$init"
    run ! unprivileged "$PID"
}

@test "root's private files in the system directories stay private" {
    set_up='mount -t tmpfs none /usr/local/src; echo SECRET >/usr/local/src/key'
    run -1 with_mounts "$set_up; chmod 640 /usr/local/src/key" bx run cat /usr/local/src/key
    run -0 with_mounts "$set_up" bx run cat /usr/local/src/key
}

@test "even a directory that anybody may write is read-only under /usr" {
    set_up='mount -t tmpfs -o mode=777 none /usr/local/src'
    for backend in container gvisor; do
        run -1 with_mounts "$set_up" bx run --backend $backend touch /usr/local/src/new
        run -0 with_mounts "$set_up" bx run --backend $backend --rw /usr/local/src touch /usr/local/src/new
    done
}

@test "a project's git config cannot make root read a private file for it" {
    commit_all
    git config include.path /usr/local/src/key
    run with_mounts 'mount -t tmpfs none /usr/local/src; umask 077; printf "[a]\ntoken=1\nb=SECRET\n" >/usr/local/src/key' bx run cat /usr/local/src/key
    assert_lacks SECRET
}

@test "in another user's private checkout, what is written belongs to that user" {
    echo theirs >file
    chown -R $OTHER:$((OTHER + 1)) . "$OUTSIDE"
    chmod -R go= . "$OUTSIDE"
    run -0 bx run -c 'echo more >>file; cat file'
    bx run --write --rw "$OUTSIDE:/out" -c 'mkdir made; touch made/file /out/file'
    assert_equal "$(stat -c %u:%g made made/file "$OUTSIDE/file" | uniq)" "$OTHER:$((OTHER + 1))"
}

@test "a file of another group can be changed, and one of another owner in mode copy" {
    echo one | tee grouped >owned
    chgrp $OTHER grouped
    chown $OTHER owned
    chmod 600 owned
    run -0 bx run -c 'echo two >>grouped'
    run -1 bx run cat owned
    run -0 bx run --set filesystem.mode=copy -c 'echo two >>owned'
}

@test "cgroups lie beneath the caller's own, and are removed, or swept after SIGKILL" {
    [[ $(bx run --json true | jq -r .limits.memory.enforced_by) == cgroup* ]] || skip "no cgroups for this process"
    start bx run -c 'echo ready; sleep 30' >"$OUTSIDE/first"
    eventually test -s "$OUTSIDE/first"
    [ -n "$(own_groups "$PID")" ]
    bx run true
    [ -n "$(own_groups "$PID")" ]
    kill -TERM "$PID"
    finish
    assert_equal "$(own_groups "$PID")" ""

    start bx run -c 'echo ready; sleep 30' >"$OUTSIDE/second"
    eventually test -s "$OUTSIDE/second"
    kill -KILL "$PID"
    finish
    swept() { bx run true && [ -z "$(own_groups "$PID")" ]; }
    eventually swept
}

@test "without cgroups the limits hold for root too, and the result says how" {
    bare() { with_mounts 'mount -t tmpfs none /sys/fs/cgroup' bx run --json --ro "$PROBE:/p" "$@"; }
    run -1 bare --pids 10 /p spawn processes 40
    assert_json '.stdout == "9 EAGAIN\n"'
    assert_json '.limits | [.memory, .cpu, .pids] | map([.enforced_by, .hard]) == [["supervisor", false], ["affinity", true], ["rlimit", true]]'
    run -137 bare -m 64Mi /p hold private 200 5000
    run -125 bare --set resource_limits.require_hard=true true
}

@test "a mount in the project makes it a copy, which the result says" {
    mkdir volume
    set_up='mount -t tmpfs none volume; echo mounted >volume/file'
    for runner in with_mounts as_other; do
        run -0 $runner "$set_up" bx run --json -c 'cat volume/file; touch new'
        assert_json '.workspace_mode == "copy" and .stdout == "mounted\n"'
    done
    [ ! -e new ]
}

@test "a read-only grant with a mount in it is complete, and read-only throughout" {
    mkdir -p "$HOME/data/a/volume"
    echo plain >"$HOME/data/file"
    listen_on "$HOME/data/a/socket"
    set_up="mount -t tmpfs none '$HOME/data/a/volume'; echo mounted >'$HOME/data/a/volume/file'"
    for runner in with_mounts as_other; do
        run -0 $runner "$set_up" bx run --ro "$HOME/data:/d" -c 'cat /d/file /d/a/volume/file; ls /d/a; ! touch /d/x /d/a/volume/x 2>/dev/null'
        assert_output $'plain\nmounted\nvolume'
    done
}

@test "on a file system without idmaps, root gets a copy and --write is refused with the remedy" {
    set_up="mount -t ramfs none '$OUTSIDE'; cd '$OUTSIDE'; echo mine >file; chmod 700 . file"
    for mode in cow ro; do
        run -0 with_mounts "$set_up" bx run --set filesystem.mode=$mode cat file
        assert_output mine
    done
    run -125 with_mounts "$set_up" bx run --write true
    assert_has "run bx as the user who owns it"
}

@test "root without CAP_SYS_ADMIN, as in Docker, still runs, and still is not root" {
    echo mine >file
    chmod 700 . file
    run -0 setpriv --bounding-set -sys_admin bx run -c 'echo more >>file; cat file; test ! -O /usr'
    assert_output $'mine\nmore'
}

@test "the host's root is refused behind a user namespace that maps it to another ID" {
    run -125 unshare --map-user 1000 --map-group 1000 bx run true
    assert_has "disguises the host's root"
    run -125 unshare --map-root-user bx run true
}

@test "the root of a rootless container is an ordinary user" {
    run -0 as_other : unshare --map-root-user bx run --write touch made
    assert_equal "$(stat -c %u made)" $OTHER
}

@test "for a masked /proc, as in Docker, the remedy names the flag that unmasks it" {
    run -125 as_other 'mount --bind /dev/null /proc/loadavg' bx run true
    assert_has "cannot mount a private /proc"
    assert_has "systempaths=unconfined"
}

@test "for Ubuntu's AppArmor restriction, the remedy is a profile for this binary" {
    set_up='mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns'
    run -125 as_other "$set_up" probe without-namespaces bx run true
    assert_has "profile bx \"$OUTSIDE/bx\" flags=(unconfined) { userns, }"
    assert_has "apparmor_parser -r"
}

@test "where user namespaces are switched off, the remedy names the sysctl" {
    run -125 as_other : unshare --map-root-user sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; bx run true'
    assert_has "sysctl user.max_user_namespaces"
}

@test "a toolchain in /opt is shown, and its neighbour is not" {
    set_up='mount -t tmpfs none /opt; mkdir -p /opt/tool/bin /opt/other; cp /bin/echo /opt/tool/bin/say'
    PATH=/opt/tool/bin:$PATH run -0 with_mounts "$set_up" bx run -c 'say /opt/*'
    assert_output /opt/tool
}

@test "a project under /usr/src does not show its secrets through /usr" {
    set_up='mount -t tmpfs none /usr/src; mkdir /usr/src/app; cd /usr/src/app; echo SECRET >.env; echo plain >file'
    run -0 with_mounts "$set_up" bx run cat /usr/src/app/.env /usr/src/app/file
    assert_output plain
}

@test "a profile in /etc/bx is found after the user's own" {
    set_up="mkdir -p '$OUTSIDE/etc/bx/profiles'; echo env.FROM = system >'$OUTSIDE/etc/bx/profiles/site.ini'
        mount -t overlay -o 'lowerdir=$OUTSIDE/etc:/etc' none /etc"
    assert_equal "$(with_mounts "$set_up" bx run -p site printenv FROM)" system
    mkdir -p "$HOME/.config/bx/profiles"
    echo env.FROM = user >"$HOME/.config/bx/profiles/site.ini"
    assert_equal "$(with_mounts "$set_up" bx run -p site printenv FROM)" user
}

@test "copy-out reads nothing that the command could not" {
    mkdir -p "$OUTSIDE/usr/shut"
    echo SECRET | tee "$OUTSIDE/usr/private" >"$OUTSIDE/usr/shut/file"
    echo public >"$OUTSIDE/usr/public"
    chmod 600 "$OUTSIDE/usr/private" && chmod 700 "$OUTSIDE/usr/shut"
    in_usr() { unshare --mount sh -c 'mount --bind "$0" /usr/src && exec "$@"' "$OUTSIDE/usr" "$@"; }
    for path in /usr/src /usr/src/private /usr/src/shut /usr/src/shut/file; do
        run -125 in_usr bx run --copy-out "$path:out" true
        assert_has "Permission denied"
    done
    assert_equal "$(find out -type f)" out/public
}
