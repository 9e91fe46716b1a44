"""The gateway's ledger, budget counters and run tokens."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text, text

revision = "gateway"
down_revision = "people"

_LABELS = ("user_name", "repo", "ticket", "run", "loop", "skill")
_FIGURES = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost", "held")


def upgrade() -> None:
    op.create_table(
        "gateway_requests",
        Column("id", Text, primary_key=True),
        Column("day", Text, nullable=False, index=True),
        Column("at", Double, nullable=False),
        *(Column(name, Text, nullable=False) for name in (*_LABELS, "model")),
        Column("priced", Boolean, nullable=False),
        Column("outcome", Text, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in _FIGURES),
        Column("lease", Double),
    )
    for column, condition in (("lease", "IS NOT NULL"), ("ticket", "<> ''"), ("run", "<> ''")):
        where = text(f"{column} {condition}")
        name = f"ix_gateway_requests_{column}"
        op.create_index(name, "gateway_requests", [column], sqlite_where=where, postgresql_where=where)
    op.create_table(
        "gateway_counters",
        Column("scope", Text, primary_key=True),
        Column("period", Text, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("spent", "held", "forgiven")),
    )
    op.create_table(
        "gateway_tokens",
        Column("digest", Text, primary_key=True),
        Column("role", Text, nullable=False),
        *(Column(name, Text, nullable=False, index=name == "run") for name in _LABELS),
        Column("created", Double, nullable=False),
        Column("expires", Double, nullable=False),
        Column("refusal", Text),
        Column("refused_per", Text),
    )
