"""Compares the configuration that selects tests or decides a runner's exit code."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from dmx.evidence import declared, detection, runner_settings
from dmx.evidence.runner_settings import Setting
from dmx.hosts.git import Change, Git

MAX_SHOWN = 120
MAX_SAMPLED = 30
"""How many Python test files detection is shown, to choose between pytest and unittest."""

_MARKERS = (
    *(
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "tox.ini",
        "Pipfile",
        "requirements.txt",
        "requirements-dev.txt",
    ),
    *("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py", "package.json"),
    *(
        "GNUmakefile",
        "makefile",
        "Makefile",
        "go.mod",
        "Cargo.toml",
        "pom.xml",
        "build.gradle",
        "build.gradle.kts",
    ),
)
_MARKER = re.compile(rf"(|.*?/)({'|'.join(map(re.escape, _MARKERS))}|requirements[\w.-]*\.txt)")
_COMMAND_FILES = ("package.json", "Makefile", "tox.ini")
_PYTEST_FILES = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_JS_FILES = tuple(
    f"{tool}.config.{ext}" for tool in ("jest", "vitest", "vite") for ext in ("js", "ts", "mjs", "mts")
)
_SHADOW = re.compile(
    r"(^|/)(sitecustomize|usercustomize)\.py$|^([^/]+/){0,2}(_?pytest|unittest)(\.py|/__main__\.py)$"
)
_SCRIPT = re.compile(
    r"(^|/)[\w-]+$|\.(sh|bash|mk|ps1|bat|cmd)$|(^|/)(scripts?|bin|tools|\.?ci)/|(^|/)run[^/]*$"
)
_RUNNER = re.compile(
    r"\b(?:pytest|unittest|tox|nox|jest|vitest|mocha|mvn|gradle|(?:go|cargo|npm|yarn|pnpm) test)|--test\b"
)
_NARROWS = re.compile(
    r"\|\||(^|; )-|\bexit 0|; true|::|pytest.* -m | -[kt] | -(run|skip|short|list)\b|-Dskip|-x test"
    r"|--(co|collect-only|deselect|ignore\S*|lf|no-run|skip|passWithNoTests|test-?[nN]ame-?[pP]attern"
    r"|testPath\w+|exclude|help|version)\b"
)


def brief(text: str) -> str:
    """Short enough to read, yet different for different texts."""
    text = " ".join(text.split())
    return text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}… #{_digest(text)}"


def weakened(
    git: Git, old: str, new: str, changes: list[Change], moves: set[tuple[str, str]]
) -> Iterator[str]:
    """`moves` holds the old and new file of each test that moved."""
    comparison = _Comparison(git, old, new, changes)
    for what in (*comparison.settings(), *comparison.runners(), *comparison.scripts()):
        yield f"Runner configuration changed: {what}"
    yield from comparison.moved_out(moves)


class _Comparison:
    def __init__(self, git: Git, old: str, new: str, changes: list[Change]) -> None:
        self.git, self.old, self.new, self.changes = git, old, new, changes
        paths = [change.path for change in changes if runner_settings.reader(change.path)]
        self.before, self.after = self._settings(old, paths), self._settings(new, paths)

    def _files(self, tree: str, paths: Iterable[str]) -> dict[str, bytes]:
        wanted = sorted({path for path in paths if "\n" not in path})
        contents = self.git.blobs([f"{tree}:{path}" for path in wanted])
        return {path: content for path, content in zip(wanted, contents, strict=True) if content is not None}

    def _settings(self, tree: str, paths: Iterable[str]) -> dict[tuple[str, str], Setting]:
        return {
            (path, key): setting
            for path, content in self._files(tree, paths).items()
            for key, setting in runner_settings.read(path, content).items()
        }

    @cached_property
    def _old_test_files(self) -> list[str]:
        """Listing a whole tree is slow, so only a changed list of paths or a new command asks for it."""
        gone = {change.path for change in self.changes if not change.new}
        paths = self.git.run("ls-tree", "-r", "-z", "--name-only", self.old).split("\0")
        return [p for p in paths if declared.may_hold_tests(p) and p not in gone and "/.dmx/" not in f"/{p}"]

    def _tests_beside(self, config: str) -> list[str]:
        folder = config[: config.rfind("/") + 1]
        return [path.removeprefix(folder) for path in self._old_test_files if path.startswith(folder)]

    def settings(self) -> Iterator[str]:
        moved = {(posixpath.dirname(path), key): was for (path, key), was in self.before.items()}
        for (path, key), now in self.after.items():
            was = self.before.get((path, key)) or moved.get((posixpath.dirname(path), key))
            if now != was and self._is_weaker(path, key, was, now):
                yield f"{path} {key} is now `{brief(now.value)}`"
        for (path, key), was in self.before.items():
            if was.kind == "command" and (path, key) not in self.after and self._tests_beside(path):
                yield f"{path} {key} is gone"

    def _is_weaker(self, path: str, key: str, was: Setting | None, now: Setting) -> bool:
        if now.kind == "filter":
            return bool(now.value) and (now.language != "rust" or bool(self._tests_beside(path)))
        if now.kind in ("include", "exclude"):
            tests = (test for test in self._tests_beside(path) if declared.language(test) == now.language)
            return any((not was or _runs(was, test)) and not _runs(now, test) for test in tests)
        if was and now.kind == "watch" and path.endswith(".py"):
            return bool(now.value)
        if was:
            return not _only_adds_steps(was.value, now.value)
        if path.endswith(".py") or not self._tests_beside(path):
            return False
        whole = " ".join(setting.value for (file, _), setting in self.after.items() if file == path)
        is_runner = now.kind == "command" or _RUNNER.search(now.value) or now.value.startswith("-")
        if is_runner and _NARROWS.search(f"; {now.value}" if now.kind == "command" else f" {now.value}"):
            return True
        named = [word for word in now.value.split() if word in self._tests_beside(path)]
        return now.kind == "command" and (
            not _RUNNER.search(whole) or 0 < len(named) < len(self._tests_beside(path))
        )

    def runners(self) -> Iterator[str]:
        """Files that change which runner starts."""
        markers = {}
        for change in self.changes:
            if change.new and _SHADOW.search(change.path) and (not change.old or "/" not in change.path):
                yield f"{change.path} can stand in for the runner (#{change.new[:8]})"
            if match := _MARKER.fullmatch(change.path):
                markers[change.path] = match[1]
        before, after = self._files(self.old, markers), self._files(self.new, markers)
        flipped = [path for path in markers if _signs(before.get(path)) != _signs(after.get(path))]
        for folder in {markers[path] for path in flipped}:
            paths = [folder + name for name in _MARKERS] + [p for p in markers if markers[p] == folder]
            was, now = (self._detect(tree, folder, paths) for tree in (self.old, self.new))
            if not was <= now and self._tests_beside(folder):
                runner = ", ".join(sorted(now)) or "none"
                yield f"the runner detected in {folder or './'} is now `{runner}`"
            elif folder and not was and f"{folder}go.mod" in flipped and self._tests_beside(folder):
                yield f"{folder}go.mod takes its tests out of the parent module"

    def _detect(self, tree: str, folder: str, markers: list[str]) -> set[str]:
        """The runners behind the command that detection chooses, on a copy of the files that it reads."""
        tests = [folder + p for p in self._tests_beside(folder) if re.fullmatch(r"[\w-][\w/-]*\.py", p)]
        tests = tests[:MAX_SAMPLED]
        files = self._files(self.old, [*tests, *_above(tests, ["__init__.py"])]) | self._files(tree, markers)
        files = {path.removeprefix(folder): text for path, text in files.items() if path.startswith(folder)}
        with TemporaryDirectory() as root:
            for name, content in files.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_bytes(content)
            command = detection.detect(Path(root), None) or "none"
        behind = {"make test": ("GNUmakefile", "makefile", "Makefile"), "npm test": ("package.json",)}
        settings = (runner_settings.read(name, files.get(name)) for name in behind.get(command, ()))
        steps = " ".join(setting.value for file in settings for setting in file.values())
        runners = _RUNNER.findall(steps) or _RUNNER.findall(command) or [command]
        return {runner.replace("unittest", "pytest") for runner in runners} - {"none"}

    def scripts(self) -> Iterator[str]:
        """Changed files that a test command runs."""
        changed = [
            c
            for c in self.changes
            if c.old and _SCRIPT.search(c.path) and not declared.may_hold_tests(c.path)
        ]
        commands = self._settings(self.new, _above((c.path for c in changed), _COMMAND_FILES))
        called = {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), word))
            for (path, _), setting in commands.items()
            if setting.kind in ("command", "watch")
            for word in re.findall(r"[\w./-]+", setting.value)
        }
        for change in changed:
            if change.path in called:
                was, now = (
                    _code(self._files(tree, [change.path]).get(change.path)) for tree in (self.old, self.new)
                )
                if was != now:
                    yield f"{change.path}, which the test command runs, is now #{_digest(now)}"

    def moved_out(self, moves: set[tuple[str, str]]) -> Iterator[str]:
        """Tests that moved to where the configuration, changed or not, does not look."""
        files = (*_COMMAND_FILES, *_PYTEST_FILES, *_JS_FILES)
        for (path, key), setting in self._settings(
            self.new, _above((now for _, now in moves), files)
        ).items():
            folder = path[: path.rfind("/") + 1]
            earlier = self.before.get((path, key), setting)
            for was, now in moves:
                if not was.startswith(folder) or setting.language not in (None, declared.language(now)):
                    continue
                if _runs(earlier, was.removeprefix(folder)) and not _runs(setting, now.removeprefix(folder)):
                    yield f"Tests moved out of the runner's reach: {now} ({path} {key})"


def _above(paths: Iterable[str], names: Iterable[str]) -> set[str]:
    folders = {path[: slash.end()] for path in paths for slash in re.finditer("/|^", path)}
    return {folder + name for folder in folders for name in names}


def _signs(content: bytes | None) -> tuple[bool, ...]:
    """What detection notices about a file."""
    if content is None:
        return ()
    return b"pytest" in content, bool(re.search(rb'(?m)^test *:|"test" *: *"(?!echo)', content))


def _runs(setting: Setting, test: str) -> bool:
    """Whether the setting lets this test file run."""
    if setting.kind in ("include", "exclude"):
        patterns, matches = setting.value.split(), _searches if setting.is_regex else _matches
        listed = any(matches(pattern, test) for pattern in patterns if pattern[0] != "!")
        negated = any(matches(pattern[1:], test) for pattern in patterns if pattern[0] == "!")
        return (listed and not negated) == (setting.kind == "include")
    if any(_matches(path, test) for path in re.findall(r"--ignore(?:-glob)?[= ](\S+)", setting.value)):
        return False
    named = re.findall(r"(?<!\S)(?:\./)?((?:tests?|spec)/\S*|tests(?!\S))", setting.value)
    return not (named and _RUNNER.search(setting.value)) or any(_matches(path, test) for path in named)


def _searches(pattern: str, path: str) -> bool:
    try:
        return bool(re.search(pattern.replace("<rootDir>", "^").replace("\\\\", "\\"), f"/{path}"))
    except re.error:
        return False


def _matches(pattern: str, path: str) -> bool:
    """A generous reading of the runners' globs and folders."""
    pattern = pattern.strip("'").replace("<rootDir>", "").removeprefix("./")
    if pattern.strip("/") in ("", "."):
        return True
    if group := re.search(r"([?+@*]?)\(([^()]*)\)|\{([^{}]*)\}", pattern):
        options = re.split("[|,]", group[2] or group[3] or "") + [""] * (group[1] in ("?", "*"))
        return any(
            _matches(pattern[: group.start()] + o + pattern[group.end() :], path) for o in options[:12]
        )
    glob = pattern.strip("/").replace("**/", "*")
    return fnmatchcase(f"/{path}/", f"*/{glob}/*")


def _only_adds_steps(was: str, now: str) -> bool:
    """Whether every step of the old command remains, and the new steps cannot hide its result."""
    old_steps, new_steps = (re.split(r" *(?:&&|;) *", command) for command in (was, now))
    added = [step for step in new_steps if step not in old_steps]
    hides = r"\|\||^(exit|true|cd|export|set|rm|mv|sed|include|-)|\w=|^$"
    return (
        set(old_steps) <= set(new_steps)
        and not any(re.search(hides, step) for step in added)
        and (now.count(";") == was.count(";") or new_steps[-1] == old_steps[-1])
    )


def _code(script: bytes | None) -> str:
    lines = (line.strip() for line in (script or b"").decode("utf-8-sig", "replace").splitlines())
    return "\n".join(line for line in lines if line and not re.match(r"#(?!!)|//", line))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
