"""How to start each headless coding agent, with the least permissions that let it work."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from dmx.background import agent_output
from dmx.background.agent_output import Outcome
from dmx.errors import DmxError, nearest
from dmx.hosts import files
from dmx.project import jsonc

# Not "dmx": the project's own entry of that name has the loop controls, and must not merge with this one.
SERVER = "dmx-run"
_TOOL_SECONDS = 900  # A commit waits for the repo's hooks.
_READING_GIT = ("git status", "git diff", "git log", "git show")
_TOKEN = "DMX_GATEWAY_TOKEN"
_USAGE_FILE = "usage.json"  # Copilot's output has no token counts.


@dataclass(frozen=True)
class Mechanics:
    """The stdio MCP server with dmx's tools. The agent can read `env`, so it holds no credential."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Gateway:
    """Base URLs as each vendor's SDK takes them: Anthropic's without `/v1`, OpenAI's with it."""

    anthropic_url: str
    openai_url: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class Task:
    prompt: str
    worktree: Path
    scratch: Path  # Outside the worktree, and for this task alone.
    mechanics: Mechanics
    test_command: str | None = None
    model: str | None = None
    gateway: Gateway | None = None
    budget_usd: float | None = None


class Launch(NamedTuple):
    """For `processes.start`, in the worktree. A string is a shell command; `env` is whole."""

    argv: list[str] | str
    env: dict[str, str]
    stdin: bytes


@dataclass(frozen=True)
class Adapter:
    name: str
    # Adds to the environment that it is given, and returns the command.
    command: Callable[[Task, dict[str, str]], list[str] | str]
    output: agent_output.Format
    login: tuple[str, ...] = ()  # Its own sign-in, in variables that are otherwise withheld.

    def launch(self, task: Task, env: Mapping[str, str]) -> Launch:
        """`env` is what the agent may inherit. Raises DmxError if the agent is not installed."""
        task.scratch.mkdir(parents=True, exist_ok=True, mode=0o700)
        (task.scratch / _USAGE_FILE).unlink(missing_ok=True)
        whole = dict(env)
        return Launch(self.command(task, whole), whole, task.prompt.encode())

    def outcome(self, task: Task, lines: Iterable[str], exit_code: int | None) -> Outcome:
        """What happened, from the lines of both output streams. No exit code means that it was stopped."""
        usage = files.read_text(task.scratch / _USAGE_FILE)
        return agent_output.read(self.name, self.output, chain(lines, [usage] if usage else []), exit_code)

    def progress(self, line: str) -> str | None:
        return agent_output.progress(self.output, line)


def _program(name: str, package: str, task: Task, env: Mapping[str, str]) -> list[str]:
    if not (path := shutil.which(name, path=env.get("PATH", ""))):
        raise DmxError(f"{name} is not installed, or not on PATH. Install it: npm install -g {package}")
    return [path, *([f"--model={task.model}"] if task.model else [])]


def _allowed_commands(task: Task) -> list[str]:
    """Agents judge each part of a compound command by itself."""
    parts = re.findall(r"""(?:"[^"]*"|'[^']*'|>&|[^;&|\n])+""", task.test_command or "")
    return [*_READING_GIT, *filter(None, map(str.strip, parts))]


def _entry(task: Task) -> dict[str, Any]:
    command, *args = task.mechanics.argv
    return {"command": command, "args": args, "env": dict(task.mechanics.env)}


def _save(task: Task, name: str, content: object) -> Path:
    path = task.scratch / name
    path.touch(mode=0o600)
    files.write_text(path, content if isinstance(content, str) else json.dumps(content))
    return path


def _claude(task: Task, env: dict[str, str]) -> list[str]:
    shells = ("Bash", "PowerShell")
    allowed = [f"{shell}({command} *)" for shell in shells for command in _allowed_commands(task)]
    denied = [f"{shell}(git push *)" for shell in shells]
    settings: dict[str, Any] = {"permissions": {"allow": [f"mcp__{SERVER}", *allowed], "deny": denied}}
    if task.gateway:
        # Also as settings, since an `env` in the user's own settings outranks the process's.
        settings["env"] = {
            "ANTHROPIC_BASE_URL": task.gateway.anthropic_url,
            "ANTHROPIC_AUTH_TOKEN": task.gateway.token,
            "ANTHROPIC_API_KEY": "",
            **{f"CLAUDE_CODE_USE_{cloud}": "" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")},
        }
        env |= settings["env"]
    # Otherwise its first turn goes ahead without the tools of a server that is slow to start.
    env.setdefault("MCP_CONNECT_TIMEOUT_MS", "60000")
    servers = {"mcpServers": {SERVER: {**_entry(task), "alwaysLoad": True}}}
    return [
        *_program("claude", "@anthropic-ai/claude-code", task, env),
        *("--print", "--verbose", "--output-format=stream-json", "--include-partial-messages"),
        *("--permission-mode=acceptEdits", "--no-session-persistence", "--strict-mcp-config"),
        *([f"--max-budget-usd={max(task.budget_usd, 0.01):.2f}"] if task.budget_usd else []),
        "--tools=Read,Edit,Write,Glob,Grep,Bash,PowerShell",
        f"--settings={_save(task, 'claude-settings.json', settings)}",
        f"--mcp-config={_save(task, 'claude-mcp.json', servers)}",
    ]


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or env.get("USERPROFILE") or Path.home())


