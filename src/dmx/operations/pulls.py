"""Opening the PR."""

import re
from typing import TYPE_CHECKING

from dmx.engine import commits, concerns, rules, steps, verdict
from dmx.engine import session as sessions
from dmx.engine.definition import Loop
from dmx.engine.session import Session
from dmx.engine.state import Json, Request, Run
from dmx.errors import DmxError
from dmx.evidence import tree
from dmx.hosts import files
from dmx.hosts.tracker import NoToken
from dmx.operations import branches, committing, mechanics, merged, proof
from dmx.operations.call import Call
from dmx.operations.desk import PR_URL, Desk

if TYPE_CHECKING:
    from dmx.hosts.github import PullRequest

PR_TEXT = "pr.md"
GITHUB_BODY_CHARS = 65_536

Tested = tuple[str, list[verdict.Check]] | None
"""The code that was tested, and the checks that failed on it."""


def open_pr(
    call: Call, title: str, body: str = "", draft: bool = False, base: str = "", reported: str = ""
) -> str:
    """Push the branch and open or update its PR. dmx adds the evidence."""
    if reported.strip():
        return mechanics.perform(call, lambda session: _take_report(session, reported), tool="open_pr")
    title = mechanics.checked_title(title)
    body = mechanics.checked_text("body", body, mechanics.MAX_BODY_CHARS, required=False)
    base = base.strip() and branches.checked(call.ws, base)
    if base:
        branches.fetch(call.ws, base)
    arguments = {"title": title, "body": body, "draft": draft, "base": base}
    branches.require_fork_point(call.ws)
    tests = _run_tests(call, draft)

    def work(session: Session) -> str:
        _require_ready(session, draft)
        if mechanics.enforced(session) and (request := _objection(session, arguments, tests)):
            steps.ask(session, request)
            return "The PR was not opened."
        session.job.request = None
        return _send(session, title, body, draft, base)

    return mechanics.perform(call, work, tool="open_pr")


def _run_tests(call: Call, draft: bool) -> Tested:
    """They run without the lock."""
    from dmx.engine import loopfiles, runner

    with sessions.opened(call.ws) as session:
        _require_ready(session, draft)
        job, code = session.job, tree.snapshot(call.ws).code
        if draft or not mechanics.enforced(session):
            return None
        # A changed test command or validator is not run before a person has seen it.
        if _objection(session, {}, None):
            return None
    loops = [job.loop(name) for name in job.rules.loops] or [loopfiles.load(call.ws.lookup, "validate")]
    tests = runner.tests_alone(call.ws, loops)
    loop = Loop("open_pr", (), validators=(tests,))
    asked = runner.request(session.ticket, job, Run(loop.name, job.id), loop)
    results = [runner.run_one(session.ticket, tests, asked)]
    return code, verdict.judge(loop, results, job.events("waived"), code).having("failed")


def _require_ready(session: Session, draft: bool) -> None:
    ws, run, ticket = session.ws, session.job.live, session.ticket
    mechanics.require_work_branch(ws, "A PR")
    branches.require_origin(ws)
    if run and run.status == "validating":
        raise DmxError(f"The checks of loop {run.loop_name} are running. loop_status waits for them.")
    if mechanics.enforced(session) and (loose := tree.snapshot(ws).uncommitted):
        raise DmxError(f"A PR holds only what is committed. Commit or remove: {mechanics.listed(loose)}")
    if ticket.fork_point and not draft:
        own = (f"{ws.in_repo(ticket.folder)}/", *branches.records(ws)[1:])
        if all(change.path.startswith(own) for change in ws.git.changes(ticket.fork_point, "HEAD")):
            raise DmxError(
                f"{ws.branch} has no committed work that {ticket.target} lacks. "
                "Commit first; or, if it was merged, call close_ticket."
            )


