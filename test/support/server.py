"""usage: server.py DIRECTORY [ADDRESS]

Serves on loopback until it is killed or ten minutes are up, and writes its ports to DIRECTORY/ports:
HTTP, TLS (with DIRECTORY/server.pem, if that is there), a protocol in which the server speaks first, and a
CONNECT proxy to loopback. Every request is logged to DIRECTORY/log.
"""
import http.server
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
import time

os.chdir(sys.argv[1])
ADDRESS = sys.argv[2] if len(sys.argv) > 2 else "127.0.0.1"
LOG = open("log", "a", buffering=1)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        data = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def reply(self, data, length=None):
        self.send_response(200)
        self.send_header("Content-Length", len(data) if length is None else length)
        self.end_headers()
        self.wfile.write(data)

    def git(self, body):
        path, _, query = self.path[4:].partition("?")
        environment = {"GIT_PROJECT_ROOT": ".", "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path, "QUERY_STRING": query,
                       "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers["Content-Type"] or "", "PATH": os.environ["PATH"]}
        head, _, data = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True).stdout.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(data), data))

    def do_GET(self):
        body = self.body()
        keys = " ".join(self.headers.get_all("Authorization", []) + self.headers.get_all("X-Key", []))
        LOG.write(f"{self.client_address[1]} {self.headers['Host']} {self.path} [{keys}] {len(body)}\n")
        if self.path.startswith("/git/private") and not keys:
            self.wfile.write(b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
        elif self.path.startswith("/git/"):
            self.git(body)
        elif self.path.startswith("/zeros/"):
            self.reply(b"", int(self.path[7:]) << 20)
            for _ in range(int(self.path[7:])):
                self.wfile.write(ZEROS)
        elif self.path == "/hang":
            time.sleep(60)
        elif self.path == "/reset":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npart")
            time.sleep(0.2)
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.request.detach())
        elif self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            while not os.path.exists("shared/go"):
                time.sleep(0.02)
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        elif self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
            self.wfile.write(self.rfile.read(4)[::-1])
        elif self.path == "/" or body:
            self.reply(b"hello\n" + body)
        else:
            super().do_GET()

    do_POST = do_PUT = do_GET


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"SSH-2.0-greeter\r\n")
        heard = self.request.recv(99)
        LOG.write(f"heard {heard}\n")
        self.wfile.write(heard.upper())


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        LOG.write(f"CONNECT {self.path} {self.headers['Proxy-Authorization']}\n")
        far = socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2])))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=carry, args=(self.request, far), daemon=True).start()
        carry(far, self.request)


def carry(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 2048

    def handle_error(self, *_):
        pass


ZEROS = bytes(1 << 20)
servers = [Server((ADDRESS, 0), handler) for handler in (Web, Web, Greeter, Proxy)]
if os.path.exists("server.pem"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    servers[1].socket = context.wrap_socket(servers[1].socket, server_side=True, do_handshake_on_connect=False)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
with open("ports", "w") as ports:
    print(*(server.server_address[1] for server in servers), file=ports)
time.sleep(600)
