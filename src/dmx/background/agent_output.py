"""What an agent's output says: its answer, what it used, why it failed, and what it is doing now."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_TEXT = 20_000  # Characters of an answer that are kept, from its end.
_PROGRESS_WIDTH = 120
_SIGNED_OUT = re.compile(
    r"\b401\b|not logged in|/login|no authentication|authentication[ _]failed|set an auth method"
    r"|api key not valid|invalid api key",
    re.I,
)
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Outcome:
    ok: bool
    text: str = ""
    input_tokens: int = 0  # Cached ones included.
    output_tokens: int = 0
    cost_usd: float | None = None
    problem: str | None = None

    @property
    def hopeless(self) -> bool:
        """Whether another attempt would fail the same way."""
        return bool(re.match(r"[\w ]+ is not (installed|signed in)", self.problem or ""))


class Event(NamedTuple):
    """What one line of output adds."""

    text: str | None = None  # The answer so far.
    more: str = ""  # A piece to add to it.
    doing: str = ""
    error: str = ""  # Counts only if the agent does not get to finish.
    finished: bool = False
    tokens: tuple[int, int] | None = None
    cost: float | None = None


class Format(NamedTuple):
    parse: Callable[[dict[str, Any]], Event] | None  # None for plain text.
    sign_in: str = ""


def _using(tool: str, arguments: object) -> str:
    given = arguments if isinstance(arguments, dict) else {}
    subject = next((given[key] for key in ("command", "file_path", "path", "pattern") if key in given), "")
    return f"{tool} {subject}"


def _claude(line: dict[str, Any]) -> Event:
    match line:
        case {"type": "assistant", "message": {"content": [*_, {"name": str(tool), "input": arguments}]}}:
            return Event(doing=_using(tool, arguments))
        case {"type": "assistant", "message": {"content": [*_, {"text": str(text)}]}}:
            return Event(text=text, doing=text)
        case {"subtype": "api_retry"}:
            error = f"{line.get('error_status') or 'no reply'} {line.get('error')}"
            return Event(error=error, doing=f"Retrying: {error}")
        case {"type": "result", "usage": dict(usage)}:
            kinds = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
            tokens = sum(usage.get(kind) or 0 for kind in kinds), usage.get("output_tokens") or 0
            spent = Event(tokens=tokens, cost=line.get("total_cost_usd"))
            if line.get("is_error"):
                return spent._replace(error=str(line.get("result") or line.get("errors") or line["subtype"]))
            return spent._replace(text=line.get("result"), finished=True)
    return Event()


def _codex(line: dict[str, Any]) -> Event:
    match line:
        case {"type": "item.started", "item": {"command": str(command)}}:
            return Event(doing=command)
        case {"type": "item.started", "item": {"tool": str(tool)}}:
            return Event(doing=tool)
        case {"type": "item.completed", "item": {"changes": [{"path": str(path)}, *_]}}:
            return Event(doing=f"edit {path}")
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return Event(text=text, doing=text)
        case {"type": "turn.completed", "usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
            return Event(finished=True, tokens=(read, written))
        case {"type": "error", "message": str(error)} | {"error": {"message": str(error)}}:
            return Event(error=error, doing=error)
    return Event()


def _gemini(line: dict[str, Any]) -> Event:
    match line:
        case {"type": "tool_use", "tool_name": str(tool)}:
            return Event(text="", doing=_using(tool, line.get("parameters")))
        case {"type": "message", "role": "assistant", "content": str(piece)}:
            return Event(more=piece)
        case {"type": "error", "message": str(error)}:
            return Event(error=error, doing=error)
        case {"type": "result", "stats": {"input_tokens": int(read), "output_tokens": int(written)}}:
            error = (line.get("error") or {}).get("message", "")
            return Event(finished=line.get("status") == "success", error=error, tokens=(read, written))
    return Event()


def _copilot(line: dict[str, Any]) -> Event:
    match line:
        case {"type": "tool.execution_start", "data": {"toolName": str(tool)} as call}:
            return Event(doing=_using(tool, call.get("arguments")))
        case {"type": "assistant.message", "data": {"content": str(text)}} if text:
            return Event(text=text, doing=text)
        case {"type": "session.error", "data": {"message": str(error)}}:
            return Event(error=error, doing=error)
        case {"type": "result", "exitCode": 0}:
            return Event(finished=True)
        case {"modelMetrics": dict(models)}:  # The usage file.
            usages = [model.get("usage", {}) for model in models.values()]
            read, written = (sum(u.get(kind, 0) for u in usages) for kind in ("inputTokens", "outputTokens"))
            return Event(tokens=(read, written))
    return Event()


CLAUDE = Format(_claude, "Run `claude auth login`, or set ANTHROPIC_API_KEY.")
CODEX = Format(_codex, "Run `codex login`, or set CODEX_API_KEY.")
GEMINI = Format(_gemini, "Run `gemini` and sign in, or set GEMINI_API_KEY.")
COPILOT = Format(_copilot, "Run `copilot login`, or set COPILOT_GITHUB_TOKEN.")
PLAIN = Format(None)


def _event(form: Format, line: str) -> Event | None:
    """None for a line that is not one of the agent's JSON events, such as a warning."""
    if not form.parse:
        return Event(more=line.rstrip("\r\n") + "\n", doing=line)
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return form.parse(data) if isinstance(data, dict) else None


def _one_line(text: str) -> str:
    return " ".join(_CONTROL.sub("", text).split())


def progress(form: Format, line: str) -> str | None:
    event = _event(form, line)
    doing = _one_line(event.doing[: _PROGRESS_WIDTH * 10]) if event else ""
    return (doing if len(doing) <= _PROGRESS_WIDTH else doing[: _PROGRESS_WIDTH - 1] + "…") or None


def read(name: str, form: Format, lines: Iterable[str], exit_code: int | None) -> Outcome:
    text = error = stray = ""
    tokens, cost, finished = (0, 0), None, not form.parse
    for line in lines:
        if (event := _event(form, line)) is None:
            stray = f"{stray} {line}"[-MAX_TEXT:]
            continue
        text = ((text if event.text is None else event.text) + event.more)[-MAX_TEXT:]
        error, finished = event.error or error, event.finished or finished
        tokens, cost = event.tokens or tokens, cost if event.cost is None else event.cost
    ok = finished and exit_code == 0
    problem = None if ok else _problem(name, form, exit_code, error, stray if form.parse else text)
    return Outcome(ok, text.strip(), *tokens, cost, problem)


def _problem(name: str, form: Format, exit_code: int | None, error: str, stray: str) -> str:
    said = _one_line(error)[:400] or _one_line(stray)[-400:] or "no output"
    # 127 is a POSIX shell's code for an unknown command, and 9009 is cmd.exe's.
    if exit_code in (127, 9009):
        return f"{name} is not installed, or a program that it needs is not: {said}"
    # Gemini exits with the HTTP status, modulo 256, and its message may not repeat it.
    if form.sign_in and (_SIGNED_OUT.search(error or stray) or (form is GEMINI and exit_code == 401 % 256)):
        return f"{name} is not signed in, or its key was refused. {form.sign_in}"
    if error:
        return f"{name} stopped on a model error: {said}"
    ending = "was stopped" if exit_code is None else f"exit code {exit_code}"
    return f"{name} ended before it finished ({ending}): {said}"
