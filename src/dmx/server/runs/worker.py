"""A worker: takes legs of runs from the DBOS queue, and recovers those of workers that have gone silent."""

import logging
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from sqlalchemy import delete, insert, select, update

from dmx.errors import DmxError
from dmx.project.workspace import digest
from dmx.server.people import DAY
from dmx.server.runs import claims
from dmx.server.runs.mirror import Mirror
from dmx.server.runs.records import Repo
from dmx.server.runs.sandbox import Sandbox, discard
from dmx.server.runs.service import Runs
from dmx.server.runs.tables import workers
from dmx.server.team import Team

if TYPE_CHECKING:
    from dmx.server.runs.workflows import Workflows

log = logging.getLogger("dmx.worker")

POLL_SECONDS = 0.2
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def default_id(team: Team, kind: str) -> str:
    """The same after a restart, so that a worker takes up its own runs at once."""
    host = re.sub(r"[^A-Za-z0-9.-]", "", socket.gethostname())[:60]
    return f"{kind}-{host}-{digest(str(team.data))[:6]}"


class Worker:
    def __init__(self, team: Team, name: str) -> None:
        if not _ID.fullmatch(name):
            raise DmxError(f"{name!r} cannot be a worker's id. Use up to 100 letters, digits and . _ -")
        self.team, self.id, self.settings = team, name, team.settings.runs
        self.folder = team.data / "workers" / name
        self.sandbox = Sandbox(self.settings.sandbox, team.data)
        self.stopping = threading.Event()
        self._mirrors: dict[tuple[str, str], Mirror] = {}
        self._beats: dict[str, tuple[float | None, float]] = {}

    def mirror(self, repo: Repo) -> Mirror:
        return self._mirrors.setdefault((repo.name, repo.url), Mirror(self.folder / "mirrors", repo))

    def work(self, ready: Callable[[], None] = lambda: None) -> None:
        """Until `stopping` is set. Steps under way are then stopped, and their runs queued again."""
        from dmx.server.runs import leg, workflows

        if fault := self.sandbox.fault():
            raise DmxError(fault)
        if not self.settings.sandbox.enabled:
            log.warning("the sandbox is off: runs can read and change all that this account can")
        with self._own_folder(), workflows.launched(self, lambda each: leg.take(self, each)) as queue:
            beat = min(2, self.settings.silent_seconds / 8)
            self._in_background(self._beat, beat)
            self._in_background(lambda: self._recover(queue), beat)
            self._in_background(lambda: self._tend(queue), 1)
            log.info("worker started", extra={"fields": {"worker": self.id}})
            ready()
            self.repeat(lambda: queue.enqueue(claims.admit(self.team.db, self.settings)), POLL_SECONDS)
        with self.team.db.begin() as connection:
            connection.execute(delete(workers).filter_by(id=self.id))

    def work_when_needed(self) -> None:
        """For the server's own worker. One that has no repos, such as a gateway, never loads DBOS."""

        def attempt() -> None:
            if not Runs(self.team).repos():
                return
            try:
                self.work()
            except DmxError as error:
                log.error("the built-in worker cannot start", extra={"fields": {"cause": str(error)}})
                retry = time.monotonic() + 60
                while time.monotonic() < retry and not self.stopping.wait(0.5):
                    claims.explain_wait(self.team.db, str(error))

        self.repeat(attempt, 0.5)

    def repeat(self, chore: Callable[[], object], seconds: float) -> None:
        """A chore's error boundary: a database that is away for a while must not end the worker."""
        while not self.stopping.is_set():
            try:
                chore()
            except Exception:
                log.exception("a worker's chore failed")
                self._beats.clear()
                self.stopping.wait(2)
            self.stopping.wait(seconds)

    def _in_background(self, chore: Callable[[], object], seconds: float) -> None:
        threading.Thread(target=self.repeat, args=(chore, seconds), daemon=True).start()

    @contextmanager
    def _own_folder(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            lock = FileLock(self.folder / "lock").acquire(0)
        except Timeout:
            raise DmxError(f"Worker {self.id} is running already. Give this one another --id.") from None
        with lock:
            discard(self.folder / "runs")
            wanted = {self.mirror(repo).folder for repo in Runs(self.team).repos()}
            for folder in set(self.folder.glob("mirrors/*")) - wanted:
                discard(folder)
            yield

    def _tend(self, queue: "Workflows") -> None:
        from dmx.server.runs import branches, pruning

        db, before = self.team.db, time.time() - self.settings.keep_days * DAY
        for repo in Runs(self.team).repos():
            if branches.take_turn(db, repo, self.settings.refresh_seconds):
                queue.prune(before)
                if branches.refresh(db, repo, self.mirror(repo)):
                    pruning.prune_saves(db, self.mirror(repo), before)

    def _beat(self) -> None:
        with self.team.db.begin() as connection:
            if not connection.execute(
                update(workers).filter_by(id=self.id).values(seen=time.time())
            ).rowcount:
                connection.execute(insert(workers).values(id=self.id, seen=time.time()))

    def _recover(self, queue: "Workflows") -> None:
        holders = queue.reconcile(claims.admitted(self.team.db)) - {self.id}
        with self.team.db.connect() as connection:
            seen = {row.id: row.seen for row in connection.execute(select(workers))}
        # Silence is timed on this machine's clock alone, since another's may be wrong.
        now, before = time.monotonic(), self._beats
        self._beats = {
            name: known
            if (known := before.get(name)) and known[0] == seen.get(name)
            else (seen.get(name), now)
            for name in holders
        }
        if silent := [
            n for n, (_, since) in self._beats.items() if now - since > self.settings.silent_seconds
        ]:
            log.warning("recovering the runs of silent workers", extra={"fields": {"workers": silent}})
            queue.recover(silent)
