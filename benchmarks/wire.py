"""A bare MCP client, so that no client library's time is counted, and the two products to point it at."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import psutil

PEER_VERSION = "0.8.1"
DMX = [str(Path(sys.executable).with_name("dmx"))]


def peer():
    """deepmodel-dmx, installed once in an environment of its own. It is only ever run, never read."""
    home = Path(tempfile.gettempdir(), f"dmx-bench-peer-{PEER_VERSION}")
    if not (home / "bin/dmx").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", f"deepmodel-dmx=={PEER_VERSION}"], check=True)
    return [str(home / "bin/dmx")]


def timed(function, *args, **options):
    """Milliseconds."""
    began = time.perf_counter()
    function(*args, **options)
    return (time.perf_counter() - began) * 1000


def medians(rounds, **functions):
    """Each function's median time, taking turns so that other load falls on all alike."""
    times = [{name: timed(function) for name, function in functions.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in functions}


def run(root, *command):
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def make_repo(root, files):
    write(root, files)
    run(root, "git", "init", "-q", "-b", "main")
    run(root, "git", "init", "-q", "--bare", ".git/origin.git")
    run(root, "git", "remote", "add", "origin", str(root / ".git/origin.git"))
    for key, value in {"user.name": "bench", "user.email": "bench@example.com", "gc.auto": "0"}.items():
        run(root, "git", "config", key, value)
    publish(root)
    return root


def publish(root):
    run(root, "git", "add", "-A")
    run(root, "git", "commit", "-qm", "start")
    run(root, "git", "push", "-qu", "origin", "main")


class Wire:
    """Counts the calls that it makes and the bytes of text that come back."""

    def __init__(self, program, root):
        env = {name: value for name, value in os.environ.items() if not name.startswith("CLAUDE")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*program, "serve"], cwd=root, env=env, **pipes)
        self.sent = self.calls = self.bytes = 0
        self.times = []
        client = {"name": "cursor-vscode", "version": "1"}
        hello = self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send({"method": "notifications/initialized"})
        self.instructions, self.tools = hello.get("instructions", ""), self.ask("tools/list")["tools"]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        self.sent += 1
        self.send({"id": self.sent, "method": method, "params": params})
        while (reply := json.loads(self.process.stdout.readline())).get(
            "id"
        ) != self.sent or "method" in reply:
            if "method" in reply and "id" in reply:
                self.send({"id": reply["id"], "error": {"code": -32601, "message": "Not supported"}})
        return reply["result"]

    def call(self, tool, **arguments):
        began = time.perf_counter()
        result = self.ask("tools/call", name=tool, arguments=arguments)
        self.times.append((tool, (time.perf_counter() - began) * 1000))
        assert not result.get("isError"), f"{tool} failed"
        self.calls += 1
        return self.read(result["content"])

    def prompt(self, name, **arguments):
        messages = self.ask("prompts/get", name=name, arguments=arguments)["messages"]
        return self.read(message["content"] for message in messages)

    def read(self, parts):
        text = "".join(part["text"] for part in parts)
        self.bytes += len(text.encode())
        return text

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 2**20
