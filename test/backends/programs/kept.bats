#!/usr/bin/env bats
# A package manager's work goes through kept steps to the host.
load ../../support/helpers

@test "npm ci is kept, used by the next step, done again and applied" {
    needs npm
    use_real_home
    mkdir -p "$OUTSIDE/package"
    echo '{"name": "greet", "version": "1.0.0", "bin": "cli.js"}' >"$OUTSIDE/package/package.json"
    printf '#!/usr/bin/env node\nconsole.log("hello")\n' >"$OUTSIDE/package/cli.js"
    tar -C "$OUTSIDE" -czf greet.tgz package
    echo '{"dependencies": {"greet": "file:greet.tgz"}}' >package.json
    echo '{"lockfileVersion": 3, "packages": {"": {"dependencies": {"greet": "file:greet.tgz"}}, "node_modules/greet": {"version": "1.0.0", "resolved": "file:greet.tgz", "bin": {"greet": "cli.js"}}}}' >package-lock.json
    install='npm ci --offline --no-audit --no-fund'
    bx run --keep -c "$install"
    bx run --from latest -c "node_modules/.bin/greet >said && touch node_modules/stray && $install"
    [ ! -e node_modules ]
    assert_has "node_modules/greet/cli.js" "$(bx diff --stat)"
    bx apply
    assert_equal "$(<said) $(node_modules/.bin/greet) $(ls node_modules)" "hello hello greet"
}
