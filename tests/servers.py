"""Small HTTP servers on loopback, in place of a feed, a Schema Registry or a token endpoint."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson


@contextmanager
def serving(answer):
    """Yields its URL. `answer` takes a request, which also has `body`, and gives the status, body and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self)
            body = body if isinstance(body, bytes) else orjson.dumps(body)
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
