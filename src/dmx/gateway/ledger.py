"""This server's side of the ledger: waiting for room in a budget, and keeping its open requests' leases."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Engine

from dmx.gateway.books import Blocked, Charge, Close, Entry, Open, Renew, post
from dmx.gateway.lanes import DatabaseDown, Lane
from dmx.gateway.refusals import Refused
from dmx.gateway.settings import GatewaySettings

log = logging.getLogger("dmx.gateway")

# Room that another server frees is found by asking again.
_POLL_SECONDS = 0.25


class Ledger:
    def __init__(self, engine: Engine, settings: GatewaySettings) -> None:
        self._settings = settings
        self._lane: Lane[Open | Close | Renew, Blocked | None] = Lane(
            engine, partial(post, settings.lease_seconds)
        )
        self._open: set[str] = set()
        self._unwritten: list[Close] = []
        self._freed = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep())

    def __len__(self) -> int:
        return len(self._open)

    async def open(self, job: Open, gone: Callable[[], bool]) -> None:
        """Returns once the request is on record, and must then be followed by `close`."""
        deadline = time.monotonic() + self._settings.wait_seconds
        while blocked := await self._lane.submit(job):
            if blocked.spent:
                raise Refused("budget", blocked.reason)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._freed.wait()
            if gone() or time.monotonic() > deadline:
                raise Refused("busy", f"{blocked.reason} Try again when they end.", retry_after=5)
        self._open.add(job.entry.id)

    async def close(self, entry: Entry, charge: Charge) -> None:
        """Returns once the charge is committed or, with the database down, kept to be tried again."""
        job = Close(entry, charge)
        try:
            await self._lane.submit(job)
        except DatabaseDown:
            self._unwritten.append(job)
        finally:
            self._open.discard(entry.id)
            self._freed.set()
            self._freed.clear()

    async def stop(self) -> None:
        self._keeper.cancel()
        await self._write_again()
        await self._lane.close()

    async def _keep(self) -> None:
        while True:
            try:
                await self._write_again()
                await self._lane.submit(Renew([*self._open]))
            except DatabaseDown as error:
                log.warning("the ledger cannot be written", extra={"fields": {"cause": str(error)}})
            await asyncio.sleep(self._settings.lease_seconds / 6)

    async def _write_again(self) -> None:
        jobs, self._unwritten = self._unwritten, []
        await asyncio.gather(*(self.close(*job) for job in jobs))
