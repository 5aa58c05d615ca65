#!/usr/bin/env bats
# What children can start under tool rules.
load ../../support/helpers

run_with_rules() { bx run --set 'tools.allow=sh *' --set tools.helpers=cat,chmod "$@"; }

@test "a child cannot start an unlisted program by name, by path or as a copy" {
    cp /usr/bin/id carried
    script='for program in id /usr/bin/id /bin/id ./carried; do $program -u; done
        cat carried >/tmp/copy; cat carried >copy; cat carried >~/copy; cat carried >/dev/shm/copy
        for copy in /tmp/copy ./copy ~/copy /dev/shm/copy; do chmod +x $copy; $copy -u; done; echo over'
    run -0 bx run sh -c "$script"
    assert_equal "$(grep -c '^10001$' <<<"$output")" 8
    run -0 run_with_rules sh -c "$script"
    assert_lacks 10001
    assert_has over
    run -0 run_with_rules --write sh -c "$script"
    assert_lacks 10001
    run -0 run_with_rules --set tools.helpers=id sh -c 'id -u'
    assert_output 10001
}

@test "a listed script of the project's runs with its interpreter, and cannot be rewritten" {
    printf '#!/bin/bash\necho "built $1"; echo "id" >>"$0" || echo fixed; ./other.sh\n' >build.sh
    printf '#!/bin/bash\necho other-ran\n' >other.sh
    chmod +x build.sh other.sh
    run -126 bx run --set 'tools.allow=./build.sh *' ./build.sh all
    assert_has "built all"
    assert_has fixed
    assert_lacks other-ran
    run -0 bx run --set 'tools.allow=./build.sh *' --set 'tools.helpers=./oth*.sh' ./build.sh all
    assert_has other-ran
}

@test "git works under rules that list only git" {
    echo text >file
    commit_all
    run -0 bx run --set 'tools.allow=git log *' git log --format=%s
    assert_output start
}
