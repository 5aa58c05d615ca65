#!/usr/bin/env bats
# bx image.
load ../../support/helpers
load ../../support/images

setup() {
    common_setup
    needs skopeo
    small_image
    STORE=$HOME/.local/share/bx/images/v1
}

convert() { skopeo copy -q --insecure-policy "${@:2}" "oci:$LAYOUT:latest" "$1"; }
listing() { bx run --image "$1" find /data | sort | xargs; }
kibibytes() { du -sk "$STORE" | cut -f1; }
largest_in() { find "$1" -type f -printf '%s %p\n' | sort -n | tail -1 | cut -d' ' -f2-; }

@test "layouts, OCI archives and docker archives, however compressed, with their whiteouts" {
    layer 'rm -r data/gone data/old; mkdir data/old; touch data/old/new; ln data/private data/hard'
    convert "oci:$HOME/zstd:latest" --dest-compress --dest-compress-format zstd
    convert "oci-archive:$HOME/oci.tar:latest"
    convert "docker-archive:$HOME/docker.tar:small:latest"
    xz -0k "$HOME/docker.tar" && gzip -1k "$HOME/docker.tar" && zstd -q "$HOME/oci.tar"
    for source in "$LAYOUT" "$HOME"/{zstd,oci.tar*,docker.tar*} -; do
        run -0 bx image import "$source" team/small:1 <"$HOME/docker.tar.gz"
        assert_has "layer 2 of 2"
        assert_equal "$(listing team/small:1)" "/data /data/hard /data/old /data/old/new /data/private"
        run -0 bx image list --json
        assert_json "[.images[] | .name, .digest, .layers] == [\"team/small:1\", $(skopeo inspect --raw "oci:$LAYOUT:latest" | jq .config.digest), 2]"
    done
}

@test "an opaque directory loses what earlier layers put there, and keeps its own" {
    mkdir -p layer/data
    touch layer/data/{+before,.wh..wh..opq,after}
    tar -C layer -cf layer.tar data/+before data/.wh..wh..opq data/after
    umoci raw add-layer --image "$LAYOUT:latest" layer.tar
    bx image import "$LAYOUT" small
    assert_equal "$(listing small)" "/data /data/+before /data/after"
}

@test "an altered layer or configuration is refused, and the old image stays" {
    bx image import "$LAYOUT" small
    before=$(kibibytes)
    convert "docker-archive:$HOME/docker.tar:small:latest"
    mkdir docker && tar -C docker -xf "$HOME/docker.tar" && chmod -R u+w docker
    cp -r docker config
    cp -r "$LAYOUT" oci
    for layout in oci docker; do printf X | dd of="$(largest_in $layout)" bs=1 seek=300000 conv=notrunc status=none; done
    sed -i s/FROM_IMAGE/LD_PRELOAD/ config/[0-9a-f]??????????*.json
    for layout in oci docker config; do
        run -125 bx image import $layout small
        assert_has "does not match its digest"
    done
    assert_equal "$(bx run --image small cat /etc/os-release) $(kibibytes)" "small $before"
}

@test "no entry of a layer reaches the host" {
    mkdir -p "links$OUTSIDE" through/{out,in}
    ln -s "$OUTSIDE" links/out
    ln -s /data links/in
    touch through/{out,in}/{new,.wh.canary,.wh.gone} through/new
    tar -C links -cf layer.tar .
    (cd through && find out in -type f | tar -rf ../layer.tar -T -)
    umoci raw add-layer --image "$LAYOUT:latest" layer.tar
    bx image import "$LAYOUT" small
    assert_equal "$(bx run --image small ls /data | xargs) / $(ls "$OUTSIDE")" "new old private / canary"
    tar -cPf up.tar --transform 's|^through|../../up|' through/new
    run -125 bx image import up.tar up
    assert_has "../../up/new points outside"
}

@test "images share what they have in common, and remove gives the room back" {
    bx image import "$LAYOUT" one
    alone=$(kibibytes)
    layer 'echo two >etc/os-release'
    bx image import "$LAYOUT" two
    (($(kibibytes) < alone + 200 && alone > 1000))
    bx image remove one
    assert_equal "$(bx run --image two cat /etc/os-release) $(bx image list | cut -d' ' -f1)" "two two"
    bx image remove two
    assert_equal "$(find "$STORE" -mindepth 2)" ""
    refused "there is no image 'two'" --image two
}

@test "an image that is removed stays whole for a run that has it" {
    bx image import "$LAYOUT" small
    start bx run --image small --rw "$OUTSIDE:/o" -c 'touch /o/ready; until [ -e /o/go ]; do :; done; cat /data/private' >"$HOME/out"
    eventually test -e "$OUTSIDE/ready"
    bx image remove small
    touch "$OUTSIDE/go"
    finish
    assert_equal "$(<"$HOME/out")" private
}

@test "an import that is killed leaves no image, and the next one sweeps up" {
    convert "oci-archive:$HOME/oci.tar:latest"
    mkfifo slow
    exec 8<>slow
    start bx image import slow small
    head -c 500k "$HOME/oci.tar" >&8
    kill -KILL "$PID"
    finish
    assert_equal "$(bx image list) $(find "$STORE/roots" -mindepth 1 -maxdepth 1 | wc -l)" " 1"
    bx image import "$HOME/oci.tar" small
    assert_equal "$(find "$STORE/roots" -mindepth 1 -maxdepth 1 | wc -l) $(find "$STORE/objects" -type f -links 1)" "1 "
}

@test "of several images one is chosen by name, and other mistakes are named" {
    umoci config --image "$LAYOUT:latest" --tag arm --architecture arm64
    says() { run -125 bx image import "${@:2}" && assert_has "$1"; }
    says "it holds 2 images" "$LAYOUT" small
    says "an image for linux/arm64" "$LAYOUT" small:arm
    says "past the limit on size" --max-size 1Mi "$LAYOUT" small:latest
    says "cannot name an image" "$LAYOUT" ../up
    says "no OCI layout" "$OUTSIDE" small
    says "no tar or zip archive" "$OUTSIDE/canary" small
    says "an argument is missing" "$LAYOUT"
    bx image import "$LAYOUT" small:latest
    refused "did you mean 'small:latest'" --image small:lates
    run -125 bx run --image small:latest "$BUILD/portable.wasm"
    assert_has "cannot use an image"
}
