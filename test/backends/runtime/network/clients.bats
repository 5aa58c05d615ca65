#!/usr/bin/env bats
# Real clients, none of which is told of a proxy.
load ../../../support/helpers
load ../../../support/network

setup() {
    common_setup
    serve
    export TOKEN=hunter2
    # Each client runs twice: once with its TLS passed through, and once with the relay terminating it.
    WAYS=("--allow-host=api.test:$TLS" "--secret=TOKEN@api.test:$TLS")
}

net() { bx run "${HOSTS[@]}" "$@"; }

@test "git clone and pip install" {
    serve_repository public
    serve_package
    /usr/bin/python3 -m venv --without-pip venv
    pip=$(echo /usr/share/python-wheels/pip-*.whl /usr/lib*/python3*/ensurepip/_bundled/pip-*.whl | xargs -n1 | grep -v '\*' | head -1)
    for way in "${WAYS[@]}"; do
        run -0 net "$way" -c "git clone -q https://api.test:$TLS/git/public && cat public/file &&
            venv/bin/python $pip/pip -q --disable-pip-version-check install -i https://api.test:$TLS/simple tiny && venv/bin/python -m tiny"
        assert_output $'cloned\ninstalled'
    done
}

@test "Python's urllib, Node's fetch and npm" {
    needs npm
    echo '{"name":"tiny","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"tiny","version":"1.2.3"}}}' >"$SERVER/tiny"
    for way in "${WAYS[@]}"; do
        run -0 --separate-stderr net "$way" -e "URL=https://api.test:$TLS/" -c '
            /usr/bin/python3 -c "import os, urllib.request as u; print(u.urlopen(u.Request(os.environ[\"URL\"], headers={\"X-Key\": os.environ.get(\"TOKEN\", \"\")})).read().decode(), end=\"\")"
            node -e "fetch(process.env.URL, {headers: {\"X-Key\": process.env.TOKEN || \"\"}}).then(r => r.text()).then(t => process.stdout.write(t))"
            npm view --no-update-notifier --registry $URL tiny version'
        assert_output $'hello\nhello\n1.2.3'
    done
    assert_equal "$(logged | grep -c hunter2)" 2
}

@test "Java, ssh and psql" {
    needs javac
    needs ssh
    needs psql
    echo "class Get { public static void main(String[] a) throws Exception { System.out.print(java.net.http.HttpClient.newHttpClient().send(
        java.net.http.HttpRequest.newBuilder(java.net.URI.create(a[0])).build(), java.net.http.HttpResponse.BodyHandlers.ofString()).body()); } }" >Get.java
    run -0 net --allow-host "api.test:$HTTP" java Get.java "http://api.test:$HTTP/"
    assert_output hello
    run net --allow-host "api.test:$GREETER" -c "ssh -v -p $GREETER api.test; psql -h api.test -p $GREETER"
    assert_has "remote software version greeter"
    assert_has "heard b'SSH-2.0-OpenSSH" "$(logged)"
    assert_has "heard b'\\x00\\x00\\x00\\x08" "$(logged)"
}
