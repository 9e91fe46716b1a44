"""Where a branch's job stands, as data."""

import time
from dataclasses import dataclass

from dmx.engine import concerns, steps
from dmx.engine import session as sessions
from dmx.engine.gate import Gate
from dmx.engine.state import BY_HAND, Run
from dmx.operations.call import Call


@dataclass
class Overview:
    job_id: str
    branch: str | None
    summary: str | None
    stages: dict[str, str]
    tasks_done: int
    tasks_total: int
    phase: str | None
    status: str
    """The live run's status, else the last run's, else `idle`."""
    loop_name: str | None
    skill: str | None
    waits_for: str
    """person, agent, checks or nothing."""
    gate: Gate | None
    run: Run | None
    notices: list[str]


def overview(call: Call) -> Overview:
    """Waits for running validators until the call's deadline."""
    notices: list[str] = []
    while True:
        with sessions.opened(call.ws) as session:
            notices += session.news
            if not session.job.checking or time.monotonic() >= call.deadline:
                return _of(session, notices)
        sessions.wait_for_checks(session.job, call.deadline)


def _of(session: sessions.Session, notices: list[str]) -> Overview:
    job, plan, gate = session.job, session.ticket.plan, steps.show(session)
    run = job.live or (job.runs[-1] if job.runs else None)
    names = dict.fromkeys([*job.rules.stages, *(each.loop_name for each in job.runs)])
    if gate:
        waits_for = "person" if gate.needs_person else "agent"
    else:
        waits_for = "nothing" if not job.live else "agent" if job.live.skill else "checks"
    return Overview(
        job_id=job.id,
        branch=session.ws.branch,
        summary=session.ticket.spec.summary,
        stages={name: concerns.stage_state(job, name) for name in names if name != BY_HAND},
        tasks_done=sum(task.done for task in plan.tasks),
        tasks_total=sum(task.done or not task.optional for task in plan.tasks),
        phase=plan.next_phase.title if plan.next_phase else None,
        status=run.status if run else "idle",
        loop_name=run.loop_name if run else None,
        skill=run.skill if run else None,
        waits_for=waits_for,
        gate=gate,
        run=run,
        notices=notices,
    )
