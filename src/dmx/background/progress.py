"""What a driver remembers beside the engine's own state, so that another can go on where it was killed."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from dmx.hosts import files
from dmx.project.workspace import Workspace


@dataclass
class Work:
    """The attempts at one skill, or at one failure of the checks."""

    key: str = ""
    brief: str = ""
    """Kept from the first attempt: a later one must finish that phase, not be handed the next."""
    before: str = ""
    """A hash of the content before the first attempt."""
    begun: bool = False
    attempts: int = 0
    problem: str = ""
    used: list[str] = field(default_factory=list)
    """The mechanics that succeeded."""
    done: bool = False


@dataclass
class Progress:
    started: bool = False
    work: Work = field(default_factory=Work)
    ticket_call: dict[str, Any] | None = None
    """The arguments of a start_ticket that may have been cut short. Other ones could make a second ticket."""
    question: str | None = None
    answers: list[list[str]] = field(default_factory=list)
    pass_key: str = ""
    fixes: int = 0
    tasks_done: int = 0
    idle_passes: int = 0
    seconds: float = 0.0
    """Working time since the last stop."""
    agent_mark: str | None = None

    def save(self, ws: Workspace) -> None:
        files.write_bytes(ws.local / "driver.json", json.dumps(asdict(self)).encode())


def load(ws: Workspace) -> Progress:
    data = json.loads(files.read_text(ws.local / "driver.json", 20_000_000) or "{}")
    return Progress(**data | {"work": Work(**data.get("work", {}))})
