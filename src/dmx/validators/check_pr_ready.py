"""The PR is out at this commit, the ticket has moved, and memory is in it."""

from dmx.evidence import tree
from dmx.hosts.git import GitError
from dmx.project import memory
from dmx.project.tickets import Ticket
from dmx.validators._contract import Json, finding, main, result


def check(ticket: Ticket, context: Json) -> Json:
    return result([_pushed(ticket), _moved(ticket), _memory(ticket)])


def _pushed(ticket: Ticket) -> Json:
    ws = ticket.ws
    try:
        listed = ws.git.run("ls-remote", "origin", f"refs/heads/{ws.branch}")
    except GitError as error:
        return finding("pr_exists", False, f"Cannot ask origin: {error}")
    if not ws.on_work_branch or listed.split("\t")[0] != ws.head:
        return finding("pr_exists", False, "origin does not have this commit on its branch. Call open_pr.")
    return finding("pr_exists", True, "origin has this commit; dmx cannot see PRs on this host")


def _moved(ticket: Ticket) -> Json:
    if ticket.ws.settings.ticketing == "none" or not ticket.spec.ticket:
        return finding("ticket_transitioned", True, "this work has no ticket in a tracker")
    return finding("ticket_transitioned", False, f"dmx has not moved {ticket.spec.ticket}.")


def _memory(ticket: Ticket) -> Json:
    ws = ticket.ws
    if loose := [name for name in memory.BANK if ws.in_repo(ws.dmx / name) in tree.snapshot(ws).changed]:
        return finding("memory_updated", False, f"Not committed: {', '.join(loose)}.")
    if learnings := [item for item in ticket.open_items() if item.startswith("Learning")]:
        return finding(
            "memory_updated", False, f"{len(learnings)} open learnings are not in the memory bank."
        )
    return finding("memory_updated", True, "memory is committed and no learning is open")


if __name__ == "__main__":
    main(check)
