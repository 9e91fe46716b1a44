"""Repos, their runs and tickets, and workers."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, Text

revision = "runs"
down_revision = "gateway"


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "repos",
        Column("name", Text, primary_key=True),
        *_texts("url", "agent", "agent_command", "model", "github", "label", "fault"),
        Column("refreshed", Double, nullable=False),
    )
    op.create_table(
        "tickets",
        Column("repo", Text, ForeignKey("repos.name", ondelete="CASCADE"), primary_key=True),
        Column("branch", Text, primary_key=True),
        *_texts("job", "title", "author", "loop", "status"),
        Column("updated", Double, nullable=False),
        Column("done", Integer, nullable=False),
        Column("total", Integer, nullable=False),
    )
    op.create_table(
        "workers",
        Column("id", Text, primary_key=True),
        Column("seen", Double, nullable=False),
    )
    _runs()
    _parts_of_runs()


def _runs() -> None:
    op.create_table(
        "runs",
        Column("id", Integer, primary_key=True),
        *_texts("key", "repo", "user", "source", "loop", "description", "title", "status", "stop", "message"),
        *_texts("token", "ticket", "branch", "stage", "skill", "pr_url", "worker", "claim"),
        Column("issue", Integer),
        Column("tracked", Text, nullable=False),
        Column("only_copy", Boolean, nullable=False),
        Column("delivery", Text, unique=True),
        Column("leg", Integer, nullable=False),
        Column("admitted", Boolean, nullable=False),
        Column("tries", Integer, nullable=False),
        Column("created", Double, nullable=False),
        Column("updated", Double, nullable=False),
    )
    op.create_index("runs_by_status", "runs", ["status", "id"])
    op.create_index("runs_by_wait", "runs", ["status", "updated"])
    op.create_index("runs_by_repo", "runs", ["repo", "id"])
    op.create_index("runs_by_user", "runs", ["user", "id"])
    op.create_index("runs_by_issue", "runs", ["repo", "issue"])


def _parts_of_runs() -> None:
    op.create_table(
        "run_views",
        Column("run", Integer, ForeignKey("runs.id"), primary_key=True, autoincrement=False),
        Column("records", JSON, nullable=False),
        Column("view", JSON, nullable=False),
    )
    op.create_table(
        "run_logs",
        Column("id", Integer, primary_key=True),
        Column("run", Integer, ForeignKey("runs.id"), nullable=False),
        Column("text", Text, nullable=False),
    )
    op.create_index("run_logs_by_run", "run_logs", ["run", "id"])
    op.create_table(
        "run_decisions",
        Column("id", Integer, primary_key=True),
        Column("run", Integer, ForeignKey("runs.id"), nullable=False, index=True),
        Column("at", Double, nullable=False),
        *_texts("by", "kind", "token"),
        Column("detail", JSON, nullable=False),
    )
