#!/usr/bin/env bats
# --image.
load ../../support/helpers
load ../../support/images

setup() {
    common_setup
    small_image
    IMAGE=small-$BATS_TEST_NUMBER
}

@test "an image is the read-only root, with its environment, and the workspace and grants on top" {
    bx image import "$LAYOUT" "$IMAGE"
    echo project >file
    run -0 bx run --json --keep --image "$IMAGE" -e OWN=1 --ro "$OUTSIDE:/data/old/new" -c '
        cat /etc/os-release /data/private file /data/old/new/canary; id -un; echo $PATH $FROM_IMAGE $OWN $HOME
        touch made /tmp/made ~/made; ls /usr; touch /data/new /new'"; cat '$PROJECT/file'"
    assert_json '.stdout == "small\nprivate\nproject\ncanary\nsandbox\n/tools yes 1 /home/sandbox\nproject\n"'
    assert_json ".image == \"$IMAGE\" and [.changes[].path] == [\"made\"]"
    assert_json '.stderr | contains("/usr: No such file") and (split("touch: /") | length) == 3'
    run -127 bx run --image "$IMAGE" python3
    assert_has "the image $IMAGE does not have it"
}

@test "an image's links and libraries act only inside it" {
    layer "rm -r etc; ln -s '$OUTSIDE' etc; ln -s /data var; mkdir lib64; echo broken >lib64/ld-linux-x86-64.so.2"
    bx image import "$LAYOUT" "$IMAGE"
    run -0 bx run --image "$IMAGE" -c 'id -un; touch /var/tmp/new'
    assert_output sandbox
    assert_equal "$(ls "$OUTSIDE")" canary
}

@test "a root file system from debootstrap" {
    [ -e "$BUILD/samples/debian.tar" ] || lacking "debootstrap's sample"
    bx image import "$BUILD/samples/debian.tar" "$IMAGE"
    run -0 bx run --image "$IMAGE" bash -c 'ls -l /usr/bin/dpkg >/dev/null && perl -e "print 6 * 7" && ! type python3 2>/dev/null'
    assert_output 42
}
