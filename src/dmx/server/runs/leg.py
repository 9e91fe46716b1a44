"""A worker's side of taking a run to its next stop: all that needs a credential, and nothing else."""

import contextlib
import logging
import secrets
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from dmx.background.orders import Limits, Order
from dmx.errors import DmxError
from dmx.hosts import processes
from dmx.hosts.tracker import NoToken
from dmx.server.confined.box import Box, Message
from dmx.server.people import User
from dmx.server.runs import claims, repos
from dmx.server.runs.cell import Cell, Stopping
from dmx.server.runs.claims import Claim, Lost
from dmx.server.runs.metering import Metering
from dmx.server.runs.mirror import Saves
from dmx.server.runs.sandbox import discard
from dmx.server.runs.service import Runs
from dmx.server.runs.tracking import Tracking
from dmx.server.tables import users

if TYPE_CHECKING:
    from dmx.server.runs.worker import Worker

log = logging.getLogger("dmx.worker")

MAX_TRIES = 10
# The driver ends a run at its own time limit, with a save. This is for a driver that cannot.
_GRACE_SECONDS = 120
_MAX_MESSAGE_CHARS = 5000


def take(worker: "Worker", leg: claims.Leg) -> None:
    """The body of a workflow, and its error boundary. If it raises, the run is queued again."""
    fields = {"run": leg[0], "leg": leg[1], "worker": worker.id}
    try:
        claim = Claim(worker.team.db, leg, worker.id)
        try:
            ending = Leg(worker, claim).run()
        except Stopping:
            ending = {"status": "queued", "leg": leg[1] + 1, "tries": claim.run.tries - 1}
        except (DmxError, OSError) as error:
            ending = _waiting("error", str(error))
        except (Lost, DBAPIError):
            raise
        except Exception:
            log.exception("a run hit a bug", extra={"fields": fields})
            ending = _waiting("error", "dmx hit a bug. The worker's log has the details.")
        claim.release(**ending)
        log.info("run stopped", extra={"fields": fields | {"status": ending["status"]}})
    except Lost:
        log.info("run was cancelled or taken over", extra={"fields": fields})


def _waiting(stop: str, message: str, token: str = "") -> dict[str, Any]:
    token = token or secrets.token_hex(10)
    return {"status": "waiting", "stop": stop, "message": message[:_MAX_MESSAGE_CHARS], "token": token}


