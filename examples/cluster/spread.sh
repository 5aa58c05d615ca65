#!/bin/bash
# usage: spread.sh HOSTS_FILE JOBS_DIRECTORY COMMAND [ARG...]
#
# Runs COMMAND once for each job, over the hosts in GNU parallel's --sshloginfile. Each has bx, bash, perl and rsync.
# A job is NAME.ini, its profile, and NAME.tar, its files. It comes back as NAME.json and NAME.out.tar.
# Run it again to resume. A job whose host is lost runs again elsewhere; one whose command fails does not.
set -euo pipefail
shopt -s nullglob
hosts=$(realpath "$1")
cd "$2"
shift 2

# Through the environment, where parallel replaces nothing.
export BX_JOB_COMMAND="${*@Q}"
# bx's status is in the result. The job fails only if it has none, and both files return as one.
# shellcheck disable=SC2016
remote='eval "set -- $BX_JOB_COMMAND"; tar -cf out.tar -T /dev/null
    bx run --json -p {}.ini -w none --copy-in {}.tar --copy-out .:out.tar -- "$@" >result </dev/null
    test -s result && tar -cf {}.done --remove-files result out.tar'

# Jobs travel under plain names, which no version of rsync can misread.
collect() {
    local profile name plain
    pending=()
    for profile in ./*.ini; do
        name=${profile%.ini} plain=.spread/$(sha1sum <<<"$profile" | cut -c1-20)
        if [ -e "$plain.done" ]; then
            tar -xOf "$plain.done" out.tar >"$name.out.tar"
            tar -xOf "$plain.done" result >"$plain.json"
            mv "$plain.json" "$name.json"
            rm "$plain.done"
        fi
        [ ! -e "$name.json" ] || continue
        ln -fL "$profile" "$plain.ini"
        ln -fL "$name.tar" "$plain.tar"
        pending+=("$plain")
    done
}

# parallel does not notice a host that is lost while the files return, so the results have the last word.
mkdir -p .spread
collect
while [ ${#pending[@]} -gt 0 ]; do
    before=${#pending[@]}
    printf '%s\n' "${pending[@]}" | parallel --sshloginfile "$hosts" --retries 3 --workdir ... --env BX_JOB_COMMAND \
        --transferfile {}.ini --transferfile {}.tar --return {}.done --cleanup "$remote" || true
    collect
    [ ${#pending[@]} -lt "$before" ] || { echo "no host could run the last ${#pending[@]} jobs" >&2 && exit 1; }
done
rm -r .spread
