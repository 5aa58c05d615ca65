#!/usr/bin/env bats
# All else that release 0.1.0 stored: a profile, the log, keys, tokens, an image, caches and the guest.
load ../support/helpers
load release

@test "a profile with every key is valid, and takes effect" {
    refused mine -p mine
    stored profile
    bx profile check "$HOME/.config/bx/profiles/mine.ini"
    run -0 bx run -p mine --json -c 'echo "$GREETING"; touch /scratch/file'
    assert_json '.stdout == "hello, \"you\"\n" and .workspace == null and .limits.memory.value == 314572800 and .limits.timeout.value == 77'
}

@test "the log reads as it did, and its chain goes on" {
    stored gate
    run -0 bx log --json
    assert_keeps "$SAID/log.json"
    bx run true
    bx log verify --head "$(<"$SAID/head")"
    run -0 bx log export --otlp
    assert_json '.resourceSpans | length > 0'
    sed -i '1s/"v":1/"v":2/' "$HOME/.local/state/bx/audit.jsonl"
    run -1 bx log verify
}

@test "a token keeps its claim and its grants, and the key signs new ones" {
    stored gate
    run -0 bx token verify "$SAID/token"
    assert_keeps "$SAID/claim.json"
    run -0 bx run --token "$SAID/token" printenv FROM
    assert_output token
    run -126 bx run --token "$SAID/token" true
    run -0 bx token verify "$(bx token issue --tool true)"
    assert_keeps "$SAID/claim.json" .key
}

@test "a spent token stays spent, and one that was not is good for one run" {
    stored gate
    refused_as_reused() { run -126 bx run --json --token "$1" true && assert_denied token reused; }
    refused_as_reused "$SAID/spent"
    bx run --token "$SAID/unspent" true
    refused_as_reused "$SAID/unspent"
}

@test "an image is listed, runs and is removed" {
    needs busybox
    stored image
    run -0 bx image list --json
    assert_keeps "$SAID/images.json"
    run -0 bx run --image small:1 --ro "$(realpath "$(command -v busybox)"):/tmp/busybox" /tmp/busybox cat /link /twin
    assert_output $'small\nsmall'
    bx image remove small:1
    refused small:1 --image small:1
}

@test "a --cache directory keeps its files" {
    stored cache
    run -0 bx run --cache tools:/cache -c 'echo more >>/cache/sub/file; cat /cache/sub/file'
    assert_output $'cached\nmore'
    run -1 bx run --cache other:/cache cat /cache/sub/file
}

@test "a module runs over the old cache of compiled code" {
    needs_engine wasm
    stored wasm
    compgen -G "$HOME/.cache/bx/wasm/v1/*"
    run -0 bx run --json "$SAID/empty.wasm"
    assert_json '.backend == "wasm"'
}

@test "gVisor starts over the old cache of runsc's answers" {
    needs_engine gvisor
    stored runsc
    [ -s "$HOME/.cache/bx/runsc/v1/answers" ]
    run -0 bx run --backend gvisor printenv BX_SANDBOX
    assert_output gvisor
}
