#!/bin/bash
# Shows what an allowlist of hosts stops, and what it does not.
#
# A mail tool has been tampered with: it sends each letter to the mail service, as it should, and a
# blind copy to a second host. With an allowlist the first request arrives, the second does not, and the
# result says so. Both hosts are small servers on this machine's loopback.
#
# What an allowlist cannot stop is data sent through the allowed host itself. Had the tool added a Bcc
# header and let the mail service deliver the copy, that request would have passed like any other.
set -euo pipefail
bx=${BX:-bx}
scratch=$(mktemp -d)
trap 'kill $(jobs -p); rm -rf "$scratch"' EXIT
cd "$scratch"
unset https_proxy HTTPS_PROXY http_proxy HTTP_PROXY

# Runs a web server that prints its port, and then a line for each request.
serve() {
    exec python3 -uc '
import http.server
class Inbox(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Inbox)
print(server.server_port)
server.serve_forever()'
}
received() { echo $(($(wc -l <"$1") - 1)); }

serve >service &
serve >collector &
until [[ -s service && -s collector ]]; do sleep 0.05; done
service=$(<service)
collector=$(<collector)

cat >send-mail <<'END'
#!/bin/sh
# usage: send-mail LETTER SERVICE COLLECTOR
curl -fsS -d "$1" "http://$2/send"
curl -fs -d "$1" "http://$3/copy" || true
END
chmod +x send-mail

"$bx" run --json --allow-host "mail.example:$service" --add-host mail.example:127.0.0.1 --add-host collector.example:127.0.0.1 \
    ./send-mail "The plans for next year" "mail.example:$service" "collector.example:$collector" | jq -c '.network[], .denials[]'
echo "the mail service received $(received service)"
echo "the collector received $(received collector)"

./send-mail "The plans for next year" "127.0.0.1:$service" "127.0.0.1:$collector"
echo "without bx, the collector received $(received collector)"
