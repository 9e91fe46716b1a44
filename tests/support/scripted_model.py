"""A model on loopback that plays a script, for real coding agents.

    def script(turn):
        return Call("loop_status") if not turn.results else "Done."

    with ScriptedModel(script) as model:
        ...  # point an agent at model.url, then look at model.turns and model.requests

A script returns text, `Call`, `Shell`, `Write` or `Fail`. `steps(a, b, c)` makes one from a fixed list.
Requests that offer no tools (an agent naming its session) are answered without asking the script.
"""

import json
import re
import shlex
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from support.model_formats import INPUT_TOKENS, ToolUse, format_of


@dataclass
class Call:
    """Call an MCP tool by its bare name, whatever prefix the agent gave it."""

    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Shell:
    command: str


@dataclass
class Write:
    """Write a file. Give an absolute path. Claude Code and Copilot refuse to replace a file this way."""

    path: object
    text: str


@dataclass
class Fail:
    """Answer with an HTTP error."""

    status: int = 400
    message: str = "scripted failure"


class Request(NamedTuple):
    path: str
    headers: dict  # Lower-case names.
    body: dict


def steps(*replies):
    """A script that gives one reply for each tool result so far, then says that it is done."""
    return lambda turn: (*replies[len(turn.results) :], "Done.")[0]


def _tool_use(reply, tools):
    """The reply in terms of the tools that this agent offers."""
    if isinstance(reply, Call):
        names = [name for name in tools if re.search(rf"(^|[-_.]){re.escape(reply.tool)}$", name)]
        assert names, f"No tool {reply.tool} among {tools}"
        return ToolUse(names[0], reply.arguments)
    if isinstance(reply, Shell):
        described = {"command": reply.command, "description": "Run a command"}
        choices = dict.fromkeys(("Bash", "bash", "run_shell_command"), described)
        choices["exec_command"] = {"cmd": reply.command, "login": False, "yield_time_ms": 30_000}
    else:
        path = str(reply.path)
        added = "".join(f"+{line}\n" for line in reply.text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
        choices = {name: {"file_path": path, "content": reply.text} for name in ("Write", "write_file")}
        choices["create"] = {"path": path, "file_text": reply.text}
        choices["apply_patch"] = patch
        choices["exec_command"] = {"cmd": f"apply_patch {shlex.quote(patch)}", "login": False}
    names = [name for name in choices if name in tools]
    assert names, f"No tool for {reply} among {tools}"
    return ToolUse(names[0], choices[names[0]])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._error(Fail(404, "no such route"))

    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if re.search("count_?tokens", self.path, re.I):
            return self._send(200, json.dumps({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS}))
        if not (wire := format_of(self.path)):
            return self._error(Fail(404, "no such route"))
        try:
            reply = model.reply_to(wire.read(body))
        except Exception as error:  # Raised again in the test's own thread, on leaving the block.
            model.errors.append(error)
            reply = Fail(400, repr(error))
        if isinstance(reply, Fail):
            return self._error(reply)
        whole, events = wire.answer(reply, body.get("model", "scripted"))
        if not (body.get("stream") or ":stream" in self.path):
            return self._send(200, json.dumps(whole))
        self._send(200, "".join(map(_event, events)), "text/event-stream")

    def _error(self, fail):
        error = {"type": "invalid_request_error", "code": fail.status, "message": fail.message}
        self._send(fail.status, json.dumps({"type": "error", "error": error}))

    def _send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class ScriptedModel:
    """`url` has no `/v1`. `turns` is what the script saw; `requests` is every POST, as sent."""

    def __init__(self, script):
        self.script = script
        self.requests, self.turns, self.errors = [], [], []

    def reply_to(self, turn):
        if not turn.tools:
            return "Scripted"
        self.turns.append(turn)
        reply = self.script(turn)
        return reply if isinstance(reply, str | Fail) else _tool_use(reply, turn.tools)

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        if self.errors:
            raise self.errors[0]
