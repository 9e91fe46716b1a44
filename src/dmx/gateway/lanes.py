"""Database work on a request's path: a thread with a connection of its own, which takes work in batches.

It speaks plain SQL to the driver, in the subset that SQLite and Postgres share. Going through SQLAlchemy
would cost more than all the rest of a request.
"""

import asyncio
import contextlib
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from dmx.errors import DmxError

Job = TypeVar("Job")
Result = TypeVar("Result")
Values = Sequence[object] | Mapping[str, object]

_MOST_AT_ONCE = 200
_LEDGER_LOCK = 0x646D78_6777


class DatabaseDown(DmxError):
    pass


@lru_cache(maxsize=512)
def _for_psycopg(statement: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", statement).replace("?", "%s")


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


class Sql:
    """A connection. Statements take `?` or `:name`."""

    def __init__(self, engine: Engine) -> None:
        pooled: Any = engine.raw_connection()
        self._connection: Any = pooled.driver_connection
        pooled.detach()
        self._pooled = pooled
        self._sqlite = engine.dialect.name == "sqlite"
        if self._sqlite:
            self._connection.isolation_level = None
            # A commit is then handed to the system, and survives a kill, without waiting for the disk.
            self._connection.execute("PRAGMA synchronous=NORMAL")
        else:
            self._connection.autocommit = True
            # A frozen server must not keep the others out of the ledger.
            self._connection.execute("SET idle_in_transaction_session_timeout = '10s'")
        self._cursor = self._connection.cursor()
        # The database's clock, so that servers agree on leases whatever their own say.
        self.now = "((julianday('now') - 2440587.5) * 86400)" if self._sqlite else "date_part('epoch', now())"

    def rows(self, statement: str, values: Values = ()) -> list[Any]:
        self._cursor.execute(statement if self._sqlite else _for_psycopg(statement), values)
        return self._cursor.fetchall()  # type: ignore[no-any-return]

    def each(self, statement: str, rows: Sequence[Values]) -> None:
        if rows:
            self._cursor.executemany(statement if self._sqlite else _for_psycopg(statement), rows)

    @contextlib.contextmanager
    def exclusive(self, *, durable: bool) -> Iterator[None]:
        """A transaction that overlaps no other server's. After an error the lane drops the connection.

        Unless it is `durable`, Postgres shows the commit at once and takes it to disk a moment later.
        """
        hurry = "" if durable else "SET LOCAL synchronous_commit = off; "
        lock = f"BEGIN; {hurry}SELECT pg_advisory_xact_lock({_LEDGER_LOCK})"
        self._cursor.execute("BEGIN IMMEDIATE" if self._sqlite else lock)
        yield
        self._cursor.execute("COMMIT")

    def close(self) -> None:
        self._pooled.close()


class Lane(Generic[Job, Result]):
    """Jobs that arrive while one batch runs form the next, so under load many share a commit.

    `work` must be safe to repeat: after a database error it is tried once more, on a new connection.
    """

    def __init__(self, engine: Engine, work: Callable[[Sql, list[Job]], Sequence[Result]]) -> None:
        self._engine, self._work = engine, work
        self._errors = (engine.dialect.loaded_dbapi.Error, DBAPIError)
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[tuple[Job, asyncio.Future[Result]] | None] = queue.SimpleQueue()
        self._sql: Sql | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> asyncio.Future[Result]:
        """The job runs even if its future is cancelled."""
        future = self._loop.create_future()
        self._queue.put((job, future))
        return future

    async def read(self, job: Job) -> Result:
        """For a lane that only reads. SQLite's readers wait for no writer and no network, so it is quicker
        to ask it here than to wake the thread."""
        if self._engine.dialect.name == "sqlite":
            return self._attempt([job], again=True)[0]
        return await self.submit(job)

    async def close(self) -> None:
        """Waits for the jobs submitted so far."""
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        closing = False
        while not closing:
            taken = [self._queue.get()]
            while len(taken) < _MOST_AT_ONCE and not self._queue.empty():
                taken.append(self._queue.get())
            closing = None in taken
            if batch := [item for item in taken if item]:
                try:
                    results: Sequence[Result | Exception] = self._attempt(
                        [job for job, _ in batch], again=True
                    )
                except Exception as error:  # Raised again where each job is awaited.
                    self._disconnect()
                    results = [error] * len(batch)
                self._loop.call_soon_threadsafe(_deliver, [future for _, future in batch], results)
        self._disconnect()

    def _attempt(self, jobs: list[Job], *, again: bool) -> Sequence[Result]:
        try:
            self._sql = self._sql or Sql(self._engine)
            return self._work(self._sql, jobs)
        except self._errors as error:
            self._disconnect()
            if not again:
                raise DatabaseDown(str(error).partition("\n")[0]) from None
        return self._attempt(jobs, again=False)

    def _disconnect(self) -> None:
        if self._sql:
            self._sql.close()
        self._sql = None


def _deliver(futures: list[asyncio.Future[Result]], results: Sequence[Result | Exception]) -> None:
    for future, result in zip(futures, results, strict=True):
        if future.cancelled():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
