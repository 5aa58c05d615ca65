#!/usr/bin/env bats
# bx mcp serve: the revisions of the protocol, and the bounds on what it reads and returns.
load ../../support/helpers
load serve

@test "the stateless revision needs no handshake, and checks each request by itself" {
    talk <<'END'
server = Server("--trusted")
meta = stateless()
found = server.ask("server/discover", _meta=meta)["result"]
assert found["supportedVersions"] == ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
assert found["capabilities"] == {"tools": {}}
listed = server.ask("tools/list", _meta=meta)["result"]
ran = server.ask("tools/call", _meta=meta, name="run", arguments={"command": "echo hi"})["result"]
assert ran["structuredContent"]["stdout"] == "hi\n"
for result in found, listed, ran:
    assert result["resultType"] == "complete" and result["_meta"][PREFIX + "serverInfo"]["name"] == "bx"
for result in found, listed:
    assert result["ttlMs"] >= 0 and result["cacheScope"] == "private"

error = server.ask("tools/list", _meta=stateless("2099-01-01"))["error"]
assert (error["code"], error["data"]) == (-32022, {"supported": found["supportedVersions"], "requested": "2099-01-01"})
for lacking in [{}, *({key: value} for key, value in meta.items())]:
    assert server.ask("tools/list", _meta=lacking)["error"]["code"] == -32602
assert server.ask("tools/list", _meta=meta, cursor="x")["error"]["code"] == -32602
assert server.ask("tools/call", _meta=meta, name="apply")["error"]["code"] == -32602
for removed in "ping", "initialize", "logging/setLevel":
    assert server.ask(removed, _meta=meta)["error"]["code"] == -32601
server.write("nonsense")
assert set(server.read()) == {"jsonrpc", "error"}

# A client may fall back to the handshake, and then gets none of the new fields.
for revision in found["supportedVersions"][1:]:
    assert server.ask("initialize", protocolVersion=revision, capabilities={})["result"]["protocolVersion"] == revision
assert server.ask("ping")["result"] == {} and set(server.ask("tools/list")["result"]) == {"tools"}
server.close()
END
}

@test "a subscription is acknowledged, and ends by a cancellation or with the server" {
    talk <<'END'
server = Server("--trusted")
opened = [server.send("subscriptions/listen", _meta=stateless(), notifications={"toolsListChanged": True}) for _ in range(65)]
assert "64 subscriptions" in server.wait(opened.pop())["error"]["message"]
assert [message["params"] for message in server.heard if "method" in message] == [
    {"_meta": {PREFIX + "subscriptionId": number}, "notifications": {}} for number in opened]
server.notify("notifications/cancelled", requestId=opened[0])
server.write(json.dumps({"jsonrpc": "2.0", "id": "x" * 5000, "method": "subscriptions/listen", "params": {"_meta": stateless(), "notifications": {}}}))
assert "longer than 4Ki" in server.wait("x" * 5000)["error"]["message"]
server.close()
assert not server.answered(opened[0])
assert server.answered(opened[1])["result"]["_meta"][PREFIX + "subscriptionId"] == opened[1]
END
}

@test "a stateless call runs nothing until it brings the client's roots" {
    mkdir inside && echo inside >inside/file && echo beside >beside
    talk <<'END'
server = Server("--trusted")
def call(capabilities, **params):
    return server.ask("tools/call", _meta=stateless(**capabilities), name="run", arguments={"command": "cat inside/file beside"}, **params)
for responses in {}, {"inputResponses": {"other": {}}}:
    asked = call({"roots": {}}, **responses)["result"]
    assert (asked["resultType"], asked["inputRequests"]) == ("input_required", {"roots": {"method": "roots/list"}})
for wrong in {}, {"roots": [{"uri": "file:///"}] * 257}:
    assert call({"roots": {}}, inputResponses={"roots": wrong})["error"]["code"] == -32602
assert not os.path.exists(os.path.expanduser("~/.local/state/bx/audit.jsonl"))
roots = {"roots": {"roots": [{"uri": f"file://{os.getcwd()}/inside"}]}}
assert call({"roots": {}}, inputResponses=roots)["result"]["structuredContent"]["stdout"] == "inside\n"
assert call({})["result"]["structuredContent"]["stdout"] == "inside\nbeside\n"
server.close()
END
}

