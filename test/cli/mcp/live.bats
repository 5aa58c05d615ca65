#!/usr/bin/env bats
# bx mcp serve --live: one sandbox, its shell, and its life cycle.
load ../../support/helpers
load serve

@test "the shell's state, processes and files last, and the changes are kept when the client leaves" {
    echo old >file
    talk "$(marker)" <<'END'
server = LiveServer()
assert list(server.tools) == ["run", "read_file", "write_file", "python", "logs"]
assert [name for name, tool in server.tools.items() if tool["annotations"]["readOnlyHint"]] == ["read_file", "logs"]
server.run(f"echo new >file; mkdir sub; cd sub; export WORD=kept; echo temporary >/tmp/note; sleep {sys.argv[1]} &")
assert server.run(f"basename $PWD; echo $WORD; cat /tmp/note; kill -0 $! && echo alive") == "sub\nkept\ntemporary\nalive\n"
assert server.good("run", argv=["printf", "%s|", "a b", "$WORD", "'"])["stdout"] == "a b|$WORD|'|"
assert server.run("cat", stdin="a\0b") == "a\0b"
assert server.run("echo ${WORD-unset}; ls", persist=False) == "unset\nfile\nsub\n"
assert server.call("run", command="(exit 3)")["structuredContent"]["exit_code"] == 3
assert open("file").read() == "old\n"
server.close()
END
    assert_has "+new" "$(bx diff)"
    talk <<'END'
server = LiveServer()
assert server.run("cat file; echo second >other") == "new\n"
server.close()
END
    bx apply
    assert_equal "$(cat file other)" $'new\nsecond'
}

@test "after a timeout, an exit or a cancellation, the next call gets a working shell and a notice" {
    talk <<'END'
server = LiveServer()
def check_new_shell():
    result = server.good("run", command="echo ${WORD-unset}; cat /tmp/note; WORD=set")
    assert result["stdout"] == "unset\nnote\n" and [notice["kind"] for notice in result["notices"]] == ["new_shell"]
server.run("WORD=set; echo note >/tmp/note")
assert server.call("run", command="sleep 40", timeout=0.5)["structuredContent"]["status"] == "timeout"
check_new_shell()
assert server.call("run", command="exit 4")["structuredContent"]["exit_code"] == 4
check_new_shell()
slow = server.begin("run", command="touch /tmp/began; sleep 40")
eventually(lambda: not server.call("read_file", path="/tmp/began")["isError"])
server.notify("notifications/cancelled", requestId=slow)
check_new_shell()
server.close()
assert not server.answered(slow)
END
}

@test "a timeout's hint says what the model can do, and names no option of bx" {
    talk <<'END'
def hint(server, tool, **arguments):
    result = server.call(tool, **arguments)
    assert "--timeout" not in text_of(result)
    result = result["structuredContent"]
    assert result["status"] == "timeout" and result["hint"] in [denial["hint"] for denial in result["denials"]]
    return result["hint"]
for kind in Server, LiveServer:
    server = kind("--trusted", "-t", "1")
    assert hint(server, "run", command="sleep 40", timeout=0.2).endswith("`timeout`, up to 1")
    assert "only the user" in hint(server, "run", command="sleep 40")
    assert "only the user" in hint(server, "run", command="sleep 40", timeout=5)
    server.close()
server = LiveServer()
assert hint(server, "python", code="import time; time.sleep(40)", timeout=0.2).endswith("`timeout`, up to 300")
server.close()
END
}

@test "a slow call blocks only later calls to the same shell" {
    talk <<'END'
server = LiveServer()
slow = server.begin("run", command="until [ -e /tmp/go ]; do sleep 0.1; done; WORD=first")
queued = server.begin("run", command="echo $WORD")
assert server.python("1 + 1") == "2\n" and server.run("echo beside", persist=False) == "beside\n"
assert not server.answered(slow) and not server.answered(queued)
server.good("write_file", path="/tmp/go", content="")
assert server.wait(queued)["result"]["structuredContent"]["stdout"] == "first\n"
many = [server.begin("run", command=f"echo {n}", persist=False) for n in range(50)]
assert [server.wait(number)["result"]["structuredContent"]["stdout"] for number in many] == [f"{n}\n" for n in range(50)]
server.close()
END
}

