"""`dmx server`, `dmx worker`, `dmx admin` and `dmx cost`."""

import getpass
import json
import signal
import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dmx.errors import DmxError

if TYPE_CHECKING:
    from dmx.gateway.reports import Report
    from dmx.server.people import Role
    from dmx.server.team import Team

_EXTRA = ("aiohttp", "alembic", "dbos", "genai_prices", "jinja2", "orjson", "prometheus_client", "sqlalchemy")
_ROLE = click.Choice(["viewer", "developer", "admin"])
_DAY = click.DateTime(["%Y-%m-%d"])
_COST_COLUMNS = {
    "requests": "Requests",
    "input_tokens": "Input",
    "cache_read_tokens": "Cache read",
    "cache_write_tokens": "Cache write",
    "output_tokens": "Output",
}

data_option = click.option(
    "--data",
    required=True,
    envvar="DMX_DATA",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The server's data folder.",
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def open_data(data: Path, *, create: bool = False) -> "AbstractContextManager[Team]":
    """Call this before importing from dmx.server, so that a missing extra is explained."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise DmxError(
            f"This command needs dmx's `server` extra ({missing[0]} is missing). "
            "Install dmx again with it: in dmx's source folder, pip install '.[server]'"
        )
    from dmx.server.team import open_team

    return open_team(data, create=create)


@click.command()
@data_option
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 picks a free one.  [default: 8400]")
def server(data: Path, host: str | None, port: int | None) -> None:
    """Run the team server. Its settings are in server.yaml in the data folder."""
    with open_data(data, create=True) as team:
        from dmx.server import logs, people
        from dmx.server.serve import serve

        def ready(url: str) -> None:
            click.echo(f"dmx server is listening on {url}")
            if not people.list_users(team.db):
                click.echo(f"Add the first user: dmx admin add-user NAME --role admin --data {data}")

        settings = team.settings
        logs.configure(settings.log_level, [provider.secret() for provider in settings.gateway.providers])
        serve(team, host or settings.host, settings.port if port is None else port, ready)


@click.command()
@data_option
@click.option("--id", "name", help="Keep it the same across restarts.  [default: from the host and --data]")
def worker(data: Path, name: str | None) -> None:
    """Work on the team server's runs. The data folder needs the server's server.yaml."""
    with open_data(data) as team:
        from dmx.server import logs
        from dmx.server.runs.worker import Worker, default_id

        logs.configure(team.settings.log_level)
        working = Worker(team, name or default_id(team, "worker"))
        for stop in (signal.SIGINT, signal.SIGTERM):
            # In a thread, since the signal may arrive while this one holds the event's lock.
            signal.signal(stop, lambda *_: threading.Thread(target=working.stopping.set).start())
        working.work(lambda: click.echo(f"dmx worker {working.id} is ready"))


@click.group()
def admin() -> None:
    """Manage the team server's users and repos. Works whether or not the server is running."""


@admin.command("add-user")
@click.argument("name")
@click.option("--role", type=_ROLE, default="developer", show_default=True)
@data_option
def add_user(name: str, role: "Role", data: Path) -> None:
    """Add a user, and print their sign-in link and API token."""
    with open_data(data, create=True) as team:
        from dmx.server import people

        people.add_user(team.db, actor(), name, role)
        click.echo(f"Added {name} as {role}.")
        _print_link(team, name)
        _print_token(team, name, None)


@admin.command("list")
@_json_option
@data_option
def list_users(as_json: bool, data: Path) -> None:
    """List users, their roles and the ids of their tokens."""
    with open_data(data) as team:
        from dmx.server import people

        users = people.list_users(team.db)
    if as_json:
        click.echo(json.dumps(users, indent=2))
        return
    rows = [(u["name"], u["role"], " ".join(token["id"] for token in u["tokens"])) for u in users]
    _print_table(("User", "Role", "Tokens"), rows)


@admin.command("set-role")
@click.argument("name")
@click.argument("role", type=_ROLE)
@data_option
def set_role(name: str, role: "Role", data: Path) -> None:
    """Change a user's role, for the tokens and sessions that they already have too."""
    with open_data(data) as team:
        from dmx.server import people

        people.set_role(team.db, actor(), name, role)
    click.echo(f"{name} is now {role}.")


@admin.command("new-link")
@click.argument("name")
@data_option
def new_link(name: str, data: Path) -> None:
    """Print a new sign-in link."""
    with open_data(data) as team:
        _print_link(team, name)


@admin.command("new-token")
@click.argument("name")
@click.option("--days", type=click.IntRange(1, 3650), help="Let it expire after this many days.")
@data_option
def new_token(name: str, days: int | None, data: Path) -> None:
    """Print a further API token."""
    with open_data(data) as team:
        _print_token(team, name, days)


@admin.command()
@click.argument("name")
@click.option("--token", metavar="ID", help="Only this token: its id from `list`, or the token itself.")
@data_option
def revoke(name: str, token: str | None, data: Path) -> None:
    """End all of a user's tokens, links and sessions, or one token."""
    with open_data(data) as team:
        from dmx.server import people

        count = people.revoke(team.db, actor(), name, token)
    click.echo(f"Revoked {count} of {name}'s credentials.")


@admin.command("remove-user")
@click.argument("name")
@data_option
def remove_user(name: str, data: Path) -> None:
    """Remove a user. What they did and spent stays on record."""
    with open_data(data) as team:
        from dmx.server import people

        people.remove_user(team.db, actor(), name)
    click.echo(f"Removed {name}.")


@admin.command("add-repo")
@click.argument("name")
@click.argument("url")
@click.option("--agent", default="claude", show_default=True, help="claude, codex, copilot or gemini.")
@click.option("--agent-command", default="", help="A shell command to run in place of an agent.")
@click.option("--model", default="", help="The agent's model.")
@click.option("--github", default="", metavar="OWNER/NAME", help="Where the URL does not tell.")
@click.option("--label", default="dmx", show_default=True, help="The label on an issue that starts a run.")
@data_option
def add_repo(data: Path, **given: Any) -> None:
    """Allow runs on a repo, or replace its entry."""
    with open_data(data, create=True) as team:
        from dmx.server.runs import repos
        from dmx.server.runs.records import Repo

        repo = repos.save(team.db, actor(), Repo(**given))
    click.echo(f"Registered {repo.name}." + (f" Its PRs go to {repo.github}." if repo.github else ""))


@admin.command("repos")
@_json_option
@data_option
def list_repos(as_json: bool, data: Path) -> None:
    """List the registered repos, and why any could not be fetched."""
    with open_data(data) as team:
        from dmx.server.runs.service import Runs

        repos = Runs(team).repos()
    if as_json:
        click.echo(json.dumps([vars(repo) for repo in repos], indent=2))
        return
    rows = [(r.name, r.url, r.agent_command or r.agent, r.github, r.fault) for r in repos]
    _print_table(("Repo", "URL", "Agent", "GitHub", "Fault"), rows)


@admin.command("remove-repo")
@click.argument("name")
@data_option
def remove_repo(name: str, data: Path) -> None:
    """Remove a repo whose runs have all ended. They stay on record."""
    with open_data(data) as team:
        from dmx.server.runs import repos

        repos.remove(team.db, actor(), name)
    click.echo(f"Removed {name}.")


@admin.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_option
def backup(file: Path, data: Path) -> None:
    """Copy the SQLite database to a new file, safely while the server runs."""
    with open_data(data) as team:
        from dmx.server import database

        database.back_up(team.db, file)
    click.echo(f"Wrote {file}.")


@admin.command("audit")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
@_json_option
@data_option
def show_audit(limit: int, as_json: bool, data: Path) -> None:
    """Show the audit log, newest first."""
    with open_data(data) as team:
        from dmx.server import audit

        entries = audit.latest(team.db, limit)
    if as_json:
        click.echo(json.dumps(entries, indent=2))
        return
    rows = [
        (
            f"{datetime.fromtimestamp(entry['at'], UTC):%Y-%m-%d %H:%M:%S}",
            entry["actor"],
            entry["action"],
            entry["subject"],
            " ".join(f"{key}={value}" for key, value in entry["detail"].items()),
        )
        for entry in entries
    ]
    _print_table(("Time (UTC)", "Who", "Action", "Subject", "Detail"), rows)


@click.command()
@click.option("--by", multiple=True, help="day, user, model, repo, ticket, loop, skill or run; or several.")
@click.option("--since", type=_DAY, help="The first day (UTC).")
@click.option("--until", type=_DAY, help="The last day (UTC).")
@click.option("--user", help="Only this user.")
@click.option("--repo", help="Only this repo.")
@click.option("--ticket", help="Only this ticket.")
@click.option("--run", help="Only this run.")
@_json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@data_option
def cost(
    by: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
    as_csv: bool,
    data: Path,
    **names: str | None,
) -> None:
    """Show what was spent through the gateway, by user unless --by says otherwise."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    with open_data(data) as team:
        from dmx.gateway import reports

        report = reports.report(
            team.db,
            reports.groups_in(by),
            since=since.date() if since else None,
            until=until.date() if until else None,
            only={group: name for group, name in names.items() if name is not None},
        )
    if as_json:
        click.echo(json.dumps(report.as_json(), indent=2))
    elif as_csv:
        click.echo(report.as_csv(), nl=False)
    else:
        _print_costs(report)


def _print_costs(report: "Report") -> None:
    total = dict.fromkeys(report.by, "") | {report.by[0]: "Total"} | vars(report.total)
    rows = [
        [row[group] or ("" if row is total else "-") for group in report.by]
        + [f"{row[key]:,}" for key in _COST_COLUMNS]
        + [f"{row['usd']:,.4f}"]
        for row in (*report.rows, total)
    ]
    _print_table([*map(str.title, report.by), *_COST_COLUMNS.values(), "USD"], rows, len(_COST_COLUMNS) + 1)
    if count := report.total.estimated_requests:
        click.echo(f"Estimated, being cut off or still under way: {count:,} of the requests.")
    if count := report.total.unpriced_requests:
        click.echo(f"Not in the cost, their model having no price: {count:,} of the requests.")


def actor() -> str:
    """The audit log's name for whoever runs an admin command. No user's name has a colon."""
    try:
        return f"shell:{getpass.getuser()}"
    except (KeyError, OSError):
        return "shell:unknown"


def _print_link(team: "Team", name: str) -> None:
    from dmx.server import people

    click.echo(
        f"Sign-in link (works once, within a day): {team.url}{people.new_link(team.db, actor(), name)}"
    )


def _print_token(team: "Team", name: str, days: int | None) -> None:
    from dmx.server import people

    click.echo(f"API token (shown only now): {people.new_token(team.db, actor(), name, days)}")


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]], figures: int = 0) -> None:
    """The last `figures` columns are aligned right. Control characters do not reach the terminal."""
    lines = [
        ["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = "<" * (len(header) - figures) + ">" * figures
    for line in lines:
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(line, aligns, widths, strict=True))
        click.echo("  ".join(cells).rstrip())
