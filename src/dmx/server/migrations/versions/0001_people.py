"""Users, their credentials and the audit log."""

from alembic import op
from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Text

revision = "people"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "users",
        Column("name", Text, primary_key=True),
        Column("role", Text, nullable=False),
        Column("created", Double, nullable=False),
    )
    op.create_table(
        "credentials",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("user_name", Text, ForeignKey("users.name", ondelete="CASCADE"), nullable=False, index=True),
        Column("created", Double, nullable=False),
        Column("expires", Double),
    )
    op.create_table(
        "audit_log",
        Column("id", Integer, primary_key=True),
        Column("at", Double, nullable=False),
        Column("actor", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("subject", Text, nullable=False),
        Column("detail", JSON, nullable=False),
    )
