"""Finds Jest, Vitest, node:test, go test, cargo test and JUnit tests."""

import re
from collections.abc import Iterator

from dmx.evidence.declared.bodies import describe, words
from dmx.evidence.declared.case import ONLY, Case, Words
from dmx.evidence.declared.tokens import MAX_DEPTH, Tokens
from dmx.hosts.files import text_of

_JS_TEST = re.compile(r"[xf]?(it|test|describe)|suite|context|specify")
_JS_OFF = {"skip", "todo", "fails", "failing", "skipIf", "runIf", ONLY}
_JS_MODIFIERS = _JS_OFF | {"each", "for", "concurrent", "sequential", "serial", "describe"}
_GO_PLATFORM = re.compile(
    r"_(windows|darwin|linux|plan9|js|wasm|aix|solaris|\w+bsd|386|arm|arm64|amd64)_test"
)
_JUNIT_TEST = re.compile(r"Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate")
_SUREFIRE_CLASS = re.compile(r"(^|/)(Test\w*|\w*(Tests?|TestCase))\.\w+$")


def read(language: str, path: str, content: bytes) -> list[Case]:
    text = text_of(content)
    tokens = Tokens(language, text)
    if tokens.depth > MAX_DEPTH:
        return []  # Reading it would take quadratic time. Tests that it held before are named as removed.
    if language == "go":
        return _go(path, tokens, text)
    return list({"js": _javascript, "rust": _rust, "jvm": _junit}[language](path, tokens))


def _body_after(tokens: Tokens, at: int) -> int | None:
    """The `{` of the definition that starts here."""
    for position in tokens.level(at, at + 400):
        if tokens[position] in ("{", ";", "}"):
            return position if tokens[position] == "{" else None
    return None


def _javascript(path: str, tokens: Tokens) -> Iterator[Case]:
    groups: dict[int, Case] = {}
    for at, token in enumerate(tokens.all):
        if token in ("function", "const") and (span := _js_helper(tokens, at)):
            yield describe(tokens, path, (), tokens[at + 1], False, *span)
        if not _JS_TEST.fullmatch(token) or tokens[at - 1] in (".", "function"):
            continue
        call, marks, rows = _js_modifiers(tokens, at)
        arguments = tokens.items(call) if tokens[call] == "(" else []
        if not arguments or (len(arguments) == 1 and arguments[0][0][0] != '"'):
            continue
        title = "".join(part.removeprefix('"') for part in arguments[0])
        outer = [groups[opener] for opener in tokens.enclosing(at) if opener in groups]
        scope = tuple(group.name for group in reversed(outer))
        start, end = call + 1 + len(arguments[0]), tokens.after(call)
        if {"describe", "xdescribe", "fdescribe", "suite", "context"} & {token, tokens[at + 2]}:
            case = groups[call] = Case(path, scope, title, False, (), ())
        else:
            case = describe(tokens, path, scope, title, True, start, end)
        for key in tokens.level(start + 2, tokens.after(start + 1)):
            if tokens[key] in _JS_OFF and tokens[key + 2] != "false":
                marks.add(tokens[key])
        case.marks |= marks.union(*(group.marks for group in outer))
        case.marks |= {
            "defined if false" for b in tokens.enclosing(at) if tokens.text(b - 4, b) == "if(false)"
        }
        tables = [rows, case.rows, *(group.rows for group in outer[:1])]
        case.rows = None if None in tables else [row for table in tables for row in table or []]
        given = tuple(word for row in rows or [] for word in row)
        case.words, case.code = case.words + given, case.code + given
        if case.is_test:
            yield case


def _js_helper(tokens: Tokens, at: int) -> tuple[int, int] | None:
    start = at + 2 if tokens[at] == "function" else at + 3 + (tokens[at + 3] == "async")
    is_function = tokens[start] == "(" if tokens[at] == "function" else tokens[tokens.after(start)] == "=>"
    body = _body_after(tokens, start) if is_function else None
    return (body, tokens.after(body)) if body and body - tokens.after(start) < 8 else None


