"""Committing the work."""

import re

from dmx.engine import commits
from dmx.engine.session import Session
from dmx.errors import DmxError
from dmx.operations import mechanics
from dmx.operations.call import Call


def commit(call: Call, message: str, stage_all: bool = True) -> str:
    """Commit the changes, less secrets. Never pushes."""
    message = mechanics.checked_text("commit message", message, mechanics.MAX_BODY_CHARS)

    def work(session: Session) -> str:
        ws, job, ticket = session.ws, session.job, session.ticket
        if not ws.on_work_branch and mechanics.enforced(session):
            where = ws.branch or "a detached HEAD"
            raise DmxError(
                f"The sdlc workflow does not commit on {where}. start_ticket moves the changes to a branch."
            )
        if ws.git.run("ls-files", "--unmerged") and (marked := _conflicts(session)):
            raise DmxError(f"Resolve the conflict markers first: {marked}")
        if job.filed:
            ticket.file_away()
        done = commits.commit_work(ticket, _with_footer(message, ticket.spec.ticket), stage_all=stage_all)
        lines = [f"Committed {(ws.head or '')[:7]}." if done.paths else "Nothing to commit."]
        if done.left_out:
            listed = [f"{path} ({why})" for path, why in done.left_out.items()]
            lines.append(f"Not committed: {', '.join(listed[:20])}. The user can add one with git.")
        if done.paths and job.pr and not job.live:
            step = 'run_loop("validate")' if "validate" in job.rules.stages else "open_pr"
            lines.append(
                f"The PR's evidence is now out of date. One step renews it and updates the PR: {step}."
            )
        return "\n".join(lines)

    return mechanics.perform(call, work, ends="commit")


def _conflicts(session: Session) -> str:
    git = session.ws.git
    paths = git.run("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]
    return (git.ask("grep", "-l", "-E", "^(<{7}|>{7}) ", "--", *paths) or "").replace("\n", ", ")


def _with_footer(message: str, key: str | None) -> str:
    reference = key and re.sub(r"^gh-(?=\d+$)", "#", key)
    if not reference or re.search(rf"(?im)^(closes|fixes|refs):? {re.escape(reference)}$", message):
        return message
    return f"{message}\n\nCloses {reference}"
