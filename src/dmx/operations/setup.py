"""Setting a project up."""

from typing import Literal

from dmx.evidence import runners
from dmx.hosts import files
from dmx.operations.call import Call
from dmx.project import memory, settings

_ATTRIBUTES = ("jobs/**/*.json linguist-generated=true", "activeContext.md merge=union")


def init_project(
    call: Call,
    workflow: Literal["sdlc", "freestyle"] = "sdlc",
    ticketing: Literal["none", "github-issues", "jira"] = "none",
) -> str:
    """Write dmx's settings and memory bank. Keeps what users wrote."""
    ws = call.ws
    config = ws.dmx / "config.md"
    values = {
        "workflow": workflow,
        "ticketing": ticketing,
        "branch_base": ws.base,
        "production_branch": ws.production,
    }
    files.write_text(config, settings.update(files.read_text(config), dict(values)))
    for name in memory.BANK:
        if not (files.read_text(ws.dmx / name) or "").strip():
            files.write_text(ws.dmx / name, memory.template(name))
    old = (files.read_text(ws.dmx / ".gitattributes") or "").splitlines()
    files.write_text(ws.dmx / ".gitattributes", "\n".join(dict.fromkeys([*old, *_ATTRIBUTES])) + "\n")
    command = runners.detect(ws.root, ws.settings.test_command)
    return f"dmx is set up: {workflow}, ticketing {ticketing}, base {ws.base}, tests: {command or 'none'}."
