"""Mounts the hosted MCP endpoint, and keeps its shared sources fresh."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive, Scope, Send

from dmx.server import shared
from dmx.server.access import Access
from dmx.server.metrics import Metrics
from dmx.server.routing import Feature, Raw, Route
from dmx.server.team import Team


def feature(team: Team, _metrics: Metrics) -> Feature:
    fetched = asyncio.Event()

    async def endpoint(scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK takes most of a second to import, and many servers never need it.
        hosted = await asyncio.to_thread(importlib.import_module, "dmx.server.hosted.protocol")
        await fetched.wait()
        await hosted.answer(team, scope["dmx.identity"].user, scope, receive, send)

    async def refresh() -> None:
        while True:
            try:
                await asyncio.to_thread(shared.sync, team.data, team.settings.shared_sources)
            finally:
                fetched.set()
            await asyncio.sleep(team.settings.runs.refresh_seconds)

    @asynccontextmanager
    async def refreshing() -> AsyncIterator[None]:
        task = asyncio.create_task(refresh())
        try:
            yield
        finally:
            task.cancel()

    return Feature([Route("GET POST DELETE", "/mcp", Access("viewer"), Raw(endpoint))], refreshing)
