"""The operations that are both an MCP tool and a CLI command. Each is imported when it is first used."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args, get_origin

Operation = Callable[..., str]
"""Takes a `Call`, then str, Literal, bool, int or Sequence[str] arguments. Its docstring is the tool's."""

CONTROLS = {
    "run_loop": "loops",
    "loop_advance": "loops",
    "loop_status": "loops",
    "loop_reject": "loops",
    "loop_cancel": "loops",
}
MECHANICS = {
    "start_ticket": "tickets",
    "commit": "committing",
    "open_pr": "pulls",
    "close_ticket": "closing",
    "sync_branch": "syncing",
    "release": "releases",
    "in_flight": "flight",
    "prune_jobs": "pruning",
}
SETUP = {
    "list_skills": "catalogue",
    "get_skill_definition": "catalogue",
    "init_project": "setup",
    "sync_shared_sources": "sources",
}
ALL = CONTROLS | MECHANICS | SETUP


def find(name: str) -> Operation:
    operation: Operation = getattr(importlib.import_module(f"dmx.operations.{ALL[name]}"), name)
    return operation


class Parameter(NamedTuple):
    name: str
    kind: type
    choices: tuple[str, ...]
    required: bool
    default: Any


def parameters(operation: Callable[..., Any]) -> list[Parameter]:
    """What a caller gives: all but the `Call`."""
    found = []
    for each in list(inspect.signature(operation).parameters.values())[1:]:
        origin = get_origin(each.annotation)
        choices = get_args(each.annotation) if origin is Literal else ()
        kind = str if choices else list if origin else each.annotation
        found.append(Parameter(each.name, kind, choices, each.default is each.empty, each.default))
    return found
