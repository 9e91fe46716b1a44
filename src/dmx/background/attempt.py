"""One run of an agent, from its launch until nothing of it is left."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO

from dmx.background import agents
from dmx.background.agent_output import Outcome
from dmx.background.desk import Desk, Lines
from dmx.background.orders import Hooks, Next, Order
from dmx.background.progress import Progress
from dmx.errors import DmxError
from dmx.evidence import environment, masking, runners
from dmx.hosts import confinement, processes
from dmx.mcp import relay
from dmx.project.workspace import Workspace

POLL_SECONDS = 0.01
MAX_LINE_BYTES = 4_000_000
MAX_OUTPUT_BYTES = 200_000_000


def adapter_for(order: Order, name: str | None, ws: Workspace) -> agents.Adapter:
    if order.agent_command:
        return agents.shell(order.agent_command)
    installed = (each for each in agents.ADAPTERS if shutil.which(each, path=ws.env.get("PATH", "")))
    if not (name := name or next(installed, None)):
        raise DmxError(
            f"No coding agent is installed ({', '.join(agents.ADAPTERS)}). Add one, or use --agent-command."
        )
    return agents.named(name)


class Attempt:
    def __init__(self, ws: Workspace, order: Order, progress: Progress, hooks: Hooks, step: Next) -> None:
        self.ws, self.order, self.progress, self.hooks, self.step = ws, order, progress, hooks, step
        self.adapter = adapter_for(order, step.agent, ws)
        self.metered = False
        self.refusal = ""
        """Why the agent's last call to a mechanic failed, if it did."""

    def run(self, prompt: str, budget_usd: float, must_stop: Callable[[], bool]) -> Outcome:
        """Raises DmxError if the agent cannot be started."""
        metering = self.hooks.meter(self.step.loop, self.step.skill) if self.hooks.meter else nullcontext()
        with metering as meter:
            outcome = self._run(prompt, budget_usd, must_stop, meter.gateway if meter else None)
            if not meter:
                return outcome
            self.metered = True
            read, written, cost = meter.spent()
        return replace(outcome, input_tokens=read, output_tokens=written, cost_usd=cost)

    def _run(
        self, prompt: str, budget_usd: float, must_stop: Callable[[], bool], gateway: agents.Gateway | None
    ) -> Outcome:
        ws, mark = self.ws, self.progress.agent_mark or ""
        with tempfile.TemporaryDirectory(
            "", "dmx-step-", self.hooks.scratch, ignore_cleanup_errors=True
        ) as at:
            folder, env = Path(at), self._environment(Path(at))
            inside = {name: env[name] for name in (relay.ADDRESS, confinement.INSIDE)}
            server = agents.Mechanics([*processes.python("dmx"), "serve"], inside)
            tests = runners.detect(ws.root, ws.settings.test_command)
            task = agents.Task(prompt, ws.root, folder, server, tests, self.step.model, gateway, budget_usd)
            launch = self.adapter.launch(task, env)
            with (
                Desk(ws, folder, self.order, self.progress, self.hooks) as desk,
                (folder / "output").open("xb") as out,
                (folder / "output").open("rb") as output,
            ):
                try:
                    with processes.watched(
                        launch.argv, cwd=ws.root, env=launch.env, stdin=launch.stdin, stdout=out, mark=mark
                    ) as child:
                        why = self._watch(child.poll, desk, output, must_stop, launch.env)
                finally:
                    processes.stop_tree(None, mark)
                output.seek(0)
                lines = (line.decode(errors="replace") for line in output)
                outcome = self.adapter.outcome(task, lines, child.returncode if why is None else None)
                self.refusal = desk.refusal
        problem = masking.mask(why or outcome.problem or "", launch.env) or None
        return replace(outcome, text=masking.mask(outcome.text, launch.env), problem=problem)

    def _watch(
        self,
        exit_code: Callable[[], int | None],
        desk: Desk,
        output: IO[bytes],
        must_stop: Callable[[], bool],
        env: dict[str, str],
    ) -> str | None:
        """Serve the agent until it exits. Otherwise, why it has to be stopped."""
        lines, heard, size = Lines(output, MAX_LINE_BYTES), time.monotonic(), 0
        silence, name = self.order.limits.silence_minutes, self.adapter.name
        while True:
            ended = exit_code() is not None
            for doing in filter(None, map(self.adapter.progress, list(lines)[-20:])):
                self.hooks.doing(masking.mask(doing, env))
            if ended:
                return None
            if desk.serve() or output.tell() > size:
                heard, size = time.monotonic(), output.tell()
            if must_stop():
                return f"{name} was stopped."
            if size > MAX_OUTPUT_BYTES:
                return f"{name} printed more than {MAX_OUTPUT_BYTES:,} bytes, and was stopped."
            if time.monotonic() - heard > silence * 60:
                return f"{name} was silent for {silence:g} minutes (--max-silence), and was stopped."
            time.sleep(POLL_SECONDS)

    def _environment(self, folder: Path) -> dict[str, str]:
        env = environment.project_env(self.ws.root, self.ws.env)
        # Last on the path, so that `dmx` is found and the project's own programs are not hidden.
        env["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
        env |= {relay.ADDRESS: str(folder), "DMX_LOOP": self.step.loop, "DMX_SKILL": self.step.skill}
        return env | {name: os.environ[name] for name in self.adapter.login if name in os.environ}
