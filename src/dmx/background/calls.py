"""The driver's end of the relay: carries out the calls of one step's agent."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dmx.background.orders import Hooks, Order
from dmx.background.progress import Progress
from dmx.errors import DmxError
from dmx.evidence import masking
from dmx.mcp import relay
from dmx.mcp.arguments import checked
from dmx.operations import mechanics
from dmx.operations.call import Call
from dmx.project.workspace import Workspace

MAX_QUESTION_CHARS = 4_000


class Lines:
    """The whole lines of a file that another process is writing. An over-long one comes in pieces."""

    def __init__(self, file: IO[bytes], longest: int) -> None:
        self.file, self.longest, self.rest = file, longest, b""

    def __iter__(self) -> Iterator[str]:
        *lines, self.rest = (self.rest + self.file.read(self.longest)).split(b"\n")
        if len(self.rest) > self.longest:
            lines, self.rest = [*lines, self.rest], b""
        return (line.decode(errors="replace") for line in lines)


class Calls(contextlib.ExitStack):
    def __init__(self, ws: Workspace, folder: Path, order: Order, progress: Progress, hooks: Hooks) -> None:
        super().__init__()
        self.ws, self.order, self.progress, self.hooks = ws, order, progress, hooks
        # Opened before the agent starts, so that it cannot put a link in a file's place.
        self.waiting = Lines(self.enter_context((folder / relay.CALLS).open("x+b")), relay.MAX_CALL_BYTES)
        self.replies = self.enter_context((folder / relay.REPLIES).open("xb", buffering=0))
        self.refusal = ""
        """Why the last call failed, if it did."""

    def serve(self) -> bool:
        """Answer the calls that wait. True if there were any."""
        served = False
        for line in self.waiting:
            with contextlib.suppress(json.JSONDecodeError, RecursionError):
                match json.loads(line):
                    case {"id": str(key), "tool": str(name), "arguments": dict(arguments)}:
                        self._reply(key, name, arguments)
                        served = True
        return served

    def _reply(self, key: str, name: str, arguments: dict[str, Any]) -> None:
        try:
            text, self.refusal = self._call(name, arguments), ""
        except DmxError as error:
            text = str(error)
            self.refusal = f"{name} failed: {text}"
        text = masking.mask(text, self.ws.git.env)
        self.hooks.log(masking.mask(self.refusal, self.ws.git.env) or f"{name}: {text.partition(chr(10))[0]}")
        reply = {"id": key, "text": text, "failed": bool(self.refusal)}
        self.replies.write(json.dumps(reply).encode() + b"\n")

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        progress, operation = self.progress, relay.operation(name)
        arguments = checked(operation, arguments)
        if name == "ask":
            question = mechanics.checked_text("question", arguments["question"], MAX_QUESTION_CHARS)
            progress.question = masking.mask(question, self.ws.env)
            progress.save(self.ws)
            return "A person will answer. Stop now; this step is started again with the answer."
        if name == "start_ticket":
            adopted = {"ticket": self.order.ticket} if self.order.ticket else {}
            arguments = progress.ticket_call = progress.ticket_call or arguments | adopted
            progress.save(self.ws)
        try:
            if name == "start_ticket":
                arguments = self.hooks.find_ticket(arguments)
            text = operation(Call(self.ws.root, "background", driven=True), **arguments)
        except DmxError:
            if name == "start_ticket":
                progress.ticket_call = None
            raise
        progress.work.used.append(name)
        progress.save(self.ws)
        return text
