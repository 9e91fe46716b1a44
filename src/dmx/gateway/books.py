"""The ledger's transaction: let requests in, charge those that ended, and keep the counters in step.

A request is let in only while what is spent, plus the most that open requests can still cost, is under
each of its budgets. So the last one let in is the only one that can cross a budget.
"""

import itertools
import os
import time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from dmx.gateway.callers import Caller
from dmx.gateway.lanes import Sql, marks
from dmx.gateway.settings import Budget, Per, Period
from dmx.gateway.tables import LABELS, NANO, TOKENS

Outcome = Literal["open", "metered", "estimated", "lost", "failed"]
Key = tuple[str, str]

_OPENED = ("id", "day", "at", *LABELS, "model", "priced", "outcome", *TOKENS, "cost", "held")
_OPEN = f"INSERT INTO gateway_requests ({', '.join(_OPENED)}, lease)"
_CLOSE = (
    f"UPDATE gateway_requests SET outcome = ?, {' = ?, '.join(TOKENS)} = ?, cost = ?, held = 0, lease = NULL "
    "WHERE id = ?"
)


class Charge(NamedTuple):
    outcome: Outcome
    tokens: tuple[int, ...] = (0, 0, 0, 0)
    """In the order of TOKENS."""
    cost: int = 0


@dataclass(slots=True)
class Entry:
    caller: Caller
    model: str
    priced: bool
    most: int
    if_lost: Charge
    at: float = field(default_factory=time.time)
    day: str = field(default_factory=lambda: datetime.now(UTC).date().isoformat())
    # In order of time, so that new rows land at the end of the index.
    id: str = field(default_factory=lambda: f"{time.time_ns():x}{os.urandom(6).hex()}")


class Open(NamedTuple):
    entry: Entry
    budgets: list[Budget]
    token_digest: str


class Close(NamedTuple):
    entry: Entry
    charge: Charge


class Renew(NamedTuple):
    """Renew these requests' leases, and close as lost any request whose lease ran out."""

    ids: list[str]


class Blocked(NamedTuple):
    spent: bool
    """False if the rest of the budget is only held by open requests."""
    reason: str


@lru_cache(maxsize=8)
def _periods(day: str) -> dict[Period, tuple[str, str]]:
    """The name and first day of each period that holds this day. Weeks start on Monday."""
    today = date.fromisoformat(day)
    monday = (today - timedelta(today.weekday())).isoformat()
    return {
        "day": (day, day),
        "week": (f"week of {monday}", monday),
        "month": (day[:7], f"{day[:7]}-01"),
        "total": ("total", ""),
    }


@lru_cache(maxsize=4096)
def _keys(caller: Caller, day: str) -> dict[tuple[Per, Period], Key]:
    """Every counter that could cover a request. All that exist are kept up, whoever's settings made them."""
    return {
        (per, period): (scope, name)
        for per in get_args(Per)
        if (scope := caller.scope(per))
        for period, (name, _) in _periods(day).items()
    }


def post(lease_seconds: float, sql: Sql, jobs: list[Open | Close | Renew]) -> list[Blocked | None]:
    opens = [job for job in jobs if isinstance(job, Open)]
    closes = [job for job in jobs if isinstance(job, Close)]
    # Only a charge waits for the disk. It writes its request's row again if a crash took that.
    with sql.exclusive(durable=bool(closes)):
        batch = _Batch(sql, f"{sql.now} + {lease_seconds}")
        for job in jobs:
            if isinstance(job, Renew):
                closes = batch.renew(job.ids) + closes
        batch.load(opens, closes)
        for close in closes:
            batch.close(close)
        verdicts = [batch.open(job) if isinstance(job, Open) else None for job in jobs]
        batch.write()
    return verdicts


@dataclass(slots=True)
class _Counter:
    spent: int
    held: int
    forgiven: int


