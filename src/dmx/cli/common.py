"""What commands share."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dmx.operations import registry
from dmx.operations.call import Call

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_call(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--workspace-root`, and a `Call` as its first argument."""

    @click.option("--workspace-root", type=click.Path(path_type=Path), help="The project, if not here.")
    @functools.wraps(function)
    def command(workspace_root: Path | None, **arguments: Any) -> None:
        function(Call(workspace_root), **arguments)

    return command


def say(text: str, **style: Any) -> None:
    """Print text from the repo or an agent. Its control codes could hide part of a gate, so they go."""
    text = _CONTROL.sub("", text)
    click.echo(click.style(text, **style) if style else text)


def say_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, default=vars))


def command_for(name: str, shown_as: str = "") -> click.Command:
    """An operation as a command. Its first argument is positional, and so is any other that is required."""
    operation = registry.find(name)

    def run(call: Call, **arguments: Any) -> None:
        say(operation(call, **arguments))

    command = with_call(run)
    for position, each in reversed(list(enumerate(registry.parameters(operation)))):
        flag = each.name.replace("_", "-")
        kind = click.Choice(each.choices) if each.choices else str if each.kind is list else each.kind
        if each.required:
            command = click.argument(each.name, type=kind)(command)
        elif each.kind is bool:
            command = click.option(f"--{flag}/--no-{flag}", default=each.default, show_default=True)(command)
        elif position == 0 and each.kind is not list:
            command = click.argument(each.name, type=kind, default=each.default)(command)
        else:
            command = click.option(f"--{flag}", type=kind, default=each.default, multiple=each.kind is list)(
                command
            )
    return click.command(shown_as or name.replace("_", "-"), help=operation.__doc__)(command)
