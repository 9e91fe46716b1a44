"""Who did what. Entries are only ever added."""

import time
from typing import Any

from sqlalchemy import Connection, Engine, insert, select

from dmx.server.tables import audit_log


def record(connection: Connection, actor: str, action: str, subject: str, **detail: object) -> None:
    """Add an entry in the transaction of the deed itself, so that neither exists without the other."""
    connection.execute(
        insert(audit_log).values(at=time.time(), actor=actor, action=action, subject=subject, detail=detail)
    )


def latest(db: Engine, limit: int = 100) -> list[dict[str, Any]]:
    """The newest entries, newest first."""
    with db.connect() as connection:
        rows = connection.execute(select(audit_log).order_by(audit_log.c.id.desc()).limit(limit))
        return [dict(row) for row in rows.mappings()]