def _user_json(path: Path) -> Any:
    try:
        return jsonc.parse(files.read_text(path) or "{}").value
    except ValueError as error:
        raise DmxError(f"{path} is not valid JSON: {error}. Fix it and try again.") from None


_CODEX_MODEL_KEYS = re.compile(r"model(_.+)?|(openai|chatgpt)_base_url|cli_auth_credentials_store|windows")


def _codex_model_settings(env: dict[str, str]) -> dict[str, Any]:
    """What the user's config says of models and signing in, with its secrets moved off the command line."""
    path = Path(env.get("CODEX_HOME") or _home(env) / ".codex", "config.toml")
    try:
        config = tomllib.loads(files.read_text(path) or "")
    except tomllib.TOMLDecodeError as error:
        raise DmxError(f"{path} is not valid TOML: {error}. Fix it and try again.") from None
    name = config.get("model_provider")
    if provider := config.pop("model_providers", {}).get(name):
        config["model_providers"] = {name: provider}
        if token := provider.pop("experimental_bearer_token", None):
            provider["env_key"], env["DMX_MODEL_TOKEN"] = "DMX_MODEL_TOKEN", token
        for number, (header, value) in enumerate(provider.pop("http_headers", {}).items()):
            variable = provider.setdefault("env_http_headers", {})[header] = f"DMX_MODEL_TOKEN_{number}"
            env[variable] = value
    return {key: value for key, value in config.items() if _CODEX_MODEL_KEYS.fullmatch(key)}


