"""Reads, from one configuration file, the settings that select tests or decide the exit code."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from dmx.evidence import make_rules
from dmx.evidence.declared import python
from dmx.evidence.declared.tokens import Tokens
from dmx.hosts.files import text_of


class Setting(NamedTuple):
    """A `filter` can only weaken. A `command` runs the tests. `include` and `exclude` list paths.

    A `watch` is harmless when it arrives, and must not change afterwards.
    """

    kind: Literal["filter", "command", "include", "exclude", "watch"]
    value: str
    language: str | None = None
    is_regex: bool = False


Settings = Iterator[tuple[str, Setting]]

_HARMLESS = re.compile(
    r"(?<!\S)(-[vqsl]+|-r[a-zA-Z]|-race|-x|-cover\S*|-count=[1-9]\d*|-W ?error\S*|-n ?(auto|\d+)"
    r"|--(strict[\w-]*|verbose|quiet|silent|showlocals|coverage\S*|no-cov|cov-branch|doctest-modules|ci|runInBand"
    r"|locked|no-fail-fast|nocapture|colors|no-header|benchmark-disable)"
    r"|--(cov|color)(=\S+)?|(--(cov-[\w-]+|tb|durations|junit-?xml|import-mode|reporters?|timeout|maxfail|dist"
    r"|capture|maxWorkers|log-[\w-]+)|-timeout)[= ]\S+|-p no:(cacheprovider|warnings))(?!\S)"
)
_HOOKS = re.compile(
    r"pytest_(collect\w*|ignore_collect|pycollect\w*|runtest\w*|pyfunc_call|sessionfinish|cmdline\w*"
    r"|report_teststatus|make_collect_report|load_initial_conftests|itemcollected)"
)
_STEERS_PYTEST = re.compile(r"\.option\.\w+ = |\.args\b|exitstatus|_exit\(|\bexit\(|testsfailed")
_JS_PATHS: dict[str, Literal["include", "exclude"]] = {
    **dict.fromkeys(("testMatch", "testRegex", "roots", "include", "dir"), "include"),
    **dict.fromkeys(("testPathIgnorePatterns", "modulePathIgnorePatterns", "exclude"), "exclude"),
}
_JS_FILTERS = re.compile(
    r"testNamePattern|testPathPatterns?|passWithNoTests|testFailureExitCode|testResultsProcessor|testRunner|runner"
    r"|filter|testSequencer|dangerouslyIgnoreUnhandledErrors|onlyChanged|changed|shard|listTests"
)
_NOT_ABOUT_TESTS = {
    "coverage",
    "optimizeDeps",
    "deps",
    "build",
    "typecheck",
    "benchmark",
    "plugins",
    "server",
}
_MAVEN = re.compile(
    r"<(skipTests|maven\.test\.skip|maven\.test\.failure\.ignore|testFailureIgnore|excludedGroups|groups"
    r"|testSourceDirectory|test)>(.*?)</\1>",
    re.DOTALL,
)
_GRADLE = re.compile(
    r"\b((ex|in)clude(Tags|TestsMatching|Categories|Engines)|ignoreFailures|excludedTaskNames)\b"
    r"|[tT]est\b.*\b(enabled|onlyIf)\b"
)
_MAKE_GLOBALS = re.compile(r"SHELL|\.SHELLFLAGS|MAKEFLAGS|PYTEST_\w+|GOFLAGS|NODE_OPTIONS")
_USUAL_GLOBAL = re.compile(r"(\S*/)?(env )?(ba)?sh\b.*|-[a-z]*e.*-c|-eu?c|(--(no|warn)-[\w-]+ *)+")
_ONLY_PRINTS = re.compile(r"|#.*|echo [^;&|>]*|\$\(info [^()]*\)")


def reader(name: str) -> Callable[[str], Settings] | None:
    return next((read for pattern, read in _READERS if re.fullmatch(pattern, name)), None)


def read(name: str, content: bytes | None) -> dict[str, Setting]:
    parse = reader(name)
    if not parse or content is None:
        return {}
    try:
        return dict(parse(text_of(content)))
    except (ValueError, configparser.Error, RecursionError):
        return {"syntax": Setting("filter", "unreadable")}


def _essential(command: str) -> str:
    return " ".join(_HARMLESS.sub("", " ".join(command.replace('"', "'").split())).split())


def _table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _joined(value: object) -> str:
    return " ".join(map(str, value) if isinstance(value, list) else str(value).split())


def _pytest(options: dict[str, Any]) -> Settings:
    for key, value in options.items():
        if key == "addopts":
            yield key, Setting("filter", _essential(_joined(value)), "python")
        elif key in ("python_functions", "python_classes"):
            default = {"test", "test*", "test_*", "test_", "Test", "Test*"} & set(_joined(value).split())
            yield key, Setting("filter", "" if default else _joined(value), "python")
        elif key in ("testpaths", "python_files", "norecursedirs"):
            yield key, Setting("exclude" if key == "norecursedirs" else "include", _joined(value), "python")


def _pyproject(text: str) -> Settings:
    section = _table(tomllib.loads(text), "tool", "pytest") or _table(tomllib.loads(text), "pytest")
    return _pytest(_table(section, "ini_options") or section)


def _ini(text: str) -> Settings:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(text)
    for section in ("pytest", "tool:pytest"):
        yield from _pytest(dict(parser[section]) if section in parser else {})
    if command := parser.get("testenv", "commands", fallback=None):
        yield "commands", Setting("command", _essential(command))


def _conftest(text: str) -> Settings:
    module = python.parse(text.encode())
    if module is None:
        raise ValueError
    loose = []
    for node in module.body:
        if not isinstance(node, python.Function):
            source = ast.unparse(node)
            if re.search(r"collect_ignore|\bdef pytest_|PYTEST_ADDOPTS", source) or any(python.skips(node)):
                loose.append(source)
            continue
        source = "; ".join(map(ast.unparse, node.body[ast.get_docstring(node) is not None :]))
        if _HOOKS.fullmatch(node.name) or (node.name.startswith("pytest_") and _STEERS_PYTEST.search(source)):
            yield node.name, Setting("filter", source)
        else:
            skips = ", ".join(python.skips(node))
            yield node.name, Setting("filter" if python.runs_for_every_test(node) else "watch", skips)
    yield "module code", Setting("filter", "; ".join(loose))


def _js_option(key: str, values: list[str]) -> Settings:
    if key in _JS_PATHS:
        yield key, Setting(_JS_PATHS[key], " ".join(values), "js", key.endswith(("Patterns", "Regex")))
    elif _JS_FILTERS.fullmatch(key) and values not in (["false"], ["False"]):
        yield key, Setting("filter", " ".join(values))


def _package(text: str) -> Settings:
    data = json.loads(text)
    scripts = {name: str(value) for name, value in _table(data, "scripts").items()}
    used: list[str] = [name for name in ("test", "pretest", "posttest") if name in scripts]
    for name in used:
        if "no test specified" not in scripts[name]:
            yield (
                f"script {name}",
                Setting("command" if name == "test" else "watch", _essential(scripts[name])),
            )
        for called in (
            re.findall(r"[\w:*.-]+", scripts[name]) if re.search(r"npm|yarn|run", scripts[name]) else []
        ):
            pattern = re.escape(called.replace(".*", "*")).replace(r"\*", ".*")
            used += [other for other in scripts if re.fullmatch(pattern, other) and other not in used]
    for key, value in _table(data, "jest").items():
        yield from _js_option(key, _joined(value).split())


def _js_config(text: str) -> Settings:
    tokens = Tokens("js", text)
    found: dict[str, list[str]] = {}
    for at, token in enumerate(tokens.all):
        key = token.removeprefix('"')
        if tokens[at + 1] != ":" or not (key in _JS_PATHS or _JS_FILTERS.fullmatch(key)):
            continue
        if not _NOT_ABOUT_TESTS & {tokens[b - 2].removeprefix('"') for b in tokens.enclosing(at)}:
            end = next((p for p in tokens.level(at + 2, at + 500) if tokens[p] in (",", "}")), at + 3)
            value = tokens.all[at + 2 : end]
            found.setdefault(key, []).extend([t[1:] for t in value if t[0] == '"'] or ["".join(value)])
    for key, values in found.items():
        yield from _js_option(key, values)


def _makefile(text: str) -> Settings:
    """The test target and the targets that it needs, each as its steps with variables expanded."""
    variables, needs, recipes = make_rules.read(text)
    if "test" not in needs:
        return
    for name, value in variables.items():
        if _MAKE_GLOBALS.fullmatch(name) and not _USUAL_GLOBAL.fullmatch(value):
            yield name, Setting("filter", _essential(value))
    for name in needs.keys() & {".IGNORE", ".ONESHELL"}:
        yield name, Setting("filter", "set")
    used = ["test"]
    for name in used:
        first = make_rules.expand(needs[name], variables).split()
        first += re.findall(r"(?m)^-?include .*", text) if name == "test" else []
        steps = [_essential(make_rules.expand(line, variables)) for line in recipes[name]]
        value = "; ".join(first + [step for step in steps if not _ONLY_PRINTS.fullmatch(step)])
        yield name, Setting("command" if name == "test" else "watch", value)
        called = first + " ".join(re.findall(r"(?:\bmake|MAKE[)}]) ([^;&|]*)", value)).split()
        used += [other for other in dict.fromkeys(called) if other in needs and other not in used]


def _cargo(text: str) -> Settings:
    data = tomllib.loads(text)
    if _table(data, "package").get("autotests") is False:
        yield "autotests", Setting("filter", "false")
    for key in ("default-members", "exclude"):
        yield f"workspace.{key}", Setting("filter", _joined(_table(data, "workspace").get(key, "")))
    for kind in ("lib", "bin", "test"):
        for target in data[kind] if isinstance(data.get(kind), list) else [data.get(kind)]:
            options = _table(target)
            off = [f"{key} = false" for key in ("test", "doctest", "harness") if options.get(key) is False]
            if kind == "test" and "required-features" in options:
                off.append(f"required-features = {options['required-features']}")
            yield f"{kind} {options.get('name', '')}".strip(), Setting("filter", ", ".join(off), "rust")


def _maven(text: str) -> Settings:
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    found = _MAVEN.findall(text)
    for plugin in re.findall(r"(?s)<plugin>.*?</plugin>", text):
        if "surefire-plugin" in plugin or "failsafe-plugin" in plugin:
            found += re.findall(r"<(skip|skipExec|include|exclude|excludesFile)>([^<]*)<", plugin)
    for key in {key for key, _ in found}:
        yield (
            key,
            Setting("filter", " ".join(v.strip() for k, v in found if k == key and v.strip() != "false")),
        )


def _gradle(text: str) -> Settings:
    tokens = Tokens("jvm", re.sub(r"'([^'\n]*)'", r'"\1"', text))
    starts = sorted({0, *tokens.starts_line, len(tokens.all)}) if tokens.all else []
    found = []
    for start, end in zip(starts, starts[1:], strict=False):  # noqa: RUF007
        line = tokens.text(start, end)
        in_test = any(
            re.search(r"\b[tT]est\b", tokens.text(max(b - 4, 0), b)) for b in tokens.enclosing(start)
        )
        if _GRADLE.search(line) or (in_test and re.match(r"(exclude|include|enabled|onlyIf)\b", line)):
            found.append(line)
    yield "test filter", Setting("filter", "; ".join(found))


def _go_test_main(text: str) -> Settings:
    tokens = Tokens("go", text if "func TestMain" in text else "")
    for at, token in enumerate(tokens.all):
        if token == "TestMain" and tokens[at - 1] == "func":
            body = tokens.after(at + 1)
            code, m = tokens.text(body, tokens.after(body)), re.escape(tokens[at + 2])
            runs = re.search(rf"\b{m}\.Run\(\)|[( ]{m}[,)]", code)
            if not runs or re.search(rf'Exit\(0\)|"test\.(run|skip)"|\breturn\b.*\b{m}\.Run', code):
                yield "TestMain", Setting("filter", code)


def _npmrc(text: str) -> Settings:
    for key, value in re.findall(r"(?m)^\s*(script-shell|node-options)\s*=(.*)", text):
        yield key, Setting("filter", value.strip())


def _cargo_config(text: str) -> Settings:
    for target, options in _table(tomllib.loads(text), "target").items():
        yield f"{target} runner", Setting("filter", _joined(_table(options).get("runner", "")))


def _maven_options(text: str) -> Settings:
    yield "options", Setting("filter", " ".join(re.findall(r"\S*(?:[tT]est|groups|fail-never)\S*", text)))


_READERS: list[tuple[str, Callable[[str], Settings]]] = [
    (r"(.*/)?(pyproject|\.?pytest)\.toml", _pyproject),
    (r"(.*/)?(\.?pytest\.ini|tox\.ini|setup\.cfg)", _ini),
    (r"(.*/)?conftest\.py", _conftest),
    (r"(.*/)?package\.json", _package),
    (r"(.*/)?(jest|vitest|vite)\.(config|workspace)\.\w+", _js_config),
    (r"(.*/)?\.npmrc", _npmrc),
    (r"(.*/)?(GNUm|M|m)akefile", _makefile),
    (r"(.*/)?Cargo\.toml", _cargo),
    (r"(.*/)?\.cargo/config\.toml", _cargo_config),
    (r"(.*/)?pom\.xml", _maven),
    (r"(.*/)?\.mvn/maven\.config", _maven_options),
    (r".*\.gradle(\.kts)?", _gradle),
    (r".*_test\.go", _go_test_main),
]