class Leg:
    def __init__(self, worker: "Worker", claim: Claim) -> None:
        self.worker, self.claim, self.row, team = worker, claim, claim.run, worker.team
        with team.db.connect() as connection:
            self.repo = repos.named(connection, self.row.repo)
            role = connection.scalar(select(users.c.role).filter_by(name=self.row.user))
        user = User(self.row.user, "developer" if self.row.source == "webhook" else role or "viewer")
        if not user.at_least("developer"):
            raise DmxError(f"{user.name}, who started this run, is no longer a developer here. Cancel it.")
        self.mirror = worker.mirror(self.repo)
        self.tracking = Tracking(claim, self.repo, self.mirror)
        self.metering = Metering(team, user, self.row.id, self.repo.name)
        self.decisions = Runs(team).decisions(self.row.id)
        self.cell = Cell(claim, worker.stopping, worker.settings.minutes * 60 + _GRACE_SECONDS)
        self.folder = worker.folder / "runs" / f"{self.row.id}-{claim.secret}"
        self.ticket, self.refused = self.row.ticket, ""

    def run(self) -> dict[str, Any]:
        """The run's columns at its next stop."""
        if self.worker.stopping.is_set():
            raise Stopping
        with contextlib.ExitStack() as stack:
            stack.callback(self.metering.end)
            stack.callback(discard, self.folder)
            sandbox, box = self.worker.sandbox, Box(self.folder / "box")
            order = self._prepare(box)
            borrowed = [self.mirror.folder / "objects", self.saves.folder / "objects"]
            command = [*sandbox.around(box.folder, borrowed), *processes.python("dmx.server.confined")]
            env = sandbox.environment(box.private, box.private) | {"DMX_HOSTS": "off"}
            stack.enter_context(self.cell.running(command, box.folder, env))
            self.cell.tell(order | {"objects": [*map(str, borrowed)]})
            while (ending := self._answer(*self.cell.hear())) is None:
                pass
            return ending

    def _prepare(self, box: Box) -> Message:
        row, settings, mirror = self.row, self.worker.settings, self.mirror
        self.saves = Saves(self.folder / "saved.git", mirror, f"{row.id}-{row.key}", self.claim.check)
        refs, default = mirror.update()
        if row.tries > 1:
            self.saves.take_over()
            self.cell.log(f"Worker {self.worker.id} goes on from the last saved step.")
        elif row.leg:
            self.saves.load()
        if row.tries > MAX_TRIES:
            raise DmxError(f"{MAX_TRIES} workers were lost while they had this run. See their logs.")
        if row.branch and not self.saves.facts:
            raise DmxError(f"{self.saves.ref} is gone from origin, and with it this run's work. Cancel it.")
        for folder in (box.private, box.home, box.temporary):
            folder.mkdir(parents=True)
        writable = [box.checkout, box.home, box.temporary]
        return {
            "order": self._order().to_json(),
            "metered": self.metering.enabled,
            "refs": refs,
            "default": default,
            "saved": self.saves.facts,
            "decision": self._unapplied(),
            "identity": {"name": settings.git_name, "email": settings.git_email},
            "env": self.worker.sandbox.environment(box.home, box.temporary),
            "prefix": self.worker.sandbox.within(box.folder, writable, [box.checkout / ".git"]),
        }

    def _unapplied(self) -> Message | None:
        """The last decision since the last save. An error may have stopped it, and been resumed."""
        since = takewhile(lambda each: each["at"] != self.saves.facts.get("decided"), self.decisions[::-1])
        return next((each for each in since if each["kind"] != "resume"), None)

    def _order(self) -> Order:
        row, repo, minutes = self.row, self.repo, self.worker.settings.minutes
        return Order(
            row.loop,
            row.description,
            ticket=f"gh-{row.issue}" if row.issue else "",
            agent=None if repo.agent_command else repo.agent,
            agent_command=repo.agent_command or None,
            model=repo.model or None,
            # Behind the gateway its budgets rule, since a person can renew those.
            limits=Limits(minutes=minutes, cost_usd=1e9)
            if self.metering.enabled
            else Limits(minutes=minutes),
        )

    def _answer(self, message: Message, pack: bytes) -> dict[str, Any] | None:
        reply: Message = {}
        match message:
            case {"say": "step", "loop": str(loop), "skill": str(skill)}:
                self.claim.update(stage=loop[:100], skill=skill[:100])
            case {"say": "meter", "loop": str(loop), "skill": str(skill), "ticket": str(ticket)}:
                reply = self.metering.begin(self.tracking.ticket or ticket, loop, skill)
            case {"say": "ticket", "asked": dict(asked)}:
                reply = self.tracking.start(asked)
            case {"say": "spent"}:
                reply = self.metering.spent()
            case {"say": "refused", "why": str(why)}:
                self.cell.log(why)
                self.refused = f"{why} "
            case {"say": "save", "view": dict(view), "stop": stop}:
                self._save(message, pack, view)
                if stop:
                    if message["pull"]:
                        self._publish(message["pull"])
                    return self._ending(stop, view)
            case {"say": "fault", "why": str(why)} if not self.saves.facts:
                return {"status": "failed", "message": why[:_MAX_MESSAGE_CHARS]}
            case {"say": "fault", "why": str(why)}:
                raise DmxError(why)
            case _:
                raise DmxError("The run's process sent a message that this worker does not know.")
        self.cell.tell(reply)
        return None

    def _save(self, state: Message, pack: bytes, view: Message) -> None:
        sent = (state["branch"], state["pushed"]) if state["pushed"] else None
        decided = self.decisions[-1]["at"] if self.decisions else 0
        self.saves.save(pack, state["tree"], state["head"], decided, sent)
        ticket = view["job_id"] if state["branch"] else ""
        facts = {
            "ticket": ticket,
            "branch": self.saves.facts.get("branch", state["branch"]),
            "title": view["summary"],
            "stage": view["loop"],
        }
        named = {key: str(value)[:300] for key, value in facts.items() if value}
        self.claim.update(view, **named, only_copy=bool(state["only_copy"]))
        if ticket and not self.ticket:
            self.ticket = named["ticket"]
            self.metering.name_ticket(self.tracking.ticket or self.ticket)

    def _ending(self, stop: Message, view: Message) -> dict[str, Any]:
        kind, reason = stop["kind"], str(view["problem"] or stop["reason"])
        if kind == "complete":
            return {"status": "done", "message": reason[:_MAX_MESSAGE_CHARS]}
        if stop["over_budget"]:
            return _waiting("budget", reason)
        if stop["question"]:
            return _waiting("question", str(stop["question"]))
        if kind == "waiting" and (gate := view["gate"]):
            return _waiting("gate", f"{self.refused}{gate['title']}", str(gate["token"])[:100])
        return _waiting("error", reason)

    def _publish(self, pull: Message) -> None:
        """Only after the branch was pushed under the lease. Repeating it updates the same PR and ticket."""
        branch, url = self.saves.facts["branch"], ""
        if self.repo.github:
            if isinstance(hub := repos.github(self.repo), NoToken):
                raise DmxError(f"{branch} is pushed, but this worker cannot open its PR. {hub.reason}")
            body = self.metering.with_cost(pull["body"], self.tracking.ticket or self.ticket)
            self.claim.check()
            commit, draft = self.saves.facts["pushed"], pull["draft"]
            url = hub.save_pull(branch, pull["base"], pull["title"], body, commit=commit, draft=draft).url
            self.claim.update(pr_url=url)
        if not pull["draft"]:
            self.tracking.review(branch, url)
