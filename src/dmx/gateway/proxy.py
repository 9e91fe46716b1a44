"""The gateway as an ASGI app: who is asking, for what, may they, and what did it cost."""

import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge
from sqlalchemy import Engine
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from dmx.gateway import asks, policy
from dmx.gateway.asks import Api, Ask
from dmx.gateway.books import Charge, Entry, Open
from dmx.gateway.callers import MAX_LABEL, RUN_TOKEN_HOLDER, RUN_TOKEN_PREFIX, Caller, digest, is_label
from dmx.gateway.exchange import Exchange, respond
from dmx.gateway.lanes import DatabaseDown, Lane, Sql
from dmx.gateway.ledger import Ledger
from dmx.gateway.meter import Meter
from dmx.gateway.refusals import Refused
from dmx.gateway.settings import GatewaySettings
from dmx.gateway.tables import NANO
from dmx.gateway.upstream import Upstream

log = logging.getLogger("dmx.gateway")

MAX_BODY_BYTES = 32 * 2**20
# What may be posted, and how its usage is read. None is free.
_POSTS: dict[str, Api | None] = {
    "anthropic/v1/messages": "messages",
    "anthropic/v1/messages/count_tokens": None,
    "openai/v1/chat/completions": "chat",
    "openai/v1/responses": "responses",
    "openai/v1/responses/compact": "responses",
    "openai/v1/responses/input_tokens": None,
}
_GETS = re.compile(r"(anthropic|openai)/v1/models(/\w[\w.:@-]*)?", re.ASCII)