@test "a detached server answers later calls, and logs has the end of its output" {
    echo served >page
    talk <<'END'
server = LiveServer("--max-output", "1Ki")
assert server.good("run", command="true", timeout=3600)["limits"]["timeout"]["value"] < 3600
assert server.good("run", command="true", timeout=3600, detach=True, persist=False)["limits"]["timeout"]["value"] == 3600
assert server.good("logs") == {"output": "", "truncated": False}
server.run("seq 1000; exec /usr/bin/python3 -um http.server --bind 127.0.0.1 8000", detach=True)
eventually(lambda: "Serving" in server.good("logs")["output"])
assert server.python("import urllib.request as r; r.urlopen('http://127.0.0.1:8000/page').read()") == "b'served\\n'\n"
logs = server.good("logs")
assert logs["truncated"] and len(logs["output"]) == 1024 and "GET /page" in logs["output"]
server.close()
END
}

@test "a detached command has the shell's state, leaves it as it is, and outlives the shell" {
    talk <<'END'
server = LiveServer()
def logged(line):
    eventually(lambda: line in server.good("logs")["output"].splitlines())
server.run("mkdir -p sub/deep; cd sub; WORD=kept; /usr/bin/python3 -m venv --without-pip /tmp/venv; . /tmp/venv/bin/activate")
server.run('echo "${PWD##*/} $WORD $(command -v python)"', detach=True)
logged("sub kept /tmp/venv/bin/python")
server.good("run", argv=["python", "-c", "import os, sys; print(os.getcwd()[-8:], sys.prefix)"], cwd="deep", detach=True, persist=True)
logged("sub/deep /tmp/venv")
server.run('echo "outside ${WORD-unset}"', detach=True, persist=False)
logged("outside unset")
server.run("WORD=changed; until [ -e /tmp/go ]; do sleep 0.1; done; echo survived", detach=True)
assert server.run('echo "${PWD##*/} $WORD"') == "sub kept\n"
assert "`persist`" in server.bad("run", command="true", detach=True, timeout=5)
server.bad("run", command="sleep 40", timeout=0.3)
server.run("touch /tmp/go")
logged("survived")
server.close()
END
}

@test "a result stays short after an install" {
    talk <<'END'
server = LiveServer()
assert len(text_of(server.call("run", command="mkdir many; (cd many; seq 2000 | xargs touch)"))) < 5000
assert len(text_of(server.call("run", command="echo hi"))) < 3000
assert len(text_of(server.call("run", command="head -c 3000000 /dev/zero | tr '\\0' x"))) < 70000
server.close()
END
}

@test "a sandbox that has ended is replaced on top of its changes, and the model is told" {
    talk <<'END'
def check_replaced(server):
    result = server.call("run", command="cat file; test ! -e /tmp/lost")
    assert result["structuredContent"]["stdout"] == "kept\n" and not result["isError"] and "new sandbox" in text_of(result)
    assert "new_sandbox" in [notice["kind"] for notice in result["structuredContent"]["notices"]]
server = LiveServer("--name", "mine")
assert server.good("run", command="echo kept >file; touch /tmp/lost")["sandbox"] == "mine"
shell("bx stop mine")
check_replaced(server)
assert "new sandbox" not in text_of(server.call("run", command="true"))
server.close()

server = LiveServer("--name", "mine", "--idle", "1s")
server.run("touch /tmp/lost other")
eventually(lambda: "mine" not in shell("bx ls"))
check_replaced(server)
server.close()
END
}

@test "another's sandbox that has taken the name is neither used nor stopped" {
    talk <<'END'
calling, leaving = LiveServer("--name", "first"), LiveServer("--name", "second")
for server, name in (calling, "first"), (leaving, "second"):
    server.run("true")
    shell(f"bx stop {name} && bx start --name {name} --parent {os.getpid()}")
assert "in use" in calling.bad("run", command="true")
calling.close()
leaving.close()
shell("bx exec first true && bx exec second true")
END
}

@test "the changes are kept when the server is killed" {
    talk <<'END'
server = LiveServer()
server.run("echo saved >file")
server.process.kill()
eventually(lambda: not shell("bx ls"))
assert "+saved" in shell("bx diff")
END
}

@test "a sandbox that cannot start fails the call, and the next call tries again" {
    talk <<'END'
first, second = LiveServer("--name", "taken"), LiveServer("--name", "taken")
first.run("true")
assert "could not be started" in (said := second.bad("run", command="true")) and "taken" in said
first.close()
assert second.run("echo mine") == "mine\n"
second.close()
END
    run -125 bx mcp serve --idle 5m </dev/null
    assert_has "needs --live"
    run -125 bx mcp serve --live --ttl soon </dev/null
    assert_has "not a time"
}

