"""The loop controls, and the terminal's side of a gate."""

import sys

import click

from dmx.cli.common import say, with_call
from dmx.engine.gate import Approval, Gate
from dmx.errors import DmxError
from dmx.operations import loops
from dmx.operations.call import Call


@click.command()
@click.argument("loop")
@click.argument("description", nargs=-1)
@with_call
def start(call: Call, loop: str, description: tuple[str, ...]) -> None:
    """Start a loop, and print its first skill."""
    say(loops.run_loop(call, loop, " ".join(description)))


@click.command()
@click.argument("skill")
@click.argument("output", nargs=-1)
@with_call
def advance(call: Call, skill: str, output: tuple[str, ...]) -> None:
    """Report the current skill as done."""
    say(loops.loop_advance(call, skill, " ".join(output)))


@click.command("continue")
@click.option("--waive", multiple=True, metavar="CHECK", help="Waive a failed check. The PR shows it.")
@click.option("--reason", default="", help="Why the check is waived.")
@click.option("--unattended", is_flag=True, help="For scripts: approve with no person. The PR says so.")
@with_call
def continue_(call: Call, waive: tuple[str, ...], reason: str, unattended: bool) -> None:
    """Show the gate and ask for your approval, or retry the checks."""
    gate = loops.peek(call) if unattended else loops.present(call)
    if gate is None or not (gate.needs_person or waive):
        say(loops.proceed(call, None))
    elif unattended:
        say(loops.proceed(call, Approval("unattended", gate.token, waive=dict.fromkeys(waive, reason))))
    else:
        say(ask(call, gate, dict.fromkeys(waive, reason)))


@click.command()
@click.argument("reason", nargs=-1, required=True)
@with_call
def reject(call: Call, reason: tuple[str, ...]) -> None:
    """Have the last skill redone, with your feedback."""
    say(loops.loop_reject(call, " ".join(reason)))


@click.command()
@with_call
def cancel(call: Call) -> None:
    """End the run. It does not count as passed."""
    say(loops.loop_cancel(call))


def ask(call: Call, gate: Gate, waive: dict[str, str]) -> str:
    """Put a gate to the person at this terminal."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise DmxError(
            "Only a person can approve this, and there is no terminal here. They run `dmx continue` in one."
        )
    title, _, rest = gate.text().partition("\n")
    say(title, bold=True)
    say(rest)
    if gate.failed and not waive:
        say("To waive a check: dmx continue --waive CHECK --reason TEXT", dim=True)
    waive = {name: reason or click.prompt(f"Why waive {name}?") for name, reason in waive.items()}
    if not click.confirm(f"Approve, and waive {', '.join(waive)}?" if waive else "Approve?"):
        return "Not approved. To send it back with feedback: dmx reject REASON"
    return loops.proceed(Call(call.root), Approval("terminal", gate.token, waive=waive))