def _js_modifiers(tokens: Tokens, at: int) -> tuple[int, set[str], list[Words] | None]:
    """Reads `it.skip.each(…)` up to the bracket that holds the title."""
    marks = {"x": {"skip"}, "f": {ONLY}}.get(tokens[at][0], set())
    rows: list[Words] | None = []
    at += 1
    while tokens[at] == "." and tokens[at + 1] in _JS_MODIFIERS:
        modifier, at = tokens[at + 1], at + 2
        if modifier in ("skipIf", "runIf"):
            marks.add(modifier + tokens.text(at, tokens.after(at)))
            at = tokens.after(at)
        elif modifier in ("each", "for"):
            while tokens[at] not in ("(", "") and tokens[at][0] != '"':
                at = tokens.after(at)
            rows = _js_rows(tokens, at)
            at = tokens.after(at)
        elif modifier in _JS_OFF:
            marks.add(modifier)
    return at, marks, rows


def _js_rows(tokens: Tokens, at: int) -> list[Words] | None:
    if tokens[at].startswith('"'):
        return [tuple(re.findall(r"\w+", line)) for line in tokens[at].splitlines() if "${" in line]
    table = at + 1
    if tokens[at + 2] == ")":
        definitions = (p for p in range(at) if tokens[p] == tokens[at + 1] and tokens[p + 1] == "=")
        table = next(definitions, -3) + 2
    return [words(row) for row in tokens.items(table)] if tokens[table] == "[" else None


def _go(path: str, tokens: Tokens, text: str) -> list[Case]:
    marks = {f"build tag {tag.strip()}" for tag in re.findall(r"(?m)^//(?:go:build| \+build) (.*)", text)[:1]}
    marks |= {f"only on {platform}" for platform in _GO_PLATFORM.findall(path)}
    found = []
    for at in tokens.level(0, len(tokens.all)):
        name = tokens[at + 1]
        if tokens[at] != "func" or name == "(" or not (body := _body_after(tokens, at)):
            continue
        is_test = name != "TestMain" and bool(re.match(r"(Test|Fuzz|Example)(?![a-z])", name))
        found.append(describe(tokens, path, (), name, is_test, body, tokens.after(body)))
        found[-1].marks |= marks if is_test else set()
    return found


def _attributes(tokens: Tokens, at: int) -> list[int]:
    """The `[` of each Rust attribute before the item whose keyword is here."""
    found = []
    while tokens[at - 1] in ("pub", "async", "unsafe", "]", ")"):
        at = tokens.partner.get(at - 1, at - 1)
        if tokens[at] == "[":
            found.append(at)
            at -= 1
    return found


def _rust_marks(tokens: Tokens, attributes: list[int]) -> set[str]:
    marks = set()
    for at in attributes:
        name, whole = tokens[at + 1], tokens.text(at + 1, tokens.after(at) - 1)
        if name in ("ignore", "should_panic"):
            marks.add(name)
        elif (name == "cfg" and whole != "cfg(test)") or (name == "cfg_attr" and "ignore" in whole):
            marks.add(whole)
    return marks


def _rust(path: str, tokens: Tokens) -> Iterator[Case]:
    inner = [at for at, token in enumerate(tokens.all) if token == "[" and tokens.text(at - 2, at) == "# !"]
    modules: dict[int, tuple[str, set[str]]] = {}
    for at, token in enumerate(tokens.all):
        if token not in ("mod", "fn") or tokens[at + 1] == "(":
            continue
        name, attributes, body = tokens[at + 1], _attributes(tokens, at), _body_after(tokens, at)
        around = [*tokens.enclosing(at), -1]
        outer = [modules[opener] for opener in reversed(around) if opener in modules]
        marks = _rust_marks(tokens, attributes + [p for p in inner if tokens.parent[p] in around])
        marks = marks.union(*(module_marks for _, module_marks in outer))
        scope = tuple(module for module, _ in outer)
        if token == "mod" and body:
            modules[body] = name, marks
        elif token == "mod" and "test" in name:
            # Without this line, the tests in the module's own file are not compiled.
            yield Case(path, scope, f"mod {name}", True, ("mod", name), (), marks=marks)
        elif body:
            heads = [tokens.text(p + 1, tokens.after(p) - 1).partition("(")[0] for p in attributes]
            is_test = any(head.endswith(("test", "test_case")) for head in heads)
            case = describe(tokens, path, scope, name, is_test, body, tokens.after(body))
            case.marks |= marks if is_test else set()
            for p in attributes:
                if tokens[p + 1] in ("case", "test_case"):
                    _add_rows(case, [tokens.all[p + 2 : tokens.after(p)]])
            yield case


