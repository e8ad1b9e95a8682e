"""Stands in for Pyroscope's /ingest on loopback, in the working directory.

Usage: mock_pyroscope.py [CERTIFICATE KEY]. It listens at the port in the file `port`, or else picks one and
writes that file. While the file `answer` holds a status or `hang`, that is its answer. It saves what it
accepts in `received/`, with a line of JSON in `requests`. It has Pyroscope's limit on the size of a request,
and its answer during an `outage`.
"""

import gzip
import json
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit


class Ingest(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = Path("answer").read_text() if Path("answer").exists() else "200"
        Path(f"answered-{answer}").touch()
        if answer == "hang":
            while Path("answer").exists():
                time.sleep(0.05)
            return
        if answer == "outage":
            self.send_response(422)
            self.end_headers()
            self.wfile.write(b'{"code":"unavailable","message":"no ingester is ready"}')
            return
        if len(gzip.decompress(body)) > 2_000_000:
            answer = "429"
        if answer == "200":
            Path(f"received/{time.time_ns()}.pb.gz").write_bytes(body)
            url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
            with open("requests", "a") as log:
                print(json.dumps({"path": url.path, **dict(parse_qsl(url.query)), **headers}), file=log)
        # A careless server repeats what it was sent.
        self.send_response(int(answer), self.headers["Authorization"])
        self.end_headers()
        self.wfile.write(str(self.headers).encode())

    def log_message(self, *_):
        pass


Path("received").mkdir(exist_ok=True)
port = int(Path("port").read_text()) if Path("port").exists() else 0
server = ThreadingHTTPServer(("127.0.0.1", port), Ingest)
if len(sys.argv) > 1:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
Path("port").write_text(str(server.server_port))
server.serve_forever()
