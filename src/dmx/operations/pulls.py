"""Opening the PR."""

from dmx.engine import commits, concerns, rules, steps, verdict
from dmx.engine import session as sessions
from dmx.engine.definition import DEFAULT_TIMEOUT_SECONDS, Loop, Validator
from dmx.engine.session import Session
from dmx.engine.state import Json, Request, Run
from dmx.errors import DmxError
from dmx.evidence import tree
from dmx.hosts import files
from dmx.operations import mechanics, proof
from dmx.operations.call import Call

PR_TEXT = "pr.md"


def open_pr(call: Call, title: str, body: str = "", draft: bool = False) -> str:
    """Push the branch and open or update its PR. dmx adds the evidence."""
    title = " ".join(mechanics.checked_text("title", title, mechanics.MAX_TITLE_CHARS).split())
    body = mechanics.checked_text("body", body, mechanics.MAX_BODY_CHARS, required=False)
    arguments = {"title": title, "body": body, "draft": draft}
    tests = _run_tests(call, draft)

    def work(session: Session) -> str:
        if mechanics.enforced(session) and (request := _objection(session, arguments, tests)):
            steps.ask(session, request)
            return "The PR was not opened."
        session.job.request = None
        return _send(session, title, body)

    return mechanics.perform(call, work, ends=rules.PR_SKILL)


def _run_tests(call: Call, draft: bool) -> tuple[str, list[verdict.Check]] | None:
    """The code that was tested, and the checks that failed on it. They run without the lock."""
    from dmx.engine import loopfiles, runner

    with sessions.opened(call.ws) as session:
        _require_ready(session)
        job, code = session.job, tree.snapshot(call.ws).code
        if draft or not mechanics.enforced(session):
            return None
        # A changed test command or validator is not run before a person has seen it.
        if _objection(session, {}, None):
            return None
    loops = [job.loop(name) for name in job.rules.loops] or [loopfiles.load(call.ws.lookup, "validate")]
    limits = [each.timeout_seconds for loop in loops for each in loop.validators if each.tool == "run_tests"]
    tests = Validator("run_tests", max(limits, default=DEFAULT_TIMEOUT_SECONDS))
    if runner.is_bundled(call.ws, tests.tool):
        tests.checks["tests_pass"] = True
    loop = Loop("open_pr", (), validators=(tests,))
    asked = runner.request(session.ticket, job, Run(loop.name, job.id), loop)
    results = [runner.run_one(session.ticket, tests, asked)]
    return code, verdict.judge(loop, results, job.events("waived"), code).having("failed")


def _require_ready(session: Session) -> None:
    ws, run = session.ws, session.job.live
    if not ws.on_work_branch:
        raise DmxError(f"A PR needs a branch of its own, and this is {ws.branch or 'a detached HEAD'}.")
    if not ws.has_origin:
        raise DmxError("This repo has no `origin` to push to. Add one: git remote add origin URL")
    if run and run.status == "validating":
        raise DmxError(f"The checks of loop {run.loop_name} are running. loop_status waits for them.")
    if mechanics.enforced(session) and (loose := tree.snapshot(ws).uncommitted):
        raise DmxError(f"A PR holds only what is committed. Commit or remove: {', '.join(loose[:20])}")


def _objection(
    session: Session, arguments: Json, tests: tuple[str, list[verdict.Check]] | None
) -> Request | None:
    content = session.content()
    found = concerns.of_pr(session.ticket, session.job, content["change"])
    if arguments and not found and not arguments["draft"]:
        if tests is None or tests[0] != content["code"]:
            raise DmxError("The code changed while its tests ran. Call open_pr again.")
        if tests[1]:
            question = "Tests fail on the committed code. Fix them and call open_pr again, or open a draft."
            return Request("open_pr", arguments, question, failed=[vars(check) for check in tests[1]])
    return Request("open_pr", arguments, "The PR waits for a person's approval.", found) if found else None


def _send(session: Session, title: str, body: str) -> str:
    ws, job, ticket = session.ws, session.job, session.ticket
    _require_ready(session)
    text = proof.with_evidence(body, session)
    # A draft may go out in the middle of another loop, which then carries on with its files in place.
    live = job.live if job.live and rules.PR_SKILL in job.live.skills else None
    if live or not job.live:
        job.filed, job.holder().pr = True, {"change": session.content()["change"]}
    session.save()
    files.write_text(ticket.folder / PR_TEXT, f"# {title}\n\n{text}")
    commits.commit_records(ticket, job, "chore(dmx): file the ticket and its evidence", with_memory=True)
    commits.push(ws)
    if live and live.status == "paused" and live.pass_done:
        steps.retry(session)
    return (
        f"Pushed {ws.branch}. dmx cannot open PRs on this host: open one into {ticket.target} there, "
        f"with the text in {ws.show(ticket.folder / PR_TEXT)}."
    )