class _Batch:
    """Reads all that it needs, decides in memory, then writes: the same few statements for any size."""

    def __init__(self, sql: Sql, lease: str) -> None:
        self.sql, self.lease = sql, lease
        self.counters: dict[Key, _Counter] = {}
        self.stored: dict[str, tuple[int, int]] = {}
        """For each request that has a row: what it adds to `spent` and to `held`."""
        self.changed: set[Key] = set()
        self.opened: list[tuple[object, ...]] = []
        self.closed: list[tuple[object, ...]] = []
        self.refused: list[tuple[str, str, str]] = []

    def renew(self, ids: list[str]) -> list[Close]:
        renewal = f"UPDATE gateway_requests SET lease = {self.lease} WHERE id = ? AND lease IS NOT NULL"
        self.sql.each(renewal, [(id,) for id in ids])
        lost = []
        for id, day, cost, tokens, *labels in self.sql.rows(
            f"SELECT id, day, cost, input_tokens, {', '.join(LABELS)} FROM gateway_requests "
            f"WHERE lease < {self.sql.now} LIMIT 1000"
        ):
            charge = Charge("lost", (tokens, 0, 0, 0), cost)
            lost.append(Close(Entry(Caller("", *labels), "", True, 0, charge, day=day, id=id), charge))
        return lost

    def load(self, opens: list[Open], closes: list[Close]) -> None:
        entries = [job.entry for job in opens] + [job.entry for job in closes]
        if not entries:
            return
        ids = [entry.id for entry in entries]
        for id, outcome, cost, held in self.sql.rows(
            f"SELECT id, outcome, cost, held FROM gateway_requests WHERE id IN ({marks(ids)})", ids
        ):
            self.stored[id] = (0 if outcome == "open" else cost, held)
        keys = itertools.chain.from_iterable(_keys(entry.caller, entry.day).values() for entry in entries)
        scopes, periods = ([*set(column)] for column in zip(*keys, strict=True))
        for scope, period, *figures in self.sql.rows(
            "SELECT scope, period, spent, held, forgiven FROM gateway_counters "
            f"WHERE scope IN ({marks(scopes)}) AND period IN ({marks(periods)})",
            scopes + periods,
        ):
            self.counters[scope, period] = _Counter(*figures)
        for entry, budgets, _ in opens:
            for budget in budgets:
                key = _keys(entry.caller, entry.day)[budget.per, budget.span]
                if key not in self.counters:
                    self.counters[key] = self._start_counter(key, entry, budget)

    def _start_counter(self, key: Key, entry: Entry, budget: Budget) -> _Counter:
        labels = entry.caller.labels(budget.per) or {}
        # The repeated `<> ''` lets the database use its partial indexes.
        conditions = "".join(f" AND {column} = ? AND {column} <> ''" for column in labels if labels[column])
        conditions += "".join(f" AND {column} = ''" for column in labels if not labels[column])
        [(spent, held)] = self.sql.rows(
            "SELECT sum(CASE WHEN outcome = 'open' THEN 0 ELSE cost END), sum(held) FROM gateway_requests "
            f"WHERE day >= ?{conditions}",
            [_periods(entry.day)[budget.span][1], *filter(None, labels.values())],
        )
        counter = _Counter(int(spent or 0), int(held or 0), 0)
        self.sql.each(
            "INSERT INTO gateway_counters (scope, period, spent, held, forgiven) VALUES (?, ?, ?, ?, 0)",
            [(*key, counter.spent, counter.held)],
        )
        return counter

    def open(self, job: Open) -> Blocked | None:
        entry, busy = job.entry, None
        if entry.id in self.stored:
            return None
        for budget in job.budgets:
            counter = self.counters[_keys(entry.caller, entry.day)[budget.per, budget.span]]
            left = int(budget.usd * NANO) + counter.forgiven - counter.spent
            if left <= 0:
                reason = _spent(budget, entry.caller)
                if entry.caller.run:
                    self.refused.append((reason, budget.per, job.token_digest))
                return Blocked(True, reason)
            if counter.held >= left:
                busy = Blocked(
                    False, f"Requests under way may use the rest of {_name(budget, entry.caller)}."
                )
        if busy:
            return busy
        self._count(entry, 0, entry.most)
        self._add_row(entry)
        return None

    def close(self, job: Close) -> None:
        """Replaces whatever the row says, so a server that was taken for dead can still put it right."""
        entry, charge = job
        if entry.id not in self.stored:
            self._add_row(entry)
        self._count(entry, charge.cost, 0)
        self.closed.append((charge.outcome, *charge.tokens, charge.cost, entry.id))

    def _add_row(self, entry: Entry) -> None:
        _, tokens, cost = entry.if_lost
        head = (entry.id, entry.day, entry.at, *entry.caller[1:], entry.model, entry.priced, "open")
        self.opened.append((*head, *tokens, cost, entry.most))

    def _count(self, entry: Entry, spent: int, held: int) -> None:
        was_spent, was_held = self.stored.get(entry.id, (0, 0))
        self.stored[entry.id] = (spent, held)
        for key in _keys(entry.caller, entry.day).values():
            if counter := self.counters.get(key):
                counter.spent += spent - was_spent
                counter.held += held - was_held
                self.changed.add(key)

    def write(self) -> None:
        self.sql.each(
            f"{_OPEN} VALUES ({marks(_OPENED)}, {self.lease})",
            self.opened,
        )
        self.sql.each(_CLOSE, self.closed)
        self.sql.each(
            "UPDATE gateway_counters SET spent = ?, held = ? WHERE scope = ? AND period = ?",
            [(self.counters[key].spent, self.counters[key].held, *key) for key in self.changed],
        )
        self.sql.each("UPDATE gateway_tokens SET refusal = ?, refused_per = ? WHERE digest = ?", self.refused)


def _name(budget: Budget, caller: Caller) -> str:
    whom = " ".join((caller.scope(budget.per) or "").split())
    period = "" if budget.span == "total" else f" a {budget.span}"
    return f"the budget of ${budget.usd:f}{period} for {'the team' if whom == 'team' else whom}"


def _spent(budget: Budget, caller: Caller) -> str:
    renews = "" if budget.span == "total" else f", or it renews with the next {budget.span} (UTC)"
    return f"Nothing is left of {_name(budget, caller)}. An admin can raise it{renews}."
