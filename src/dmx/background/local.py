"""Drives a recorded run in this process, keeping its record and log."""

import os
import shutil
from collections.abc import Callable

from dmx.background import driver, notices, runs, worktrees
from dmx.background.orders import Hooks, Next, Step, Stop
from dmx.background.runs import Record
from dmx.errors import DmxError
from dmx.hosts import processes
from dmx.project.workspace import Workspace

MAX_CHATTER_BYTES = 20_000_000
"""Past this size, a log leaves out the agent's own lines."""


def prepare(record: Record) -> None:
    """Make a new run's worktree and start its loop. A run that cannot start leaves nothing behind."""
    home = Workspace(record.home)
    try:
        worktrees.prepare(home, record.worktree, branch=record.branch)
        driver.begin(record.root, record.order)
    except DmxError:
        worktrees.remove(home, record.worktree)
        shutil.rmtree(record.folder)
        raise
    record.write_log(f"Run {record.id} works in {record.worktree}")
    record.prepared = True
    record.save()


def claim(record: Record) -> None:
    """Make this process the run's driver."""
    with runs.claimed(record):
        if record.stop not in runs.ENDED and (record.stop or record.driver != processes.name(os.getpid())):
            runs.hand_to(record, os.getpid())


def resume(record: Record, log: Callable[[str], None], doing: Callable[[str], None]) -> Stop:
    claim(record)
    if record.stop in runs.ENDED:
        return Stop("complete" if record.stop == "complete" else "cancelled", record.reason)
    if not record.prepared:
        prepare(record)
    try:
        if not record.root.is_dir():
            raise DmxError(f"The run's worktree, {record.worktree}, is gone. Cancel the run, and clean it.")
        stop = driver.drive(record.root, record.order, _hooks(record, log, doing))
    except DmxError as error:
        stop = Stop("failed", str(error))
    record.write_log(f"{stop.kind.capitalize()}: {stop.reason}")
    record.stop, record.reason, record.question = stop.kind, stop.reason, stop.question
    record.save()
    for fault in notices.send(record):
        record.write_log(fault)
        log(fault)
    return stop


def _hooks(record: Record, log: Callable[[str], None], doing: Callable[[str], None]) -> Hooks:
    def lasting(text: str) -> None:
        record.write_log(text)
        log(text)

    def passing(text: str) -> None:
        if (record.folder / "log").stat().st_size < MAX_CHATTER_BYTES:
            record.write_log(f"  {text}")
        doing(text)

    def before(upcoming: Next) -> None:
        record.step = f"{upcoming.loop}: {upcoming.skill}"
        record.save()

    def after(step: Step) -> None:
        record.input_tokens += step.input_tokens
        record.output_tokens += step.output_tokens
        if step.cost_usd is not None:
            record.cost_usd = (record.cost_usd or 0) + step.cost_usd
        record.branch = step.branch
        record.save()

    return Hooks(
        log=lasting,
        doing=passing,
        cancelled=lambda: runs.is_cancelled(record),
        before_step=before,
        after_step=after,
    )
