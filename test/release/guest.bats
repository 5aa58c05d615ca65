#!/usr/bin/env bats
# The microVM's guest that release 0.1.0 prepared. The fixtures hold only its record.
load ../support/helpers
load release

@test "the guest is described as it was, and boots without being prepared again" {
    needs qemu-system-x86_64
    [ -e "$BUILD/samples/kernel.deb" ] || lacking "a kernel for the guest"
    refused "bx vm prepare" --backend microvm
    stored guest
    run -0 bx vm status --json
    assert_keeps "$SAID/guest.json" 'del(.snapshots, .bytes, .directory, .qemu)'
    with_old_bx || return 0
    run -0 bx run --backend microvm uname -r
    assert_output "$(jq -r .kernel "$SAID/guest.json")"
}
