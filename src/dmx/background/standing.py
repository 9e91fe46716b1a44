"""Reads a job as a driver must: what is to be done next, and whether an agent did it."""

from collections.abc import Sequence

from dmx.background.orders import Stop
from dmx.background.progress import Work
from dmx.engine import rules
from dmx.engine.definition import Loop
from dmx.engine.gate import Gate, commits_on_approval, content
from dmx.engine.session import Session
from dmx.engine.state import Job, Run
from dmx.errors import DmxError
from dmx.evidence import tree
from dmx.hosts.tracker import NoToken
from dmx.project.hosting import Hosting
from dmx.project.tickets import SPEC
from dmx.project.workspace import Workspace, digest

_MUST_BRANCH = ("create-ticket", "quick-change")
_MUST_COMMIT = ("commit", "quick-change")
_MUST_WRITE = (
    "create-ticket",
    "quick-change",
    "plan",
    "implement-next-phase",
    "implement-next-task",
    "validate",
)


def require_checked(loop: Loop) -> None:
    if not (loop.human_gate or loop.has_required_check):
        raise DmxError(
            f"Loop {loop.name} has neither a gate nor a required check, so nothing would judge an unattended "
            "agent's work. Give it one, or run it in your IDE."
        )


def require_logins(ws: Workspace, skills: Sequence[str]) -> None:
    """A background agent has no GitHub or Jira server of its own that dmx could hand a call to."""
    hosting, opens_pr = Hosting(ws), rules.PR_SKILL in skills
    tracks = opens_pr or any(skill in _MUST_BRANCH for skill in skills)
    for login in (opens_pr and hosting.hub, tracks and hosting.tracker):
        if isinstance(login, NoToken):
            raise DmxError(
                f"A background run makes its own calls. {login.reason} "
                "Or set DMX_HOSTS=off, to get a pushed branch with no ticket or PR."
            )


def must_commit(session: Session, run: Run) -> bool:
    if run.skill:
        return run.skill in _MUST_COMMIT
    # In a gated loop, approving a fix commits it.
    return commits_on_approval(session.ws, run) and not session.job.loop(run.loop_name).human_gate


def place(run: Run) -> str:
    """Names the work that a run waits for. A rejection or a new failure of the checks gives another."""
    turns = sum(event.get("event") in ("rejected", "checked") for event in run.events)
    return f"{run.task_id} {run.iteration_count} {run.current_skill_index} {turns}"


def fingerprint(session: Session) -> str:
    return digest(tree.snapshot(session.ws).tree, content(session.ticket), session.ws.head)


def spent(job: Job) -> float:
    return float(sum(event.get("cost_usd", 0) for event in job.events("step")))


def shortfall(session: Session, run: Run, work: Work, answer: str) -> str | None:
    """Why an agent that says it is done has made no progress."""
    ws, skill, unchanged = session.ws, run.skill, fingerprint(session) == work.before
    last = run.current_skill_index == len(run.skills) - 1
    needs_branch = skill in _MUST_BRANCH or (last and session.job.loop(run.loop_name).require_branch)
    if needs_branch and not ws.on_work_branch:
        return "It made no branch: start_ticket does that."
    if must_commit(session, run) and (loose := tree.snapshot(ws).uncommitted):
        return f"It made no commit of {', '.join(loose[:10])}."
    if skill == "quick-change" and ws.head == session.ticket.fork_point:
        return "It made no commit."
    if skill == rules.PR_SKILL:
        return None if run.pr and "open_pr" in work.used else "It opened no PR: open_pr does that."
    # A review's work is its answer, and the commit skill may find everything committed.
    if unchanged and skill != "commit" and (skill is None or skill in _MUST_WRITE or not answer):
        return "It changed nothing."
    return None


def open_questions(session: Session, gate: Gate) -> str | None:
    """What a person must do about the spec's questions, if that holds up this gate."""
    failing = [check.name for check in (*gate.failed, *gate.previews) if check.state == "failed"]
    waiting = [each.text for each in session.ticket.spec.questions if not each.answered]
    if not (waiting and any(name.endswith("/qa_answered") for name in failing)):
        return None
    return f"The spec has open questions. Answer them in {session.ticket.path(SPEC)}, then approve."


def at_gate(gate: Gate, lead: str | None = None) -> Stop:
    failed = "Failed before the latest changes," if gate.changed_since else "FAILED"
    named = [f"{failed} {check.line()}" for check in gate.failed]
    named += [f"Would fail now, {check.line()}" for check in gate.previews if check.state == "failed"]
    named += gate.concerns[:20]
    return Stop("waiting", "\n".join(filter(None, [lead, gate.title, *(f"- {line}" for line in named)])))


def ending(session: Session) -> Stop:
    """How a job with no live run ended."""
    job = session.job
    if not job.runs:
        return Stop("failed", f"The run's branch is no longer checked out in {session.ws.top}. Switch back.")
    run = max(job.runs, key=lambda each: each.updated_at)
    said = run.finish_message or f"Loop {run.loop_name} ended."
    if any(event.get("event") == "cancelled" for event in run.events):
        return Stop("cancelled", said)
    if job.owed_commit or job.owed_push:
        return Stop("failed", " ".join(session.news))
    chained = run.loop_name in job.rules.loops and job.loop(run.loop_name).chains.get("success")
    if not run.passed or chained:
        failed = [check for result in run.validator_results for check in result.get("checks", [])]
        named = [f"- {each.get('name')}: {each.get('message')}" for each in failed if not each.get("pass")]
        return Stop("failed", "\n".join([said, *named]))
    sent = (job.pr.get("url") or f"Pushed {session.ws.branch}.") if job.pr else None
    return Stop("complete", f"{said} {sent}" if sent else said)
