"""Changes to the checks, and other things that a person must see named before work goes on."""

import difflib
import functools
from dataclasses import dataclass

from dmx.engine import rules, store
from dmx.engine.state import BY_HAND, Baseline, Job, Rules, Run
from dmx.errors import DmxError
from dmx.evidence import guards, litter, review, suite, tree
from dmx.hosts.git import Git, GitError
from dmx.project import spec, tasks, tickets
from dmx.project.tickets import SPEC, TASKS, Ticket
from dmx.project.workspace import Workspace

_REWRITTEN = "Approved criterion rewritten or removed: "


@dataclass
class Concerns:
    urgent: list[str]
    """These stop even a loop with no gate."""
    standing: list[str]
    """These are named at any gate, and stop the PR until one has accepted them."""
    rules: Rules


def of_run(ticket: Ticket, job: Job, run: Run) -> Concerns:
    ws, accepted = ticket.ws, job.accepted
    now = rules.current(ws, job.rules, [each.loop_name for each in job.runs if each.live])
    urgent = _since_baseline(ticket, job, now)
    loop = job.loop(run.loop_name)
    if run.pass_done and loop.repeat_until:
        urgent += _idle_ticks(ticket, job.baseline)
    if run.pass_done and any(validator.tool == "spec_adherence" for validator in loop.validators):
        urgent += _criteria(ticket)
    stages = job.rules.stages
    earlier = stages[: stages.index(run.loop_name)] if run.loop_name in stages else []
    standing = _from_base(ticket, now) + _stages(job, earlier)
    urgent = _new(urgent, accepted)
    return Concerns(urgent, _new(standing, accepted | set(urgent)), now)


def of_branch(ticket: Ticket, job: Job) -> list[str]:
    """Every difference from the base branch's checks, whenever it was made."""
    tests = _weakened(ticket.ws.git, ticket.fork_point, tree.snapshot(ticket.ws).tree)
    return _from_base(ticket, job.rules) + tests


def of_pr(ticket: Ticket, job: Job, change: str) -> list[str]:
    """What no person has accepted yet, of all that the PR would carry."""
    found = of_branch(ticket, job)
    own = run.loop_name if (run := job.live) and rules.PR_SKILL in run.skills else None
    if job.rules.loops:
        now = rules.current(ticket.ws, job.rules, [own] if own else [])
        found += _since_baseline(ticket, job, now)
        names = dict.fromkeys([*job.rules.stages, *(run.loop_name for run in job.runs)])
        opens_pr = {name for name, loop in job.rules.loops.items() if rules.PR_SKILL in loop["skills"]}
        found += _stages(job, [name for name in names if name not in opens_pr])
    staged = Job(job.id, [run for run in job.runs if run.loop_name in job.rules.stages])
    seen = [event for event in staged.events("approved", "checked") if event.get("outcome") != "failure"]
    if seen and seen[-1].get("change") != change:
        found.append(f"Code changed after it was last approved or checked (content {change[:7]})")
    return _new(found + _criteria(ticket) + _abandoned(ticket), job.accepted)


def accept(ticket: Ticket, job: Job, now: Rules | None = None) -> None:
    """Measure later changes from the content as it stands."""
    ws, baseline = ticket.ws, job.baseline
    job.rules = now or job.rules
    baseline.tree, baseline.head, baseline.fork_point = tree.snapshot(ws).tree, ws.head, ticket.fork_point
    baseline.excludes = _excludes(ws)
    if baseline.tasks is not None:
        baseline.tasks = _required(ticket.plan)
    if baseline.criteria is not None:
        baseline.criteria = [criterion.text for criterion in ticket.spec.criteria]


def begin_pass(ticket: Ticket, job: Job) -> None:
    """A plan or spec that exists when a pass begins is the one to hold the work to."""
    baseline = job.baseline
    if baseline.tasks is None and ticket.path(TASKS).exists():
        baseline.tasks = _required(ticket.plan)
    if baseline.criteria is None and ticket.path(SPEC).exists():
        baseline.criteria = [criterion.text for criterion in ticket.spec.criteria]
    if baseline.excludes is None:
        baseline.excludes = _excludes(ticket.ws)
    snapshot = tree.snapshot(ticket.ws)
    baseline.pass_code = None if snapshot.uncommitted else snapshot.code
    baseline.pass_ticked = [task.text for task in ticket.plan.tasks if task.done]


def stage_state(job: Job, name: str) -> str:
    last = next((run for run in reversed(job.runs) if run.loop_name == name), None)
    if last is None:
        return "did not run"
    return "passed" if last.passed else "is under way" if last.live else "was begun and not passed"


def rewrite_accepted(job: Job, criterion: str) -> bool:
    return any(f"{each} → ".startswith(f"{_REWRITTEN}{criterion} → ") for each in job.accepted)


def newly_ticked(ticket: Ticket, baseline: Baseline) -> list[str]:
    before = set(baseline.pass_ticked)
    return [task.text for task in ticket.plan.tasks if task.done and task.text not in before]


