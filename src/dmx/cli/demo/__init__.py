"""`dmx demo`."""

import tempfile
from pathlib import Path

import click


@click.command()
@click.option(
    "--dir", "folder", type=click.Path(path_type=Path), help="A new or empty folder for the project."
)
def demo(folder: Path | None) -> None:
    """Watch one ticket go from description to pushed branch, in a scratch project."""
    from dmx.cli.demo import walkthrough

    walkthrough.run(folder or Path(tempfile.mkdtemp(prefix="dmx-demo-"), "till"))
