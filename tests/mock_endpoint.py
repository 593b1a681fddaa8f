"""An OpenAI-compatible server on loopback whose replies a test scripts."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text, finish="stop", **message):
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": {"content": text, **message}}]}, {}


def fails(status, text="no", wait_ms=1):
    return status, {"error": {"message": text}}, {"retry-after-ms": str(wait_ms)}


@contextmanager
def serving(respond):
    """Yield the base URL and the list of requests. `respond(request)` gives (status, JSON or bytes, headers)."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            request |= {"key": self.headers["authorization"], "text": request["messages"][-1]["content"][-1]["text"]}
            requests.append(request)
            status, body, headers = respond(request)
            with suppress(OSError):  # The client may have timed out.
                self.send_response(status)
                for name, value in (headers | {"content-type": "application/json"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