@test "a long call reports progress if asked, until it is cancelled, and its trace reaches the log" {
    talk "$(marker)" <<'END'
server = Server("--trusted")
trace = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"
slow = server.send("tools/call", _meta={"progressToken": "slow", "traceparent": trace}, name="run", arguments={"argv": ["sleep", sys.argv[1]]})
queued = server.begin("run", command="sleep 1.2")
assert [server.read()["params"] for _ in range(2)] == [{"progressToken": "slow", "progress": n, "message": "running"} for n in (1, 2)]
eventually(lambda: sleeping(sys.argv[1]))
server.notify("notifications/cancelled", requestId=slow)
server.ask("ping")
server.heard.clear()
server.close()
assert [message["id"] for message in server.heard] == [queued]
assert trace in shell("bx log --json")
END
}

@test "a result has counts, and only the first few changes" {
    echo old >edited && echo old >removed
    talk <<'END'
server = Server("--trusted")
first = server.good("run", command="mkdir many; (cd many; seq 500 | xargs touch); echo new >edited; rm removed; touch .mcp.json")
counts = {"added": 502, "modified": 1, "deleted": 1, "guarded": 1}
assert first["step_change_counts"] == first["change_counts"] == counts
assert len(first["step_changes"]) == len(first["changes"]) == 10 and first["omitted"] == {"changes": 494, "step_changes": 494}
second = server.call("run", command="""echo '["a",{]\\' | tee '],"{[\\'""")
assert len(text_of(second)) < 4000
second = second["structuredContent"]
assert second["stdout"] == '["a",{]\\\n' and [change["path"] for change in second["step_changes"]] == ['],"{[\\']
assert second["change_counts"] == {**counts, "added": 503} and second["omitted"] == {"changes": 495}
# Ten paths could still be long.
long = server.call("run", command="d=$(printf '\\1%.0s' $(seq 250)); mkdir -p $d/$d/$d/$d/$d/$d/$d/$d/$d/$d")
assert len(text_of(long)) < 20000 and long["structuredContent"]["step_change_counts"]["added"] == 10
server.close()
END
    assert_equal "$(bx diff --json | jq '.changes | length')" 515
}

@test "a message that would take too much memory is refused, by its ID, before it is parsed" {
    talk <<'END'
server = Server("--trusted")
def ping(values, number):
    server.write('{"jsonrpc":"2.0","method":"ping","params":{"id":0,"list":[' + ",".join(["{}"] * values) + f']}}, "id" : {number}}}')
    return server.wait(number)
assert "more than 100000 values" in ping(1000000, 101)["error"]["message"]
assert ping(49000, 102)["result"] == {}
assert "larger than 16Mi" in server.ask("ping", text="x" * (16 << 20))["error"]["message"]
# The sanitizers keep freed memory, and add their own.
assert server.peak_mebibytes() < 64 or "sanitize" in os.environ["BX_TEST_BUILD"]
assert server.run("wc -c", stdin='{[,"' * (1 << 20)) == f"{4 << 20}\n"

# The calls that wait are bounded together.
slow = server.begin("run", argv=["sleep", "40"])
calls = [server.begin("run", argv=["true"] + [""] * 90000) for _ in range(3)]
assert "64Mi" in server.wait(calls.pop())["error"]["message"]
for number in *calls, slow:
    server.notify("notifications/cancelled", requestId=number)
server.close()
END
}

@test "the official Python client works in both kinds of revision, with its roots" {
    needs_sample mcp-python
    mkdir inside && echo inside >inside/file && echo beside >beside
    for mode in auto legacy; do
        python_client $mode "$PROJECT/inside" --trusted <<'END'
assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
assert [tool.name for tool in (await client.list_tools()).tools] == ["run"]
result = await client.call_tool("run", {"command": "cat inside/file beside"})
assert not result.is_error and result.structured_content["stdout"] == "inside\n"
if mode == "auto":
    async with client.listen(tools_list_changed=True) as subscription:
        assert not subscription.honored.tools_list_changed
END
    done
}

@test "the official TypeScript client finds the stateless revision, and its roots apply to each call" {
    needs_sample mcp-client
    mkdir inside && echo inside >inside/file && echo beside >beside
    run -0 typescript_client auto "$PROJECT/inside" "
        const seen = async () => (await run({command: 'cat inside/file beside'})).structuredContent.stdout;
        return [client.getNegotiatedProtocolVersion(), await seen(), (setRoots('/'), await seen())]" --trusted
    assert_json '. == ["2026-07-28", "inside\n", "inside\nbeside\n"]'
}
