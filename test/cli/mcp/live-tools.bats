#!/usr/bin/env bats
# bx mcp serve --live: the tools for files and for Python.
load ../../support/helpers
load serve

@test "write_file stores any text under any name, and makes its directories" {
    talk <<'END'
server = LiveServer()
text = "\ufeffcafé\r\n\0$(touch ran) 'no newline"
for path in "plain", "-", "--help", "a b/'c'/$(touch ran)\n*", "/tmp/new/file":
    assert server.good("write_file", path=path, content=text)["bytes"] == len(text.encode())
    assert server.good("read_file", path=path) == {"content": text, "truncated": False}
server.good("write_file", path="plain", content="")
assert server.run("wc -c <plain; test ! -e ran") == "0\n"
assert len(text_of(server.call("write_file", path="large", content="x" * (3 << 20)))) < 1000
assert server.run("wc -c <large") == f"{3 << 20}\n"
for path, cause in ("/usr/file", "tee: /usr/file"), ("a b", "directory"), ("plain/file", "plain"), ("", "empty"):
    assert cause in server.bad("write_file", path=path, content="x")
assert server.peak_mebibytes() < 64 or "sanitize" in os.environ["BX_TEST_BUILD"]
server.close()
assert os.listdir() == []
END
}

@test "a path that starts with ~/ is in the sandbox's home directory" {
    echo host >~/note
    talk <<'END'
server = LiveServer()
assert "No such file" in server.bad("read_file", path="~/note")
for path in "~/note", "~/-", "~//new/deep/file":
    server.good("write_file", path=path, content=path)
    assert server.run(f"cat {path}") == server.good("read_file", path=path)["content"] == path
assert server.good("run", command="cat file", cwd="~/new/deep", persist=False)["stdout"] == "~//new/deep/file"
assert "directory" in server.bad("write_file", path="~", content="x") and "directory" in server.bad("read_file", path="~")
assert server.run("ls -A") == ""
for path in "./~/note", "~note":
    server.good("write_file", path=path, content="project ")
assert server.run("cat ./~/note ./~note") == "project project "
server.close()
END
    assert_equal "$(<~/note)" host
}

@test "read_file returns a long file in parts, an image as one, and nothing that is hidden" {
    seq 1000 >lines
    echo hunter2 >secret
    printf 'caf\351\n' >latin1
    { printf '\211PNG\r\n\032\n' && head -c 100000 /dev/urandom; } >small.png
    { cat small.png && head -c 3000000 /dev/zero; } >large.png
    talk <<'END'
server = LiveServer("--max-output", "1Ki", "--hide", "secret")
parts = [server.good("read_file", path="lines")]
while parts[-1]["truncated"]:
    parts.append(server.good("read_file", path="lines", line=parts[-1]["next_line"]))
assert len(parts) == 4 and "".join(part["content"] for part in parts) == open("lines").read()
assert server.good("read_file", path="lines", line=999, lines=1) == {"content": "999\n", "truncated": True, "next_line": 1000}
assert server.good("read_file", path="lines", line=2000) == {"content": "", "truncated": False}
server.good("write_file", path="wide", content="€" * 1000 + "\nnext\n")
assert server.good("read_file", path="wide") == {"content": "€" * 341, "truncated": True, "next_line": 2}
assert base64.b64decode(server.good("read_file", path="latin1")["content_base64"]) == b"caf\xe9\n"
assert server.good("read_file", path="/dev/zero")["truncated"]
assert images_of(server.call("read_file", path="small.png")) == [open("small.png", "rb").read()]
assert "larger than 2Mi" in server.bad("read_file", path="large.png")
assert "hunter2" not in str(server.call("read_file", path="secret"))
assert "No such file" in server.bad("read_file", path="absent") and "directory" in server.bad("read_file", path=".")
assert "whole numbers" in server.bad("read_file", path="lines", line=0)
server.close()
END
}

@test "Python's variables last, and a traceback is a result" {
    echo 'raise SystemExit("this is not the standard module")' >socket.py
    talk <<'END'
server = LiveServer()
assert server.python("def half(n):\n    return 1 / n\nword = 'café'\nprint(word)\nhalf(2)") == "café\n0.5\n"
failed = server.call("python", code="count = 1\nhalf(0)")["structuredContent"]
assert failed["exit_code"] == 1 and failed["stderr"].startswith("Traceback")
assert "return 1 / n" in failed["stderr"] and "ZeroDivisionError" in failed["stderr"] and "<string>" not in failed["stderr"]
assert "SyntaxError" in server.bad("python", code="def") and "EOFError" in server.bad("python", code="input()")
assert server.call("python", code="raise SystemExit(3)")["structuredContent"]["exit_code"] == 3
server.good("write_file", path="mine.py", content="NUMBER = 5\n")
assert server.python("import mine, os; os.system('echo child'); word, count, mine.NUMBER") == "child\n('café', 1, 5)\n"
server.run("cd /tmp && python3 -m venv --without-pip environment")
assert server.python("'word' in dir()", interpreter="/tmp/environment/bin/python") == "False\n"
assert server.call("python", code="1", interpreter="absent")["structuredContent"]["status"] == "not_found"
server.close()
END
}

@test "after a timeout or a crash, the next call gets a new interpreter, and is told" {
    talk <<'END'
server = LiveServer()
for code, options, status in [("while True: pass", {"timeout": 10}, "timeout"), ("import os; os.abort()", {}, "exited"), ("import os; os._exit(0)", {}, "exited")]:
    server.python("word = 1")
    ended = server.call("python", code="print('before')\n" + code, **options)
    assert ended["isError"] and ended["structuredContent"]["status"] == status and ended["structuredContent"]["stdout"] == "before\n"
    result = server.good("python", code="'word' in dir()")
    assert result["stdout"] == "False\n" and "new interpreter" in result["stderr"]
# A command that fails in the shell leaves the interpreter alone.
server.python("word = 1")
server.bad("run", command="sleep 40", timeout=0.3)
assert server.python("word") == "1\n"
server.close()
END
}

@test "a plot comes back as an image, once" {
    needs_sample mcp-python
    talk "$(realpath "$BUILD/samples/mcp-python")" <<'END'
server = LiveServer("--ro", sys.argv[1] + ":/opt/packages", "-e", "PYTHONPATH=/opt/packages", "-t", "4m")
def images(code):
    result = server.call("python", code=code, interpreter="/usr/bin/python3")
    assert not result["isError"]
    return images_of(result)
first, second = images("import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); plt.bar([1], [2]); None")
assert first != second and first[1:4] == second[1:4] == b"PNG"
assert images("1") == []
assert len(images("from PIL import Image; Image.new('RGB', (9, 9))")) == 1
assert len(images("for n in range(9): plt.figure(figsize=(1, 1))")) == 8
assert images("class Fake:\n    def _repr_png_(self): return b'not an image'\nFake()") == []
server.close()
END
}
