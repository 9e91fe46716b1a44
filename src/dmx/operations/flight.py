"""What is being worked on: branches, PRs and tickets."""

from collections.abc import Callable

from dmx.errors import DmxError
from dmx.operations import branches
from dmx.operations.call import Call
from dmx.operations.desk import Desk
from dmx.project.workspace import Workspace

MAX_LISTED = 30


def in_flight(call: Call, repo_only: bool = False) -> str:
    """List the branches, open PRs and tickets under way."""
    ws, desk = call.ws, Desk(call.ws)
    lines = _section(desk, "Local branches", lambda: _branches(ws))
    if desk.hub:
        lines += _section(desk, "Open PRs", lambda: _pulls(desk))
    if not repo_only and ws.settings.ticketing != "none":
        lines += _section(desk, "Tickets", lambda: _tickets(desk))
    return "\n".join([*lines, desk.hand_over("")] if desk.handed else lines)


def _section(desk: Desk, title: str, find: Callable[[], list[str]]) -> list[str]:
    """One service's fault does not hide what the others say."""
    handed = len(desk.handed)
    try:
        items = find()
    except DmxError as error:
        return [f"{title}: unknown. {error}"]
    if len(desk.handed) > handed:
        return []
    shown = items[:MAX_LISTED] + [f"and {len(items) - MAX_LISTED} more"] * (len(items) > MAX_LISTED)
    return [f"{title}:", *(f"- {item}" for item in shown)] if items else [f"{title}: none"]


def _branches(ws: Workspace) -> list[str]:
    found, base = branches.local(ws), ws.tip(ws.base)
    for at, name in enumerate(found[:MAX_LISTED]):
        ref = f"refs/heads/{name}"
        behind, ahead = ws.git.run("rev-list", "--count", "--left-right", f"{base or ref}...{ref}").split()
        day = ws.git.run("log", "-1", "--format=%cs", ref, "--")
        found[at] += (
            f"{' (current)' * (name == ws.branch)}: {ahead} ahead of {ws.base}, {behind} behind, {day}"
        )
    return found


def _pulls(desk: Desk) -> list[str]:
    return [
        f"#{pull.number} {pull.title} ({'draft, ' * pull.draft}{pull.author}, {pull.branch}) {pull.url}"
        for pull in desk.list_pulls()
    ]


def _tickets(desk: Desk) -> list[str]:
    return [f"{each.id} {each.title} ({each.status}) {each.url}" for each in desk.list_tickets()]
