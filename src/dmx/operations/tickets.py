"""Starting a ticket: its branch and its spec."""

import os
from typing import Literal

from dmx.engine import store
from dmx.engine.session import Session
from dmx.engine.state import Job
from dmx.errors import DmxError
from dmx.operations import mechanics
from dmx.operations.call import Call
from dmx.project import names, tickets
from dmx.project import spec as specs
from dmx.project.tickets import SPEC, Ticket
from dmx.project.workspace import Workspace

Kind = Literal["feature", "bug", "chore", "hotfix"]


def start_ticket(
    call: Call, title: str, description: str = "", type: Kind = "feature", ticket: str = "", spec: bool = True
) -> str:
    """Make the ticket (or adopt `ticket`), its branch and a spec to fill in."""
    title = " ".join(mechanics.checked_text("title", title, mechanics.MAX_TITLE_CHARS).split())
    description = mechanics.checked_text("description", description, mechanics.MAX_BODY_CHARS, required=False)
    key = names.checked("ticket", ticket.strip()) if ticket.strip() else None

    def work(session: Session) -> str:
        ws = session.ws
        if not ws.head:
            raise DmxError(
                "This repo has no commits, so there is nothing to branch from. Commit and push first."
            )
        branch = names.branch_name(type, title, key)
        if not _begun(session, branch):
            if (run := session.job.live) and not session.job.pending and ws.on_work_branch:
                raise DmxError(
                    f"Loop {run.loop_name} is active on {ws.branch}. Start a ticket from {ws.base}."
                )
            _cut_branch(session, branch, ws.production if type == "hotfix" else ws.base)
        job_id = tickets.bound_job(ws) or _free_job_id(ws, key)
        _enter(session, job_id)
        path = ws.dmx / SPEC
        if not session.ticket.path(SPEC).exists():
            text = specs.template(
                title=title,
                branch=ws.branch or "",
                ticket=key,
                ticketing=ws.settings.ticketing,
                kind=type,
                context=description,
                sections=spec,
            )
            usual = job_id == (key or names.job_id(ws.branch or ""))
            session.ticket.write(path, text if usual else specs.with_meta(text, job=job_id))
        return f"On branch {ws.branch}." + (
            f" Now fill in {ws.show(session.ticket.path(SPEC))}." if spec else ""
        )

    return mechanics.perform(call, work)


def _begun(session: Session, branch: str) -> bool:
    """Whether an earlier call, perhaps cut short, already made this branch."""
    current = session.ws.branch or ""
    return branch in (current, current.rpartition("-")[0]) and session.ws.on_work_branch


def _cut_branch(session: Session, branch: str, source: str) -> None:
    ws = session.ws
    if ws.has_origin:
        try:
            ws.git.run("fetch", "--quiet", "origin", f"+refs/heads/{source}:refs/remotes/origin/{source}")
        except DmxError as error:
            raise DmxError(f"Cannot get {source} from origin. If it is new, push it first. {error}") from None
    if not (start := ws.tip(source)):
        raise DmxError(f"There is no branch {source}. Correct the branches in .dmx/config.md.")
    config = ws.in_repo(ws.dmx / "config.md")
    here, there = ws.git.blobs([f"HEAD:{config}", f"{start}:{config}"])
    if here and not there:
        raise DmxError(
            f"origin's {source} does not have {config} yet, and tickets start from there. Push it first."
        )
    if ws.tip(branch) or (ws.dmx / "jobs" / names.job_id(branch)).exists():
        branch += f"-{os.urandom(2).hex()}"
    store.hide_job_folders(ws)
    ws.git.run("switch", "--quiet", "--no-track", "--create", branch, start)
    ws.refresh()


def _free_job_id(ws: Workspace, key: str | None) -> str:
    job_id = key or names.job_id(ws.branch or "")
    if (key and (ws.dmx / "jobs" / key).exists()) or job_id in ws.config.values():
        job_id += f"-{os.urandom(2).hex()}"
    store.forget(ws, job_id)
    return job_id


def _enter(session: Session, job_id: str) -> None:
    ws, job = session.ws, session.job
    tickets.bind_job(ws, job_id)
    Ticket(ws, job_id).park_foreign()
    if job.pending and job.live:
        session.promote()
        # What was fetched from origin is not this ticket's work.
        job.baseline.tree = None
        session.save()
    elif job.id != job_id:
        session.use(Job(job_id))
