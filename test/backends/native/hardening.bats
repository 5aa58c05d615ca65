#!/usr/bin/env bats
# The five hardening measures, and what else is denied by default: environment, network, the host's processes.
load ../../support/helpers

@test "the user is not root, and has a name" {
    run -0 bx run -c 'id -u; id -g; whoami; echo "$USER"'
    assert_output $'10001\n10001\nsandbox\nsandbox'
    run -0 bx run --set security.user=1234:567 -c 'id -u; id -g; whoami; touch made'
    assert_output $'1234\n567\nsandbox'
}

@test "there are no capabilities, and no new privileges" {
    run -0 bx run grep -E '^Cap(Inh|Prm|Eff|Bnd)' /proc/self/status
    assert_equal "$(cut -f2 <<<"$output" | sort -u)" 0000000000000000
    run -0 bx run python3 -c 'import ctypes; call = ctypes.CDLL(None).prctl; print(call(39, 0, 0, 0, 0), call(21, 0, 0, 0, 0))'
    assert_output "1 2"
}

@test "the root is read-only, and the private directories are not" {
    # /var is on the root's own mount, and its mode lets the command write.
    run -1 bx run -c 'test -O /var && stat -c %a /var && mkdir /var/new'
    assert_equal "${lines[0]}" 755
    assert_has "Read-only file system"
    # gVisor checks a directory's mode before it asks the host, so on gVisor only /var shows that the root is read-only.
    for action in 'mkdir /'{,etc/,usr/,dev/}new 'chmod 644 /etc/passwd'; do
        on gvisor && break
        run -1 bx run -c "$action"
        assert_has "Read-only file system"
    done
    run -0 bx run -c 'for d in /work /tmp /var/tmp /dev/shm "$HOME"; do echo x >"$d/new" || exit; done'
}

@test "no new namespace can be made, and nothing mounted" {
    for action in unshare clone; do
        run -1 probe "$action"
        assert_json '.stdout == "EPERM\n"'
        [ -n "${CI-}" ] || "$PROBE" "$action" >/dev/null || continue
        "$PROBE" "$action"
    done
    run -1 probe mount /tmp
    assert_json '.stdout == "EPERM\n"'
}

@test "only the listed variables are inherited" {
    COLD=yes
    run -0 env -i PATH="$BUILD:/usr/bin:/bin" HOME="$HOME" TERM=vt100 LANG=C LC_TIME=C TZ=UTC TOKEN=secret \
        LD_LIBRARY_PATH=/nowhere bx run --backend "$BACKEND" env
    assert_equal "$(cut -d= -f1 <<<"$output" | grep -vx LD_PRELOAD | sort | paste -sd' ')" "BX_SANDBOX HOME LANG LC_TIME PATH TERM TZ USER"
}

@test "-e passes or sets a variable, exactly" {
    TOKEN=secret APP_A=1 APP_B=2 run -0 bx run -e TOKEN -e 'APP_*' -e $'TEXT=a=b, "c" #d\ne' -e EMPTY= -e ABSENT \
        -c 'echo "$TOKEN $APP_A$APP_B $TEXT [${EMPTY-unset}] [${ABSENT-unset}]"'
    assert_output $'secret 12 a=b, "c" #d\ne [] [unset]'
}

@test "neither the caller's environment nor bx's options can be read from init" {
    TOKEN=hunter2 run -0 bx run --hide private-name -c 'cat /proc/1/environ | tr "\0" " "; tr "\0" " " </proc/1/cmdline'
    assert_lacks hunter2
    assert_lacks private-name
    TOKEN=hunter2 run -0 bx run -e TOKEN -c 'tr "\0" " " </proc/self/environ'
    assert_has hunter2
}

@test "the host's processes can be neither seen nor signalled" {
    start sleep 30
    run -1 bx run -c "test -e /proc/$PID || kill -0 $PID"
    assert_has "No such process"
    run -0 bx run -c 'kill -KILL -1; kill -KILL 1; kill -STOP 1; sleep 0.1; exit 0'
    kill -0 "$PID"
}

@test "a server on the host's loopback is out of reach" {
    serve_on_loopback
    reach=(bash -c ": </dev/tcp/127.0.0.1/$PORT")
    run -1 bx run "${reach[@]}"
    assert_has "Connection refused"
    "${reach[@]}"
    run -0 bx run python3 -c 'import socket; print([name for _, name in socket.if_nameindex()])'
    assert_output "['lo']"
}

@test "an abstract socket of the host is out of reach" {
    name=@bx-test-$BASHPID
    listen_on "$name"
    run -1 probe connect "$name"
    assert_json '.stdout == "ECONNREFUSED\n"'
}

@test "of /etc only the harmless parts exist" {
    run -0 bx run -c 'ls -A /etc /etc/ssl; cat /etc/passwd'
    for name in shadow ssh sudoers private machine-id environment pip.conf npmrc apt daemon; do
        assert_lacks "$name"
    done
    assert_has ld.so.cache
}

@test "nothing else of the host exists" {
    touch "$HOME/private"
    for path in "$OUTSIDE/canary" "$HOME/private" ../outside/canary /var/log /run/user /boot /sys/kernel/notes /dev/kmsg; do
        run -1 bx run stat "$path"
        assert_has "No such file or directory"
    done
    run -0 bx run --ro "$OUTSIDE" cat "$OUTSIDE/canary"
}

@test "nothing is left from an earlier run" {
    everywhere='/tmp/left /dev/shm/left "$HOME/left" /work/left'
    bx run -c "touch $everywhere"
    run -0 bx run -c "for f in $everywhere; do [ ! -e \"\$f\" ] || exit; done"
}
