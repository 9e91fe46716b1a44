"""Reads pytest and unittest tests."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from dmx.evidence.declared.case import Case, Words

Function = ast.FunctionDef | ast.AsyncFunctionDef
Names = dict[str, ast.expr]

_SKIP_MARK = re.compile(r"skip(if|If|Unless)?|xfail|expectedFailure")
_SKIP_CALL = re.compile(
    r"(pytest\.)?(skip|xfail|importorskip)|pytest\.exit|os\._exit|(\w+\.)?(skipTest|SkipTest)"
)
_ASSERTION = re.compile(r"_?assert.*|fail|raises|warns|deprecated_call|AssertionError")
_SWALLOWS = re.compile(r"\b(AssertionError|Exception|BaseException)\b")
_SET_UP = re.compile(r"setUp(Class|Module)?|asyncSetUp|setup(_\w+)?")
_BUILT_IN = {"len", "str", "int", "bool", "list", "dict", "set", "sum", "isinstance", "print", "range"}
_TOP_LEVEL = re.compile(r"^(?=(?:async def|def|class) |@)", re.MULTILINE)


def parse(content: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def read(path: str, content: bytes) -> list[Case]:
    module = parse(content)
    body = module.body if module else _parts_that_parse(content)
    try:
        found = list(_scope(path, (), body, {}, set(), []))
    except RecursionError:
        return []
    if not re.search(r"(^|/)(test_[^/]*|tests|[^/]*_test)\.py$", path) and b"TestCase" not in content:
        return [case for case in found if not case.is_test]
    return found


def skips(node: ast.AST, condition: str = "") -> Iterator[str]:
    """The calls that skip a test or end the run, each with its condition, outside nested definitions."""
    if isinstance(node, ast.Call | ast.Raise):
        called = _dotted(node.func if isinstance(node, ast.Call) else node.exc)
        if _SKIP_CALL.fullmatch(called):
            needs = isinstance(node, ast.Call) and called.endswith("importorskip") and node.args
            yield f"{called.rpartition('.')[2]}{f' {ast.unparse(needs[0])}' if needs else ''}{condition}"
        elif isinstance(node, ast.Call) and called.endswith(("add_marker", "applymarker")):
            yield from (mark + condition for mark in _marks([node], {}))
    if isinstance(node, ast.If):
        condition = f" if {ast.unparse(node.test)}"
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.Call) and not isinstance(
            child, Function | ast.ClassDef
        ):
            yield from skips(child, condition)


def _parts_that_parse(content: bytes) -> list[ast.stmt]:
    """Syntax that this Python does not know costs the definition that holds it, not the whole file."""
    body: list[ast.stmt] = []
    decorators = ""
    for part in _TOP_LEVEL.split(content.decode("utf-8-sig", "replace")):
        if part.startswith("@"):
            decorators += part
            continue
        module = parse((decorators + part).encode())
        body += module.body if module else []
        decorators = ""
    return body


def _scope(
    path: str,
    scope: tuple[str, ...],
    body: list[ast.stmt],
    outer: Names,
    marks: set[str],
    decorators: list[ast.expr],
) -> Iterator[Case]:
    statements = list(_flatten(body, ""))
    names = outer | _assigned([node for node, _ in statements])
    marks = marks | _scope_marks(body, names)
    last = {name: node for node, condition in statements if not condition for name in _bound(node)}
    bases = {_dotted(b) for node, _ in statements if isinstance(node, ast.ClassDef) for b in node.bases}
    for node, condition in statements:
        if not isinstance(node, Function | ast.ClassDef):
            continue
        own = marks | _marks(node.decorator_list, names) | ({f"defined {condition}"} if condition else set())
        if last.get(node.name, node).lineno > node.lineno:
            own.add("shadowed by a later definition")
        if f"{node.name}.__test__" in names:
            own.add("__test__ is set")
        applied = decorators + node.decorator_list
        if isinstance(node, ast.ClassDef):
            if node.name not in bases and not _is_collected(node):
                own.add("its class is not collected")
            yield from _scope(path, (*scope, node.name), node.body, names, own, applied)
        else:
            case = _function(path, scope, node, names, applied)
            case.marks |= own if case.is_test else set()
            yield case


def _flatten(body: list[ast.stmt], condition: str) -> Iterator[tuple[ast.stmt, str]]:
    for node in body:
        if isinstance(node, ast.If):
            yield from _flatten(node.body, f"if {ast.unparse(node.test)}")
            yield from _flatten(node.orelse, f"unless {ast.unparse(node.test)}")
        elif isinstance(node, ast.Try | ast.With):
            yield from _flatten(node.body + getattr(node, "orelse", []), condition)
        else:
            yield node, condition


def _bound(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    return [_dotted(t) for t in node.targets] if isinstance(node, ast.Assign | ast.Delete) else []


def _assigned(body: Sequence[ast.stmt]) -> Names:
    return {
        _dotted(target): node.value
        for node in body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    }


def _scope_marks(body: list[ast.stmt], names: Names) -> set[str]:
    marks = _marks([names["pytestmark"]], names) if "pytestmark" in names else set()
    if "__test__" in names and ast.unparse(names["__test__"]) != "True":
        marks.add("__test__ is set")
    for node in body:
        if not isinstance(node, Function):
            marks.update(() if isinstance(node, ast.ClassDef) else skips(node))
        elif node.name == "load_tests":
            marks.add("load_tests chooses the tests")
        elif runs_for_every_test(node):
            marks.update(skips(node))
    return marks


def runs_for_every_test(node: Function) -> bool:
    keywords = [k.arg for d in node.decorator_list if isinstance(d, ast.Call) for k in d.keywords]
    return "autouse" in keywords or bool(_SET_UP.fullmatch(node.name))


def _is_collected(node: ast.ClassDef) -> bool:
    if any(_dotted(base) != "object" for base in node.bases):
        return True
    needs_unittest = any(isinstance(n, ast.Attribute) and n.attr == "assertEqual" for n in ast.walk(node))
    has_init = any("__init__" in _bound(child) for child in node.body)
    return node.name.startswith("Test") and not has_init and not needs_unittest


def _marks(expressions: Sequence[ast.expr], names: Names) -> set[str]:
    marks = set()
    for expression in expressions:
        nodes = list(ast.walk(expression))
        nodes += [
            m for n in nodes if isinstance(n, ast.Name) and n.id in names for m in ast.walk(names[n.id])
        ]
        calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            name = _dotted(node).rpartition(".")[2]
            if _SKIP_MARK.fullmatch(name):
                call = calls.get(id(node))
                given = (
                    [*call.args, *(k.value for k in call.keywords if k.arg == "condition")] if call else []
                )
                marks.add(f"{name} {ast.unparse(given[0])}" if given and name != "skip" else name)
    return marks


def _function(
    path: str, scope: tuple[str, ...], node: Function, names: Names, decorators: list[ast.expr]
) -> Case:
    body = node.body[1:] if ast.get_docstring(node, clean=False) is not None else node.body
    is_fixture = any("fixture" in _dotted(getattr(d, "func", d)) for d in node.decorator_list)
    nodes = [inner for part in body for inner in ast.walk(part)]
    names = names | _assigned(body)
    tables = [
        d.args[1] if d.args[1:] else d for d in decorators if _is_parametrize(d) and isinstance(d, ast.Call)
    ]
    tables += [k.value for d in decorators for k in getattr(d, "keywords", []) if k.arg == "params"]
    loops = [n.iter for n in nodes if isinstance(n, ast.For) and _rows([n.iter], names)]
    data = [names.get(_dotted(table), table) for table in tables]
    around = [inner for part in (*node.decorator_list, *data) for inner in ast.walk(part)]
    code = tuple(_word(inner) or type(inner).__name__ for inner in around + nodes)
    case = Case(
        path, scope, node.name, node.name.startswith("test") and not is_fixture, code, _words(*data, *body)
    )
    called = {_dotted(n.func).rpartition(".")[2] for n in nodes if isinstance(n, ast.Call)}
    case.calls = {name for name in called - _BUILT_IN if name and not _ASSERTION.fullmatch(name)}
    case.fixtures = {arg.arg for arg in node.args.args} | {
        name for name in called if name.startswith(("assert", "_assert"))
    }
    case.checks = list(_checks(body))
    case.marks = set(skips(node))
    case.exits = set(_early_returns(body, body[-1], "")) if body else set()
    case.rows = _rows(tables + loops, names)
    return case


def _is_parametrize(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _dotted(node.func).endswith("parametrize")


def _rows(tables: list[ast.expr], names: Names) -> list[Words] | None:
    rows: list[Words] = []
    for given in tables:
        if isinstance(given, ast.Subscript) and isinstance(given.slice, ast.Slice):
            continue
        table = names.get(_dotted(given), given)
        if not isinstance(table, ast.List | ast.Tuple | ast.Set):
            return None
        rows += [_words(row) for row in table.elts if not _marks([row], {}) & {"skip", "xfail"}]
    return rows


def _early_returns(body: Sequence[ast.AST], last: ast.AST, condition: str) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Return | ast.Continue) and node is not last:
            yield f"{'returns' if isinstance(node, ast.Return) else 'continues'} early{condition}"
        elif isinstance(node, ast.stmt | ast.ExceptHandler) and not isinstance(node, Function | ast.ClassDef):
            inner = f" if {ast.unparse(node.test)}" if isinstance(node, ast.If) else condition
            yield from _early_returns(list(ast.iter_child_nodes(node)), last, inner)


def _checks(body: Sequence[ast.AST]) -> Iterator[Words]:
    for node in body:
        if isinstance(node, ast.Assert):
            if not _cannot_fail(node.test):
                both = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
                yield from map(_words, getattr(node.test, "values", []) if both else [node.test])
        elif isinstance(node, ast.Call) and _ASSERTION.fullmatch(
            name := _dotted(node.func).rpartition(".")[2]
        ):
            same = len(node.args) > 1 and ast.dump(node.args[0]) == ast.dump(node.args[1])
            on_constants = re.match(r"assert[A-Z]", name) and all(map(_cannot_fail, node.args))
            if not same and not on_constants:
                yield _words(node)
        elif isinstance(node, ast.If | ast.While) and isinstance(node.test, ast.Constant):
            yield from _checks(node.body if node.test.value else node.orelse)
        elif isinstance(node, ast.Try) and any(map(_swallows, node.handlers)):
            yield from _checks(node.orelse + node.finalbody)
        elif isinstance(node, ast.With) and any(map(_suppresses, node.items)):
            yield from _checks(node.items)
        else:
            yield from _checks(list(ast.iter_child_nodes(node)))


def _swallows(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or _SWALLOWS.search(ast.unparse(handler.type))
    fails = any(isinstance(n, ast.Raise) for n in ast.walk(handler)) or any(
        True for _ in _checks(handler.body)
    )
    return bool(catches) and not fails


def _suppresses(item: ast.withitem) -> bool:
    name = _dotted(getattr(item.context_expr, "func", None))
    if name.endswith(("raises", "assertRaises")):
        return "AssertionError" in ast.unparse(item)
    return name.endswith("suppress") and bool(_SWALLOWS.search(ast.unparse(item)))


def _cannot_fail(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_cannot_fail, test.values))
    if isinstance(test, ast.Compare) and ast.dump(test.left) == ast.dump(test.comparators[0]):
        return True
    if isinstance(test, ast.Constant):
        return bool(test.value)
    return isinstance(test, ast.Tuple) or not any(isinstance(node, ast.Name) for node in ast.walk(test))


def _dotted(node: ast.AST | None) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _word(node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        return f'"{node.value}' if isinstance(node.value, str) else repr(node.value)
    return getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None) or ""


def _words(*nodes: ast.AST) -> Words:
    found = (_word(inner) for node in nodes for inner in ast.walk(node))
    return tuple(w for w in found if w not in ("", "self", "pytest") and not _ASSERTION.fullmatch(w))