def _add_rows(case: Case, rows: list[list[str]]) -> None:
    case.rows = [*(case.rows or []), *map(words, rows)]
    given = tuple(word for row in rows for word in words(row))
    case.words, case.code = case.words + given, case.code + given


def _junit(path: str, tokens: Tokens) -> Iterator[Case]:
    unusual = set() if _SUREFIRE_CLASS.search(path) else {"Surefire does not collect this class name"}
    waiting: list[tuple[int, int, tuple[str, ...], set[str]]] = [(0, len(tokens.all), (), unusual)]
    while waiting:
        start, end, scope, inherited = waiting.pop()
        notes: dict[str, int] = {}
        head: list[str] = []
        resume = start
        for at in tokens.level(start, end):
            if at < resume:
                continue
            if tokens[at] == "@":
                while tokens[at + 2] == ".":
                    at += 2
                notes[tokens[at + 1]] = at + 2
                resume = tokens.after(at + 2) if tokens[at + 2] == "(" else at + 2
                continue
            is_method = tokens[at] == "(" and "class" not in head and ("=" not in head or "fun" in head[-2:])
            if not is_method and tokens[at] not in ("{", ";"):
                head.append(tokens[at])
                continue
            marks = inherited | _junit_marks(tokens, notes, head)
            if "class" in head[:-1] and tokens[at] == "{":
                name = head[head.index("class") + 1]
                waiting.append((at + 1, tokens.after(at), (*scope, name), marks))
            elif is_method and head and (body := _body_after(tokens, at)):
                resume = tokens.after(body)
                yield _junit_method(tokens, path, scope, head[-1].removeprefix('"'), notes, marks, body)
            notes, head = {}, []


def _junit_marks(tokens: Tokens, notes: dict[str, int], head: list[str]) -> set[str]:
    marks = {word for word in head[-4:] if word == "private" and "Test" in notes}
    for name, at in notes.items():
        given = tokens.text(at, tokens.after(at)) if tokens[at] == "(" else ""
        if name in ("Disabled", "Ignore"):
            marks.add(f"@{name}")
        elif name.startswith(("Disabled", "Enabled")) or (
            name == "Test" and re.search("expected|enabled", given)
        ):
            marks.add(f"@{name}{given}")
    return marks


def _junit_method(
    tokens: Tokens,
    path: str,
    scope: tuple[str, ...],
    name: str,
    notes: dict[str, int],
    marks: set[str],
    body: int,
) -> Case:
    is_test = any(map(_JUNIT_TEST.fullmatch, notes))
    case = describe(tokens, path, scope, name, is_test, body, tokens.after(body))
    case.marks |= marks if is_test else set()
    if any(note.startswith("Before") for note in notes):
        case.name = "@Before"
    case.fixtures.add("@Before")
    for note, at in notes.items():
        if note in ("ValueSource", "CsvSource") and tokens[at] == "(":
            lists = (p for p in tokens.level(at + 1, tokens.after(at)) if tokens[p] in ("{", "["))
            _add_rows(case, tokens.items(next(lists, at)))
        elif note == "MethodSource":
            case.fixtures.add(tokens[at + 1].removeprefix('"') if tokens[at] == "(" else name)
    return case
