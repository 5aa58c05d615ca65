#!/bin/bash
# usage: spread.sh HOSTS_FILE JOBS_DIRECTORY COMMAND [ARG...]
#
# Runs COMMAND in a sandbox once for each job, and spreads the jobs over several hosts. HOSTS_FILE lists the hosts, in the
# format of GNU parallel's --sshloginfile. Each host needs bx, bash, perl and rsync.
#
# A job is two files in JOBS_DIRECTORY: its profile, NAME.ini, and its input, NAME.tar. Its result comes back as NAME.json,
# and its files as NAME.out.tar.
#
# Run the script again to resume. A job whose host is lost runs again on another. A job whose command fails does not.
set -euo pipefail
shopt -s nullglob
hosts=$(realpath "$1")
cd "$2"
shift 2

# The command travels in a variable, so that parallel does not expand {} and the like in it.
export BX_JOB_COMMAND="${*@Q}"
# bx's exit status is in the result, so for parallel a job fails only if it has no result. The result and the
# files return in one archive, so that neither arrives without the other.
# shellcheck disable=SC2016
remote='eval "set -- $BX_JOB_COMMAND"; tar -cf out.tar -T /dev/null
    bx run --json -p {}.ini -w none --copy-in {}.tar --copy-out .:out.tar -- "$@" >result </dev/null
    test -s result && tar -cf {}.done --remove-files result out.tar'

# Unpacks the finished jobs, and lists the others in $pending. A job travels under a hash of its name, because some
# versions of rsync misread special characters.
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

# parallel does not notice a host that is lost while the files return, so the loop goes on until every job has a result.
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
