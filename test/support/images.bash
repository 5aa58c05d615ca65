# Small images, made with umoci from a static busybox.
# shellcheck shell=bash

# layer SHELL_TEXT: adds to $LAYOUT:latest what the text does to its root.
layer() {
    local bundle=$BATS_TEST_TMPDIR/bundle
    rm -rf "$bundle"
    umoci unpack --rootless --image "$LAYOUT:latest" "$bundle" 2>/dev/null
    (cd "$bundle/rootfs" && sh -ec "$1")
    umoci repack --image "$LAYOUT:latest" "$bundle"
}

# An OCI layout at $LAYOUT, with one layer.
small_image() {
    needs umoci
    needs busybox
    LAYOUT=$BATS_TEST_TMPDIR/layout
    umoci init --layout "$LAYOUT"
    umoci new --image "$LAYOUT:latest"
    umoci config --image "$LAYOUT:latest" --config.env PATH=/tools --config.env FROM_IMAGE=yes --config.env HOME=/root
    layer "mkdir -p bin etc data/old tools; cp $(command -v busybox) tools; ln -s ../tools/busybox bin/sh
        for tool in cat env find id ls stat touch; do ln -s busybox tools/\$tool; done
        echo small >etc/os-release; touch data/old/file data/gone; echo private >data/private; chmod 600 data/private"
}
