#!/usr/bin/env bats
# The cluster recipe, against two sshd processes on loopback.
load ../support/helpers
load ../support/network

# host NAME: starts one, as $PID, and adds it to the file of hosts. The accounts are the test's own.
host() {
    local port launch=()
    port=$(free_port)
    printf '%s\n' "ListenAddress 127.0.0.1:$port" "HostKey $OUTSIDE/key" "AuthorizedKeysFile $OUTSIDE/key.pub" 'StrictModes no' 'PidFile none' \
        'PasswordAuthentication no' "SetEnv PATH=$BUILD:/usr/bin:/bin HOST_NAME=$1" >"$OUTSIDE/$1.conf"
    [ "$(id -u)" != 0 ] || launch=(unshare --mount sh -c 'mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$@"' -)
    start "${ACCOUNTS[@]}" "${launch[@]}" "$BUILD/samples/sshd/usr/sbin/sshd" -D -f "$OUTSIDE/$1.conf" -E "$OUTSIDE/$1.log"
    printf 'Host %s\nPort %s\n' "$1" "$port" >>"$OUTSIDE/ssh.conf"
    eventually ssh "$1" true
    echo "1/$1" >>"$OUTSIDE/hosts"
}

setup() {
    common_setup
    needs parallel
    needs "$BUILD/samples/sshd/usr/sbin/sshd"
    printf 'tester:*:%s:%s::%s:/bin/bash\nsshd:*:65533:65533::/:/bin/false\n' "$(id -u)" "$(id -g)" "$HOME" >"$OUTSIDE/passwd"
    printf 'tester:*:%s:\n' "$(id -g)" >"$OUTSIDE/group"
    ACCOUNTS=(env LD_PRELOAD=libnss_wrapper.so "NSS_WRAPPER_PASSWD=$OUTSIDE/passwd" "NSS_WRAPPER_GROUP=$OUTSIDE/group")
    "${ACCOUNTS[@]}" ssh-keygen -q -t ed25519 -N '' -f "$OUTSIDE/key"
    printf '%s\n' 'HostName 127.0.0.1' "IdentityFile $OUTSIDE/key" 'IdentityAgent none' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' 'BatchMode yes' \
        'LogLevel QUIET' 'KexAlgorithms curve25519-sha256' >"$OUTSIDE/ssh.conf"
    mkdir "$OUTSIDE/bin"
    printf '#!/bin/sh\nexec %s /usr/bin/ssh -F %s "$@"\n' "${ACCOUNTS[*]}" "$OUTSIDE/ssh.conf" >"$OUTSIDE/bin/ssh"
    chmod +x "$OUTSIDE/bin/ssh"
    PATH=$OUTSIDE/bin:$PATH
}

@test "with a host lost half-way, every job ends with exactly one result, and a failed command is not run again" {
    host stays
    host dies
    doomed=$PID
    mkdir jobs "$OUTSIDE/runs"
    for name in 1 2 3 "it's 4" 5 6; do
        printf 'env.pass = HOST_NAME\nfilesystem.rw = %s:/runs\n' "$OUTSIDE/runs" >"jobs/$name.ini"
        echo "$name" >name && tar -cf "jobs/$name.tar" name
    done
    # The host that will be killed finishes one job, and hangs in its next.
    job='[ $HOST_NAME = stays ] || mkdir /runs/first 2>/dev/null || { touch /runs/hung; sleep 30; }
        echo $HOST_NAME >>"/runs/ran-$(cat name)"; echo "$1 $(cat name)" >answer; ! grep -qx 3 name'
    start "$SOURCE/examples/cluster/spread.sh" "$OUTSIDE/hosts" jobs sh -c "$job" - '{} $x' 2>"$OUTSIDE/errors"
    eventually test -e "$OUTSIDE/runs/hung"
    # shellcheck disable=SC2046
    kill -KILL "$doomed" $(descendants "$doomed") 2>/dev/null || true
    finish
    assert_equal "$status $(jq .exit_code jobs/*.json | xargs)" "0 0 0 1 0 0 0"
    assert_equal "$(tar -xOf "jobs/it's 4.out.tar" answer)" "{} \$x it's 4"
    assert_equal "$(sort "$OUTSIDE"/runs/ran-* | uniq -c | xargs)" "1 dies 5 stays"
    # Run again, it does only what is missing.
    rm jobs/5.json
    "$SOURCE/examples/cluster/spread.sh" "$OUTSIDE/hosts" jobs sh -c "$job" 2>/dev/null
    assert_equal "$(cat "$OUTSIDE"/runs/ran-* | wc -l) $(find jobs -type f | wc -l)" "7 24"
}