def _objection(session: Session, arguments: Json, tests: Tested) -> Request | None:
    content = session.content()
    found = concerns.of_pr(session.ticket, session.job, content["change"], arguments.get("base", ""))
    if arguments and not found and not arguments["draft"]:
        if tests is None or tests[0] != content["code"]:
            raise DmxError("The code changed while its tests ran. Call open_pr again.")
        if tests[1]:
            question = "Tests fail on the committed code. Fix them and call open_pr again, or open a draft."
            return Request("open_pr", arguments, question, failed=[vars(check) for check in tests[1]])
    return Request("open_pr", arguments, "The PR waits for a person's approval.", found) if found else None


def _send(session: Session, title: str, body: str, draft: bool, base: str) -> str:
    ws, ticket, desk = session.ws, session.ticket, Desk(session.ws)
    branch, before = ws.branch or "", session.job.facts.get("pr") or session.job.pr or {}
    open_pull = _open_pull(session, desk)
    base = _choose_base(session, desk, open_pull, base, before.get("base"))
    body = body or _earlier_body(session, open_pull)
    text = proof.with_evidence(committing.with_footer(body, ticket.spec.ticket), session)
    if desk.repository and (over := len(text) - GITHUB_BODY_CHARS) > 0:
        what = "the body" if over < len(body) else "the spec's criteria, or split the ticket,"
        raise DmxError(
            f"With dmx's evidence, the text is {over:,} characters over GitHub's limit for a PR. "
            f"Shorten {what} and call again."
        )
    pr = {key: before[key] for key in ("number", "url") if key in before}
    pr |= {"change": session.content()["change"], "base": base, "draft": draft}
    files.write_text(ticket.folder / PR_TEXT, f"# {title}\n\n{text}")
    _record(session, pr)
    commits.commit_records(
        ticket, session.job, "chore(dmx): file the ticket and its evidence", with_memory=True
    )
    sent_before = bool(before and branches.on_origin(ws, branch))
    branches.push(ws)
    pull = desk.save_pull(
        branch, base, title, text, commit=ws.head or "", draft=draft, number=pr.get("number")
    )
    if pull:
        pr |= {"number": pull.number, "url": pull.url}
        done = f"{'Draft PR' if draft else 'PR'} into {base}: {pull.url}"
    elif desk.hub:
        done = f"Pushed {branch}. The PR is not there yet."
    else:
        verb, step = ("Updated", "update its PR") if sent_before else ("Pushed", f"open one into {base}")
        done = (
            f"{verb} {branch}. dmx cannot open PRs on this host: {step} there, "
            f"with the text in {ws.show(ticket.folder / PR_TEXT)}."
        )
    if not isinstance(desk.hub, NoToken):
        done += _move_ticket(session, desk, pr, pr.get("url"))
    elif isinstance(desk.tracker, NoToken):
        _move_ticket(session, desk, pr, PR_URL)
    if not desk.handed:
        return _finish(session, pr, done)
    session.job.facts |= {"pr": pr, "handed_over": pr["change"]}
    session.save()
    session.news.append(done)
    result = PR_URL if isinstance(desk.hub, NoToken) else "done"
    return desk.hand_over(f'Then call open_pr with the same title and reported="{result}".')


def _open_pull(session: Session, desk: Desk) -> "PullRequest | None":
    ws = session.ws
    if not (pull := desk.github and desk.github.find_pull(ws.branch or "")):
        return None
    if pull.state == "merged" and branches.contains(ws, pull.head_commit, merged.last_work(ws, "HEAD")):
        raise DmxError(f"This work is already merged: {pull.url}. close_ticket finishes the ticket.")
    return pull if pull.state == "open" else None


def _earlier_body(session: Session, open_pull: "PullRequest | None") -> str:
    """What the PR says now, people's edits included."""
    saved = (files.read_text(session.ticket.folder / PR_TEXT) or "").partition("\n")[2]
    return open_pull.body.replace("\r\n", "\n") if open_pull else saved


def _choose_base(
    session: Session, desk: Desk, open_pull: "PullRequest | None", given: str, earlier: str | None
) -> str:
    """The base that was asked for, else the open PR's, else the usual one."""
    ws = session.ws
    if given:
        if given == ws.branch or not branches.on_origin(ws, given):
            raise DmxError(f"A PR cannot go into {given}: origin has no other branch of that name.")
        if desk.github and open_pull and open_pull.base != given:
            desk.github.retarget(open_pull, given)
    return given or (open_pull.base if open_pull else earlier or session.ticket.target)


