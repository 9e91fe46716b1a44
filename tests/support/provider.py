"""A model provider on loopback that sends exactly the bytes a test gives it, and fails as it is told to."""

import contextlib
import json
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

STALL, DROP = "stall", "drop"


class Seen(NamedTuple):
    path: str
    headers: dict
    body: bytes


@dataclass
class Reply:
    """`parts` are bytes, STALL (until the other side hangs up), DROP, or a function to call at that point."""

    parts: list
    status: int = 200
    headers: dict = field(default_factory=dict)


def whole(body, status=200, headers=None):
    return Reply([json.dumps(body).encode()], status, {"content-type": "application/json", **(headers or {})})


def event(data):
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def stream(*parts):
    """Dicts and "[DONE]" become events."""
    parts = [event(part) if isinstance(part, dict) or part == "[DONE]" else part for part in parts]
    return Reply(parts, 200, {"content-type": "text/event-stream; charset=utf-8"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server.provider
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        provider.seen.append(seen)
        provider.busy.add(self)
        try:
            with contextlib.suppress(ConnectionError):
                self._play(provider.reply(seen) if callable(provider.reply) else provider.reply)
        finally:
            provider.busy.discard(self)

    do_GET = do_POST

    def _play(self, reply):
        started = False
        for part in reply.parts:
            if callable(part):
                part()
            elif isinstance(part, str):
                if part == STALL:
                    select.select([self.connection], [], [], 120)
                self.close_connection = True
                return
            else:
                if not started:
                    started = True
                    self.send_response(reply.status)
                    for name, value in {"transfer-encoding": "chunked", **reply.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class Provider:
    """Set `reply` to a Reply, or to a function from Seen to one. `busy` holds the requests under way."""

    def __enter__(self):
        self.reply, self.seen, self.busy = None, [], set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