@test "new roots end the sandbox at once, and the next one sees only what is inside them" {
    mkdir inside beside && echo inside >inside/file && echo beside >beside/file && echo top >top
    talk <<'END'
server = LiveServer("--name", "mine", roots=["/"])
look = f"cat inside/file beside/file top /work/beside/file {os.getcwd()}/beside/file {os.getcwd()}/top 2>/dev/null | sort -u | xargs"
assert server.run(look + "; echo new >inside/new") == "beside inside top\n"
server.set_roots("inside")
assert server.read()["method"] == "roots/list"
eventually(lambda: "mine" not in shell("bx ls"))
result = server.call("run", command=look + "; cat inside/new")
assert result["structuredContent"]["stdout"] == "inside\nnew\n" and "roots" in text_of(result)
server.bad("read_file", path="beside/file")
server.set_roots("../outside")
assert "outside the client's roots" in text_of(server.call("run", command="true")) and server.run(look) == "\n"
server.close()
END
}

@test "a call with other roots does not use the sandbox of the last one" {
    mkdir inside && echo inside >inside/file && echo beside >beside
    talk <<'END'
server = LiveServer()
def seen(root):
    roots = {"roots": {"roots": [{"uri": f"file://{os.path.abspath(root)}"}]}}
    return server.ask("tools/call", _meta=stateless(roots={}), inputResponses=roots, name="run",
                      arguments={"command": "cat inside/file beside"})["result"]["structuredContent"]["stdout"]
assert [seen("/"), seen("inside"), seen("/")] == ["inside\nbeside\n", "inside\n", "inside\nbeside\n"]
server.close()
END
}

@test "no tool widens the policy, and the log sees every call" {
    talk "$OUTSIDE" <<'END'
server = LiveServer("-t", "1")
assert server.call("run", command="sleep 40", timeout=3600)["structuredContent"]["status"] == "timeout"
server.close()
server = LiveServer()
assert "No such file" in server.bad("read_file", path=sys.argv[1] + "/canary")
for tool, arguments in [("run", {"argv": ["--detach", "true"]}), ("run", {"command": "true", "detach": "yes"}), ("run", {"command": "true", "env": {}}),
                        ("run", {"command": "true", "detach": True, "timeout": 5}), ("python", {"code": "1", "interpreter": "--detach"}),
                        ("python", {}), ("logs", {"follow": True}), ("read_file", {"path": "--help"}), ("write_file", {"path": "a"})]:
    server.bad(tool, **arguments)
server.python("'a logged expression'")
server.close()
assert "a logged expression" in shell("bx log --json")
END
}

@test "the official Python client uses every tool, in both kinds of revision" {
    needs_sample mcp-python
    for mode in auto legacy; do
        python_client $mode "$PROJECT" --live --trusted <<'END'
async def call(tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content
await client.list_tools()
await call("write_file", path="module.py", content=f"WORD = {mode!r}\n")
assert (await call("read_file", path="module.py"))["content"] == f"WORD = {mode!r}\n"
assert (await call("python", code="exec(open('module.py').read()); WORD"))["stdout"] == f"{mode!r}\n"
await call("run", command="true", detach=True)
await call("logs")
reports = []
async def report(progress, total, message):
    reports.append(message)
await client.call_tool("run", {"command": "sleep 2.5"}, progress_callback=report)
assert "running" in reports
END
    done
    assert_has "+WORD = 'legacy'" "$(bx diff)"
}

@test "the official TypeScript client uses every tool" {
    needs_sample mcp-client
    run -0 typescript_client 2026-07-28 "$PROJECT" "
        const call = async (name, given) => (await client.callTool({name, arguments: given})).structuredContent;
        await call('write_file', {path: 'sub/file', content: 'text'});
        await run({command: 'cd sub'});
        let reports = 0;
        return [(await run({command: 'sleep 2.5; cat file'}, {onprogress: () => reports++})).structuredContent.stdout, reports > 0,
            (await call('read_file', {path: 'sub/file'})).content, (await call('python', {code: '6 * 7'})).stdout, (await call('logs', {})).output]" --live --trusted
    assert_json '. == ["text", true, "text", "42\n", ""]'
}

@test "the tool rules judge each tool by its command" {
    talk <<'END'
server = LiveServer("--set", "tools.deny=tee", "--set", "tools.deny=id")
assert server.call("run", argv=["id"])["structuredContent"]["status"] == "denied"
assert "tee" in server.bad("write_file", path="made", content="x")
assert server.run("test ! -e made && echo allowed") == "allowed\n"
server.close()
END
}
