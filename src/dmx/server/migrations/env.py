"""Alembic's entry point. `dmx.server.database` supplies the connection, locked and in a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="dmx_schema")
context.run_migrations()
