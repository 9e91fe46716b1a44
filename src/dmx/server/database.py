"""Opening the database, and bringing its schema up to date."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from dmx.errors import DmxError

SQLITE_FILE = "dmx.sqlite"
BUSY_SECONDS = 30
IDLE_TRANSACTION_SECONDS = 15


def connect(data: Path, postgres_url: str | None) -> Engine:
    """The migrated database: Postgres if there is a URL, else SQLite in the data folder."""
    engine = _postgres(postgres_url) if postgres_url else _sqlite(data / SQLITE_FILE)
    try:
        # SQLite does not wait for its turn when two processes switch a new file to WAL at once.
        with FileLock(data / "schema.lock", mode=0o600), locked(engine, "schema") as connection:
            _migrate(connection)
    except DBAPIError as error:
        where = engine.url.set(query={}).render_as_string(hide_password=True)
        cause = str(error.orig).strip().partition("\n")[0]
        raise DmxError(f"Cannot use the database {where}: {cause}. Fix that and try again.") from None
    return engine


@contextmanager
def locked(engine: Engine, name: str) -> Iterator[Connection]:
    """A transaction that no other of this name overlaps, on any machine. For reading, then writing."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))
        yield connection


def back_up(engine: Engine, target: Path) -> None:
    """A consistent copy of SQLite's file, which a plain copy of a live one is not."""
    if engine.dialect.name != "sqlite":
        raise DmxError("This server's data is in Postgres. Back it up with pg_dump.")
    try:
        target.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise DmxError(f"Cannot create {target}: {error.strerror}. Name a new file.") from None
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(target.resolve()),))
    except DBAPIError as error:
        target.unlink()
        raise DmxError(f"The backup failed: {error.orig}. Fix that and try again.") from None


def _postgres(url: str) -> Engine:
    try:
        address = make_url(url).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        address = None
    # With a bare @ in the password, the rest of the password is read as the host, and would be printed.
    if address is None or "@" in (address.host or "") + (address.database or ""):
        raise DmxError("database_url is not a valid URL. Percent-encode characters such as @ in a password.")
    engine = create_engine(
        address, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 10}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # A process that froze inside a transaction must not keep its locks from the others.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'")
        connection.commit()

    return engine


def _sqlite(path: Path) -> Engine:
    # SQLite gives its journal files the mode of this one. Closing an existing file would drop its locks.
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)), hide_parameters=True, connect_args={"timeout": BUSY_SECONDS}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        for pragma in ("journal_mode=WAL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def newest_revision() -> str:
    """Migrations form one line, and each file is named NUMBER_REVISION.py."""
    return max((Path(__file__).parent / "migrations" / "versions").glob("*.py")).stem.partition("_")[2]


def _migrate(connection: Connection) -> None:
    # Alembic stays in memory once imported, and is a tenth of the server's size.
    if inspect(connection).has_table("dmx_schema"):
        applied = connection.exec_driver_sql("SELECT version_num FROM dmx_schema").scalars().all()
        if applied == [newest_revision()]:
            return
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "dmx.server:migrations")
    try:
        command.upgrade(config, "heads")
    except CommandError as error:
        raise DmxError(f"The database was written by a newer dmx ({error}). Upgrade dmx here.") from None
