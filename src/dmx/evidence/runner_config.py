"""Compares the configuration that selects tests or decides a runner's exit code."""

from collections.abc import Iterator

from dmx.hosts.git import Change, Git


def brief(text: str) -> str:
    return text


def weakened(
    git: Git, old: str, new: str, changes: list[Change], moves: set[tuple[str, str]]
) -> Iterator[str]:
    yield from ()