def _move_ticket(session: Session, desk: Desk, pr: Json, url: str | None) -> str:
    """A tracker's fault must not hide that the PR is out. check_pr_ready holds the loop for it."""
    key = session.ticket.spec.ticket
    if not key or pr["draft"] or (isinstance(desk.tracker, NoToken) and session.job.facts.get("in_review")):
        return ""
    try:
        moved = desk.move(key, "in-review")
        # GitHub links the issue itself, from the PR's footer.
        if desk.settings.ticketing == "jira":
            text = f"Pull request: {url}" if url else f"Ready for review on branch `{session.ws.branch}`."
            desk.comment(key, text, key=f"review {url or session.ws.branch}")
    except DmxError as error:
        return f"\n{key} was not brought up to date; open_pr tries again. {error}"
    return f"\n{key} is now {moved.status}." if moved else ""


def _take_report(session: Session, reported: str) -> str:
    """Record what the agent did through its own MCP servers."""
    facts, desk = session.job.facts, Desk(session.ws)
    if facts.get("handed_over") != session.content()["change"]:
        raise DmxError("No call was handed over for this code. Call open_pr without `reported`.")
    pr, lines = dict(facts["pr"]), []
    if isinstance(desk.hub, NoToken):
        number = _reported_number(session, desk, reported)
        pr |= {"number": number, "url": f"{desk.repository and desk.repository.url}/pull/{number}"}
        pr["reported"] = ["pr"]
        lines.append(f"PR into {pr['base']}, as reported (dmx has no token to check): {pr['url']}")
    if not isinstance(desk.tracker, NoToken):
        lines.append(_move_ticket(session, desk, pr, pr.get("url")).strip())
    elif (key := session.ticket.spec.ticket) and not pr["draft"]:
        facts["in_review"] = True
        lines.append(f"{key} is in review, as reported.")
    return _finish(session, pr, "\n".join(filter(None, lines)) or "Recorded.")


def _reported_number(session: Session, desk: Desk, reported: str) -> int:
    ws, address = session.ws, f"{desk.repository and desk.repository.url}/pull/"
    if not (found := re.fullmatch(rf"(?:#|{re.escape(address)})?([0-9]{{1,10}})/?", reported.strip(), re.I)):
        raise DmxError(f"`reported` must be the PR's number or its URL, like {address}12.")
    # GitHub shows each PR's head to plain git, which needs no token.
    head = ws.git.run("ls-remote", "origin", f"refs/pull/{int(found[1])}/head").split("\t")[0]
    if head and not (ws.git.commit_of(head) and tree.code_of(ws, head) == tree.code_of(ws, "HEAD")):
        raise DmxError(
            f"PR #{found[1]} is at other code than this branch. Check its number, and report again."
        )
    return int(found[1])


def _pr_run(session: Session) -> Run | None:
    run = session.job.live
    return run if run and rules.PR_SKILL in run.skills else None


def _record(session: Session, pr: Json) -> None:
    job = session.job
    job.facts["pr"] = dict(pr)
    job.facts.pop("handed_over", None)
    # A draft may go out in the middle of another loop, which then carries on with its files in place.
    if _pr_run(session) or not job.live:
        job.filed, job.holder().pr = True, dict(pr)
    session.save()


def _finish(session: Session, pr: Json, done: str) -> str:
    job, run, head = session.job, _pr_run(session), session.ws.head
    handed_over = job.facts.get("handed_over")
    if job.facts.get("in_review"):
        pr["reported"] = sorted({*pr.get("reported", ()), "ticket"})
    _record(session, pr)
    # Kept, so that a repeated report is harmless.
    job.facts["handed_over"] = handed_over
    session.save()
    if run and run.status == "paused" and run.pass_done:
        steps.retry(session)
    elif not job.live:
        commits.commit_records(session.ticket, job, "chore(dmx): record the PR")
        if session.ws.head != head:
            branches.push(session.ws)
    return done
