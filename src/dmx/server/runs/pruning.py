"""Removing what ended runs leave on origin."""

import re

from sqlalchemy import Engine, select

from dmx.server.runs.mirror import SAVES, Mirror
from dmx.server.runs.records import LIVE
from dmx.server.runs.tables import runs

_LOOKED_AT = 10_000
_A_PUSH = 200


def prune_saves(db: Engine, mirror: Mirror, before: float) -> None:
    """Delete the refs of runs that ended before this time, unless one is the only copy of some work."""
    listed = mirror.git.run("ls-remote", "--", mirror.url, f"{SAVES}*")
    saved = {(int(run), key) for run, key in re.findall(rf"(?m)\t{SAVES}(\d{{1,9}})-(\w+)$", listed)}
    newest = sorted(run for run, _ in saved)[-_LOOKED_AT:]
    query = select(runs.c.id, runs.c.key).filter_by(only_copy=False)
    with db.connect() as connection:
        ended = connection.execute(
            query.where(runs.c.id.in_(newest), runs.c.status.not_in(LIVE), runs.c.updated < before)
        )
        # The key tells this server's refs from those of another that uses the same origin.
        spare = [f":{SAVES}{run}-{key}" for run, key in ended if (run, key) in saved]
    if spare:
        mirror.git.run("push", "--quiet", "--", mirror.url, *spare[:_A_PUSH])