class Gateway:
    """Takes the part of the path after its mount point from `scope["path_params"]["path"]`.

    `token_holder` is the SQL that gives the role and name of the user whose API token has the `:digest`
    and is live at `:now`.
    """

    def __init__(
        self, db: Engine, settings: GatewaySettings, token_holder: str, registry: CollectorRegistry
    ) -> None:
        self._db, self._settings, self._token_holder = db, settings, token_holder
        self._limiter = policy.RateLimiter(settings.rate_limits)
        self._excess: dict[str, int] = {}
        self._dollars = Counter("dmx_gateway_cost_usd", "Cost charged.", registry=registry)
        self._refusals = Counter("dmx_gateway_refusals", "The gateway's errors.", ["kind"], registry=registry)
        self._open = Gauge("dmx_gateway_open_requests", "Requests under way.", registry=registry)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            self._upstreams = [Upstream(provider, self._settings) for provider in self._settings.providers]
            for upstream in self._upstreams:
                stack.push_async_callback(upstream.session.close)
            self._holders = Lane(self._db, self._find_holders)
            stack.push_async_callback(self._holders.close)
            self._ledger = Ledger(self._db, self._settings)
            stack.push_async_callback(self._ledger.stop)
            self._open.set_function(self._ledger.__len__)
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path_params"]["path"]
        try:
            await self._serve(path, scope, receive, send)
            return
        except DatabaseDown:
            refused = Refused("ledger", "The database is not answering, so nothing can be metered.", 5)
        except Refused as error:
            refused = error
        self._refusals.labels(refused.kind).inc()
        scope.setdefault("dmx.log", {})["refusal"] = refused.kind
        await respond(send, *refused.reply(anthropic=path.startswith("anthropic")))

    async def _serve(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        caller, token_digest = await self._identify(headers)
        scope["dmx.log"] = {"user": caller.user_name}
        posted = scope["method"] == "POST"
        if not (path in _POSTS if posted else scope["method"] == "GET" and _GETS.fullmatch(path)):
            served = ", ".join(f"POST {known}" for known in _POSTS)
            raise Refused("path", f"It serves only what it can meter: {served}, and GET of models.")
        self._limiter.take(caller)
        body = await _read_body(headers, receive)
        api = _POSTS.get(path)
        ask = asks.read(api, body) if posted else None
        for model in ask.models if ask else ():
            policy.check_model(self._settings, caller, model)
        format_name, _, target = path.partition("/v1")
        if query := scope["query_string"]:
            target += f"?{query.decode('latin-1')}"
        upstream = self._choose(format_name, ask)
        exchange = Exchange(scope, receive, send, upstream)
        try:
            if api and ask:
                job = self._plan(caller, token_digest, ask, upstream)
                scope["dmx.log"] |= {"model": job.entry.model, "id": job.entry.id}
                await self._metered(exchange, target, job, ask, Meter(api, ask), upstream)
            else:
                await exchange.relay(target, ask.body if ask else b"", None, _free)
        finally:
            exchange.close()

    async def _identify(self, headers: dict[bytes, bytes]) -> tuple[Caller, str]:
        # An agent may send a provider's key of its user's in one header, and the dmx token in the other.
        offered = (headers.get(b"authorization", b"").rpartition(b" ")[2], headers.get(b"x-api-key", b""))
        token = next((value.decode("latin-1") for value in offered if value.startswith(b"dmx")), "")
        query = RUN_TOKEN_HOLDER if token.startswith(RUN_TOKEN_PREFIX) else self._token_holder
        token_digest = digest(token)
        caller = await self._holders.read((query, token_digest)) if token else None
        if caller is None:
            raise Refused("token", "Send a valid dmx token as the API key. This one is unknown or has ended.")
        if caller.role == "viewer":
            raise Refused("role", "Using models needs the developer role, and yours is viewer.")
        if not caller.run and (b"x-dmx-repo" in headers or b"x-dmx-ticket" in headers):
            caller = caller._replace(
                repo=_label(headers, "x-dmx-repo"), ticket=_label(headers, "x-dmx-ticket")
            )
        return caller, token_digest

    @staticmethod
    def _find_holders(sql: Sql, jobs: list[tuple[str, str]]) -> list[Caller | None]:
        found = {job: sql.rows(job[0], {"digest": job[1], "now": time.time()}) for job in set(jobs)}
        return [Caller(*found[job][0]) if found[job] else None for job in jobs]

    def _choose(self, format_name: str, ask: Ask | None) -> Upstream:
        for upstream in self._upstreams:
            provider = upstream.provider
            if provider.format == format_name and (not ask or policy.matches(ask.models[0], provider.models)):
                return upstream
        wanted = f" for {ask.models[0]}" if ask else ""
        raise Refused("path", f"No {format_name} provider is set up{wanted}. See gateway.providers.")

    def _plan(self, caller: Caller, token_digest: str, ask: Ask, upstream: Upstream) -> Open:
        prices, model = upstream.prices, ask.models[0]
        budgets, priced = policy.budgets_of(self._settings, caller), prices.known(ask)
        if budgets and not priced:
            raise Refused(
                "unpriced",
                f"A budget applies, and no price is known for {' or '.join(ask.models)}. "
                "An admin can add one under gateway.prices.",
            )
        if_lost = Charge("lost", (ask.likely_input, 0, 0, 0), prices.likely_input(ask))
        most = prices.most(ask) + self._excess.get(model, 0)
        return Open(Entry(caller, model, priced, most, if_lost), budgets, token_digest)

    async def _metered(
        self, exchange: Exchange, target: str, job: Open, ask: Ask, meter: Meter, upstream: Upstream
    ) -> None:
        entry, settled = job.entry, False

        async def settle() -> None:
            nonlocal settled
            if settled:
                return
            settled = True
            billed = exchange.billable and not meter.refused
            charge = _charge(ask, meter, upstream) if billed else Charge("failed")
            self._dollars.inc(charge.cost / NANO)
            if charge.cost > entry.most:
                # Some providers bill more than a request's own limits allow. Hold that much more from now on.
                excess = charge.cost - upstream.prices.most(ask)
                self._excess[entry.model] = max(excess, self._excess.get(entry.model, 0))
                log.warning("a request cost more than was held", extra={"fields": {"id": entry.id}})
            await self._ledger.close(entry, charge)

        await self._ledger.open(job, exchange.gone)
        try:
            await exchange.relay(target, ask.body, meter, settle)
        finally:
            await settle()


def _charge(ask: Ask, meter: Meter, upstream: Upstream) -> Charge:
    parts = meter.used()
    columns = zip(
        *((used.input, used.cache_read, used.cache_write, used.output) for used in parts), strict=True
    )
    cost = upstream.prices.cost(ask, parts, meter.tier)
    return Charge("metered" if meter.exact else "estimated", tuple(map(sum, columns)), cost)


async def _free() -> None:
    pass


def _label(headers: dict[bytes, bytes], name: str) -> str:
    text = headers.get(name.encode(), b"").decode(errors="surrogateescape").strip()
    if not is_label(text):
        raise Refused("invalid", f"{name} must be UTF-8 text of at most {MAX_LABEL} characters.")
    return text


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    chunks, size, declared = [], 0, int(headers.get(b"content-length", 0))
    while max(size, declared) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise Refused("size", f"The body is larger than {MAX_BODY_BYTES:,} bytes.")
