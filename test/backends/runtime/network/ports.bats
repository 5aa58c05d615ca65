#!/usr/bin/env bats
# A pattern's port is open on every address inside, so only the rules keep other names from it.
load ../../../support/helpers
load ../../../support/network

@test "a port that is allowed for a pattern is not allowed for another name" {
    serve
    allowed=("${HOSTS[@]}" --allow-host "*.wild.test:$HTTP" --allow-host "api.test:$TLS")
    run ! bx run --json "${allowed[@]}" curl -fsS "http://api.test:$HTTP/"
    assert_denied network "api.test:$HTTP"
    [ ! -s "$SERVER/log" ]
    run -0 bx run "${allowed[@]}" curl -fsS "http://a.wild.test:$HTTP/"
    assert_output hello
}
