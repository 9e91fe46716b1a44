"""Takes a run to its next stop, giving each skill to a fresh agent."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from dmx.background import progress as progresses
from dmx.background import prompts, standing, worktrees
from dmx.background.agent_output import Outcome
from dmx.background.attempt import Attempt, clear_away
from dmx.background.orders import Hooks, Next, Order, Step, Stop
from dmx.background.progress import Work
from dmx.engine import gate as gates
from dmx.engine import runner, steps
from dmx.engine import session as sessions
from dmx.engine.gate import Gate
from dmx.engine.session import Session
from dmx.engine.state import Run
from dmx.errors import DmxError
from dmx.evidence import masking
from dmx.hosts import processes
from dmx.operations import mechanics
from dmx.project import names
from dmx.project.workspace import Workspace

POLL_SECONDS = 0.02
_NO_HOOKS = Hooks()


def drive(root: Path, order: Order, hooks: Hooks = _NO_HOOKS) -> Stop:
    """Start the order's loop unless that was done, and go on until a person is needed or the chain ends."""
    with _driving(root, order, hooks) as driver:
        try:
            driver.set_up()
        except DmxError as error:
            return driver.fail(error)
        found = driver.look()
        while isinstance(found, Next):
            found = driver.take(found)
        return found


def begin(root: Path, order: Order) -> None:
    """Only start the order's loop. Raises DmxError if it cannot run in the background."""
    with _driving(root, order, _NO_HOOKS):
        pass


def answer(root: Path, text: str) -> None:
    text = mechanics.checked_text("answer", text, mechanics.MAX_BODY_CHARS)
    with _alone(ws := Workspace(root)):
        progress = progresses.load(ws)
        if not progress.question:
            raise DmxError("This run has no open question.")
        progress.answers.append([progress.question, text])
        progress.question, progress.work.problem = None, "It stopped to ask."
        progress.save(ws)


def cancel(root: Path) -> None:
    """End a run that no driver has."""
    with _alone(ws := Workspace(root)):
        Driver(ws, Order(""), _NO_HOOKS).cancel()


@contextlib.contextmanager
def _alone(ws: Workspace) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(ws.local / "driver.lock").acquire(0)
    except Timeout:
        raise DmxError("A driver is already working on this run.") from None
    with lock:
        yield


@contextlib.contextmanager
def _driving(root: Path, order: Order, hooks: Hooks) -> Iterator["Driver"]:
    with _alone(Workspace(root)):
        worktrees.confine(root, hooks.confinement)
        driver = Driver(Workspace(root), order, hooks)
        driver.begin()
        yield driver


def _leave(session: Session, gate: Gate, lead: str | None) -> Stop | None:
    """Go on from a pause, unless that takes a person."""
    if gate.needs_person:
        return standing.at_gate(gate, lead)
    steps.retry(session)
    return None