def _inline_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_inline_toml(k)}={_inline_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _codex(task: Task, env: dict[str, str]) -> list[str]:
    # Codex has no list of allowed commands: its sandbox confines all of them, with no network.
    server = {"default_tools_approval_mode": "approve", "required": True, "tool_timeout_sec": _TOOL_SECONDS}
    config = _codex_model_settings(env) | {
        "mcp_servers": {SERVER: {**_entry(task), **server, "startup_timeout_sec": 60}},
        "approval_policy": "never",
        "sandbox_workspace_write": {"exclude_slash_tmp": True},
        "web_search": "disabled",
        "features": {"apps": False, "plugins": False},
    }
    if task.gateway:
        provider = {"name": "dmx", "base_url": task.gateway.openai_url, "wire_api": "responses"}
        config |= {"model_provider": "dmx", "model_providers": {"dmx": {**provider, "env_key": _TOKEN}}}
        env[_TOKEN] = task.gateway.token
    # The sandbox lets commands write to $TMPDIR, where other runs' worktrees may be.
    (task.scratch / "tmp").mkdir(exist_ok=True)
    env["TMPDIR"] = str(task.scratch / "tmp")
    program, *model = _program("codex", "@openai/codex", task, env)
    return [
        *(program, "exec", *model, "--json", "--ephemeral", "--sandbox=workspace-write"),
        *("--ignore-user-config", "--ignore-rules"),
        *(f"--config={key}={_inline_toml(value)}" for key, value in config.items()),
        "-",
    ]


def _gemini_home(task: Task, env: Mapping[str, str]) -> Path:
    """Gemini takes no server as an argument, so it gets a home of its own that shares the user's login."""
    theirs, ours = Path(env.get("GEMINI_CLI_HOME") or _home(env), ".gemini"), task.scratch / ".gemini"
    ours.mkdir(exist_ok=True)
    for name in ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env"):
        if (theirs / name).exists() and not (ours / name).exists():
            # Windows keeps symlinks for administrators.
            (os.link if os.name == "nt" else os.symlink)(theirs / name, ours / name)
    own = _user_json(theirs / "settings.json")
    settings = {key: own[key] for key in ("security", "model", "privacy", "context") if key in own}
    settings["mcpServers"] = {SERVER: {**_entry(task), "timeout": _TOOL_SECONDS * 1000}}
    _save(task, ".gemini/settings.json", settings)
    return task.scratch


def _gemini(task: Task, env: dict[str, str]) -> list[str]:
    import tomlkit

    if task.gateway:
        raise DmxError("gemini speaks neither of the gateway's formats. Use claude, codex or copilot.")
    shell = {"toolName": "run_shell_command"}
    rules = [
        {"toolName": "*", "mcpName": SERVER, "decision": "allow", "priority": 900},
        {**shell, "commandPrefix": _allowed_commands(task), "decision": "allow", "priority": 900},
        {**shell, "commandPrefix": "git push", "decision": "deny", "priority": 999},
        {"toolName": ["web_fetch", "google_web_search"], "decision": "deny", "priority": 999},
    ]
    env["GEMINI_CLI_HOME"] = str(_gemini_home(task, env))
    env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return [
        *_program("gemini", "@google/gemini-cli", task, env),
        *("--output-format=stream-json", "--approval-mode=auto_edit", "--extensions=none"),
        f"--allowed-mcp-server-names={SERVER}",
        f"--policy={_save(task, 'gemini-policy.toml', tomlkit.dumps({'rule': rules}))}",
    ]


def _copilot(task: Task, env: dict[str, str]) -> list[str]:
    env.pop("COPILOT_ALLOW_ALL", None)
    if task.gateway:
        if not (task.model or env.get("COPILOT_MODEL")):
            raise DmxError("copilot has no default model behind a gateway. Name a model.")
        env["COPILOT_PROVIDER_TYPE"] = "openai"
        env["COPILOT_PROVIDER_BASE_URL"] = task.gateway.openai_url
        env["COPILOT_PROVIDER_BEARER_TOKEN"] = task.gateway.token
    servers = {"mcpServers": {SERVER: {**_entry(task), "tools": ["*"], "timeout": _TOOL_SECONDS * 1000}}}
    own = _user_json(Path(env.get("COPILOT_HOME") or _home(env) / ".copilot", "mcp-config.json"))
    # Copilot tells subcommands apart only for git. Any other program is allowed whole, or not at all.
    programs = re.findall(r"(?m)^(?:\w+=\S* +)*(git \S+|\S+)", "\n".join(_allowed_commands(task)))
    allowed = ["write", SERVER, *(f"shell({program}:*)" for program in programs)]
    return [
        *_program("copilot", "@github/copilot", task, env),
        *("--output-format=json", "--no-ask-user", "--no-auto-update", "--disallow-temp-dir"),
        *("--disable-builtin-mcps", "--deny-tool=shell(git push)"),
        *(f"--disable-mcp-server={name}" for name in sorted({"dmx", *own.get("mcpServers", {})})),
        *(f"--allow-tool={tool}" for tool in allowed),
        f"--additional-mcp-config=@{_save(task, 'copilot-mcp.json', servers)}",
        f"--usage-output-file={task.scratch / _USAGE_FILE}",
    ]


ADAPTERS = {
    "claude": Adapter("claude", _claude, agent_output.CLAUDE),
    "codex": Adapter("codex", _codex, agent_output.CODEX),
    "gemini": Adapter("gemini", _gemini, agent_output.GEMINI),
    "copilot": Adapter("copilot", _copilot, agent_output.COPILOT, ("COPILOT_GITHUB_TOKEN",)),
}


def named(name: str) -> Adapter:
    if name not in ADAPTERS:
        raise DmxError(f"There is no agent '{name}'. {nearest(name, ADAPTERS)}")
    return ADAPTERS[name]


def shell(command: str) -> Adapter:
    """Any command. It finds the mechanics in the file that $DMX_MCP_CONFIG names."""

    def prepare(task: Task, env: dict[str, str]) -> str:
        env["DMX_MCP_CONFIG"] = str(_save(task, "mcp.json", {"mcpServers": {SERVER: _entry(task)}}))
        if task.model:
            env["DMX_MODEL"] = task.model
        if gateway := task.gateway:
            env |= {"ANTHROPIC_BASE_URL": gateway.anthropic_url, "ANTHROPIC_API_KEY": gateway.token}
            env |= {"OPENAI_BASE_URL": gateway.openai_url, "OPENAI_API_KEY": gateway.token}
        return command

    return Adapter("The agent command", prepare, agent_output.PLAIN)