def _new(found: list[str], accepted: set[str]) -> list[str]:
    return [concern for concern in dict.fromkeys(found) if concern not in accepted]


def _required(plan: tasks.Plan) -> list[str]:
    return [task.text for task in plan.tasks if not task.optional]


def _stages(job: Job, names: list[str]) -> list[str]:
    states = {name: stage_state(job, name) for name in names if name != BY_HAND}
    return [f"Stage {name} {state}" for name, state in states.items() if state != "passed"]


def _since_baseline(ticket: Ticket, job: Job, now: Rules) -> list[str]:
    finders = (_tests, _ticket_files, _ignored)
    return rules.changes(job.rules, now) + [each for find in finders for each in find(ticket, job.baseline)]


def _abandoned(ticket: Ticket) -> list[str]:
    """A new branch cut from a ticket's would otherwise leave that ticket's stages behind."""
    ws = ticket.ws
    others = set(tickets.jobs_changed(ws, ticket.fork_point)) - {ticket.job_id}
    return [
        f"This branch carries the work of {job_id}, which never reached a PR"
        for job_id in sorted(others)
        if (runs := store.read_runs(ws.dmx / "jobs" / job_id))
        and not any(run.pr or rules.PR_SKILL in run.skills_completed for run in runs)
    ]


def _excludes(ws: Workspace) -> list[str]:
    path = ws.common_dir / "info" / "exclude"
    return path.read_text("utf-8", "replace").splitlines() if path.exists() else []


def _ignored(ticket: Ticket, baseline: Baseline) -> list[str]:
    """Code that a new ignore rule hides: the tests here would use it, and the PR would lack it."""
    ws, old = ticket.ws, baseline.tree or ticket.fork_point
    patch = old and ws.git.ask(
        "diff-tree", "-r", "-p", "-U0", old, tree.snapshot(ws).tree, "--", "*.gitignore"
    )
    added = [line[1:] for line in (patch or "").splitlines() if line[:1] == "+" and line[:4] != "+++ "]
    if baseline.excludes is not None:
        added += set(_excludes(ws)) - {*baseline.excludes, store.HIDDEN}
    patterns = [f"--exclude={line.strip()}" for line in added if line.strip()[:1] not in ("", "#")]
    listed = ws.git.run("ls-files", "-z", "--others", "--ignored", *patterns) if patterns else ""
    hidden = [path for path in listed.split("\0") if litter.is_code(path) and ".dmx/" not in path]
    more = f" and {len(hidden) - 5} more" * (len(hidden) > 5)
    return [f"Newly ignored by git, so not in the PR: {', '.join(hidden[:5])}{more}"] * bool(hidden)


def _from_base(ticket: Ticket, held: Rules) -> list[str]:
    ws, fork_point = ticket.ws, ticket.fork_point
    if not fork_point or not ws.on_work_branch:
        return []
    return rules.differences(ws, fork_point, tree.snapshot(ws).tree, held.validators)


@functools.lru_cache(maxsize=8)
def _weakened(git: Git, old: str | None, new: str) -> list[str]:
    """One operation asks this several times, and a large diff takes long to read."""
    return guards.weakened(git, old, new) if old and old != new else []


def _tests(ticket: Ticket, baseline: Baseline) -> list[str]:
    git, now, fork_point = ticket.ws.git, tree.snapshot(ticket.ws).tree, ticket.fork_point
    try:
        found = _weakened(git, baseline.tree or fork_point, now)
        if found and fork_point and baseline.fork_point not in (None, fork_point):
            from_base = _weakened(git, baseline.fork_point, fork_point)
            return _new(found, set(from_base))
    except GitError:
        # git has pruned the tree of an approval that is weeks old.
        return _weakened(git, fork_point, now)
    return found


def _ticket_files(ticket: Ticket, baseline: Baseline) -> list[str]:
    found = [f"Approved task dropped: {text}" for text in tasks.dropped(baseline.tasks or [], ticket.plan)]
    criteria = [criterion.text for criterion in ticket.spec.criteria] if baseline.criteria else []
    rewritten = spec.rewritten_criteria(baseline.criteria or [], criteria)
    new = [text for text in criteria if text not in (baseline.criteria or [])]
    for text in rewritten:
        now = "".join(f" → {like}" for like in difflib.get_close_matches(text, new, n=1, cutoff=0.4))
        found.append(f"{_REWRITTEN}{text}{now}")
    return found


def _idle_ticks(ticket: Ticket, baseline: Baseline) -> list[str]:
    if baseline.pass_code != tree.snapshot(ticket.ws).code:
        return []
    return [f"Ticked with no change to the code: {text}" for text in newly_ticked(ticket, baseline)]


def _criteria(ticket: Ticket) -> list[str]:
    try:
        report = review.load(ticket)
    except DmxError:
        return []
    ran = suite.cached(ticket.ws, since=0)
    partial = [item.get("item") for item in report["scope_items"] if item.get("verdict") == "partial"]
    found = [f"The review found this only partly done: {str(item)[:200]}" for item in partial]
    return found + review.doubts(review.prove(ticket, report, ran.tests if ran else None))