class Driver:
    def __init__(self, ws: Workspace, order: Order, hooks: Hooks) -> None:
        self.ws, self.order, self.hooks, self.limits = ws, order, hooks, order.limits
        self.progress = progresses.load(ws)
        self.since = time.monotonic() - self.progress.seconds
        self.prompt, self.budget_usd = "", 0.0
        if self.progress.agent_mark:
            # A killed driver's agent may still be on its way out.
            clear_away(self.progress.agent_mark, hooks)

    def begin(self) -> None:
        if self.progress.started:
            return
        from dmx.engine import loopfiles

        ws, order = self.ws, self.order
        chain = loopfiles.load_chain(ws.lookup, names.checked("loop", order.loop))
        for loop in chain.values():
            standing.require_checked(loop)
        standing.require_logins(ws, [skill for loop in chain.values() for skill in loop.skills])
        if not chain[order.loop].require_branch and ws.on_base:
            ws.git.run("switch", "--quiet", "--create", f"dmx-{order.loop}-{os.urandom(3).hex()}")
        with self._session() as session:
            if not session.job.live:
                steps.start(session, order.loop, order.description or order.ticket)
        self.progress.started = True
        self._save()

    def set_up(self) -> None:
        worktrees.set_up(self.ws, self.hooks.confinement, self._log, self._must_stop)

    def look(self) -> Stop | Next:
        """Do all that needs no agent."""
        try:
            while not self.hooks.cancelled():
                with self._session() as session:
                    found = self._decide(session)
                if found:
                    return self._stopped(found) if isinstance(found, Stop) else found
                if session.job.checking:
                    self.hooks.doing("running the checks")
                while session.job.checking and not self._must_stop():
                    if not runner.is_working(session.job.checking):
                        break
                    time.sleep(POLL_SECONDS)
        except DmxError as error:
            return self.fail(error)
        return self.cancel()

    def take(self, upcoming: Next) -> Stop | Next:
        """Give an agent the step that `look` found, and look again."""
        progress = self.progress
        try:
            standing.require_logins(self.ws, [upcoming.skill])
            attempt = Attempt(self.ws, self.order, progress, self.hooks, upcoming)
            self.hooks.before_step(upcoming)
            again = f" (attempt {progress.work.attempts + 1})" if progress.work.attempts else ""
            self._log(f"{upcoming.loop}: {upcoming.skill}{again}")
            progress.work.begun, progress.agent_mark = True, processes.new_mark()
            self._save()
            outcome = attempt.run(self.prompt, self.budget_usd, self._must_stop)
            progress.agent_mark = None
            with self._session() as session:
                taken = self._record(session, attempt, outcome)
                # In the same session, which has already read the checkout.
                found = Stop("failed", outcome.problem or "") if outcome.hopeless else self._decide(session)
        except DmxError as error:
            return self.fail(error)
        self.hooks.after_step(taken)
        if not found or self.hooks.cancelled():
            return self.look()
        return self._stopped(found) if isinstance(found, Stop) else found

    def fail(self, error: DmxError) -> Stop:
        return self.cancel() if self.hooks.cancelled() else self._stopped(Stop("failed", str(error)))

    def cancel(self) -> Stop:
        with self._session() as session:
            steps.cancel(session)
        self.progress.question = None
        return self._stopped(Stop("cancelled", "The run was cancelled."))

    def _decide(self, session: Session) -> Stop | Next | None:
        """None if the run is moving without an agent."""
        run, gate, progress = session.job.live, steps.show(session), self.progress
        if progress.question and run:
            return Stop("waiting", f"The agent asks: {progress.question}", progress.question)
        if gate and (session.job.request or not run or run.pause != "checks"):
            return _leave(session, gate, standing.open_questions(session, gate))
        if not run:
            return standing.ending(session)
        if self._out_of_time():
            runner.stop(session.job.checking)
            return Stop("failed", f"The run reached its time limit of {self.limits.minutes:g} minutes.")
        if not (gate or run.skill):
            return None
        if self._idles(session, run):
            return Stop("failed", f"{progress.idle_passes} passes of loop {run.loop_name} finished no task.")
        if progress.work.key != standing.place(run):
            progress.work = self._new_work(session, run, gate)
        return self._after_failed_checks(session, run, gate) if gate else self._attempt(session, run)

    def _new_work(self, session: Session, run: Run, gate: Gate | None) -> Work:
        if gate:
            brief = prompts.for_fix(run, gate, commit=standing.must_commit(session, run))
        else:
            brief = prompts.for_skill(session, run)
        return Work(standing.place(run), brief, standing.fingerprint(session))

    def _idles(self, session: Session, run: Run) -> bool:
        """Notes each new pass. True if too many in a row finished no task."""
        progress, key = self.progress, f"{run.task_id} {run.iteration_count}"
        if key != progress.pass_key:
            done = sum(task.done for task in session.ticket.plan.tasks)
            idle = run.status == "iterating" and done <= progress.tasks_done
            progress.idle_passes = progress.idle_passes + 1 if idle else 0
            progress.pass_key, progress.tasks_done, progress.fixes = key, done, 0
        return progress.idle_passes >= self.limits.idle_passes

    def _after_failed_checks(self, session: Session, run: Run, gate: Gate) -> Stop | Next | None:
        progress = self.progress
        if (questions := standing.open_questions(session, gate)) or gate.urgent:
            return standing.at_gate(gate, questions)
        if progress.work.done:
            return _leave(session, gate, "The agent has had its turn at a fix. Approving checks it.")
        # If a person has changed the work since, the failure may be gone.
        if not gate.failed or (gate.changed_since and not progress.work.begun):
            return _leave(session, gate, None)
        if progress.fixes >= self.limits.attempts:
            lead = (
                f"The checks still fail after {progress.fixes} attempts to fix them. {progress.work.problem}"
            )
            progress.fixes, progress.work.done = 0, True
            return standing.at_gate(gate, lead.strip())
        return self._attempt(session, run)

    def _attempt(self, session: Session, run: Run) -> Stop | Next:
        order, work, loop = self.order, self.progress.work, session.job.loop(run.loop_name)
        standing.require_checked(loop)
        if run.skill and work.attempts >= self.limits.attempts:
            return Stop(
                "failed", f"Skill {run.skill} is not done after {work.attempts} attempts. {work.problem}"
            )
        self.budget_usd = self.limits.cost_usd - standing.spent(session.job)
        if self.budget_usd <= 0:
            spent, limit = standing.spent(session.job), self.limits.cost_usd
            return Stop("failed", f"The run has cost ${spent:.2f}, and its cost limit is ${limit:.2f}.")
        self.prompt = prompts.whole(session, order, self.progress)
        usual = order.agent or self.ws.settings.agent
        model = loop.model or (order.model if loop.agent in (None, usual) else None)
        return Next(run.loop_name, run.skill or prompts.FIX, loop.agent or usual, model)

    def _record(self, session: Session, attempt: Attempt, outcome: Outcome) -> Step:
        progress = self.progress
        session.promote()
        job, run = session.job, session.job.live
        # A question, a request for approval or a person's own move is no failure of the agent's.
        if run and (standing.place(run) != progress.work.key or progress.question or job.request):
            run = None
        problem = self._judge(session, run, outcome, attempt.refusal) if run else outcome.problem
        taken = attempt.as_step(outcome, ok=not problem)
        if job.runs:
            facts = {key: value for key, value in vars(taken).items() if key not in ("loop", "branch")}
            job.holder().log("step", **facts)
            session.save()
        self._log(taken.line(problem or outcome.text.rpartition("\n")[2][:300]))
        if run and run.skill and not problem:
            steps.advance(session, run.skill, outcome.text)
            progress.ticket_call = None
        self._save()
        return taken

    def _judge(self, session: Session, run: Run, outcome: Outcome, refusal: str) -> str | None:
        """Count an attempt, and say what is wrong with it."""
        work, problem = self.progress.work, outcome.problem
        if not problem and (lack := standing.shortfall(session, run, work, outcome.text)):
            problem = f"The agent made no progress. {lack} {refusal[:1000]}".strip()
        work.attempts, work.problem = work.attempts + 1, problem or ""
        if not run.skill:
            self.progress.fixes += 1
            # A failure may be a flaky one, so checks that need no person run again even with no fix.
            gate = gates.build(session.ticket, session.job)
            work.done = not problem or not (gate and gate.needs_person)
        return problem

    @contextlib.contextmanager
    def _session(self) -> Iterator[Session]:
        with sessions.opened(self.ws) as session:
            yield session
            for line in session.news:
                self._log(line)

    def _out_of_time(self) -> bool:
        return time.monotonic() - self.since > self.limits.minutes * 60

    def _must_stop(self) -> bool:
        return self.hooks.cancelled() or self._out_of_time()

    def _stopped(self, stop: Stop) -> Stop:
        """Whoever resumes a run has seen why it stopped, so its limits count afresh."""
        self.since, self.progress.work.attempts, self.progress.idle_passes = time.monotonic(), 0, 0
        self._save()
        return Stop(stop.kind, masking.mask(stop.reason, os.environ), stop.question)

    def _save(self) -> None:
        self.progress.seconds = round(time.monotonic() - self.since, 1)
        self.progress.save(self.ws)

    def _log(self, text: str) -> None:
        self.hooks.log(masking.mask(text.strip(), os.environ))
