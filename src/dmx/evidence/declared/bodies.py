"""Finds the assertions, skips and tables in the body of a function written with braces."""

import re
from collections.abc import Sequence

from dmx.evidence.declared.case import Case, Words, is_literal
from dmx.evidence.declared.tokens import Tokens

_ASSERTION = re.compile(r"(debug_|prop_)?assert\w*|expect(TypeOf)?|require|should\w*|verify|fail|panic")
_GO_FAILURE = re.compile(r"(Error|Fatal)f?|Fail(Now)?")
_SKIP = re.compile(r"Skip(f|Now)?|skip|todo|assume[A-Z]\w*|assumingThat|abort")
_GRAMMAR = re.compile(
    r"function|func|async|await|const|let|var|val|mut|new|if|for|range|return|t|to[A-Z]\w*|to|Equal|equal|\w+Equal"
)
_LAYOUT = {";", ",", "(", ")", "{", "}", "=>", "function"}
_CONSTANTS = {"true", "false", "null", "nil", "undefined"}


def words(tokens: Sequence[str]) -> Words:
    return tuple(
        token
        for token in tokens
        if (token[0] in '"_$' or token[0].isalnum())
        and not (_GRAMMAR.fullmatch(token) or _ASSERTION.fullmatch(token) or _GO_FAILURE.fullmatch(token))
    )


def describe(
    tokens: Tokens, path: str, scope: tuple[str, ...], name: str, is_test: bool, start: int, end: int
) -> Case:
    body = tokens.all[start:end]
    case = Case(path, scope, name, is_test, tuple(t for t in body if t not in _LAYOUT), words(body))
    rows: list[Words] = []
    failing: set[int] = set()
    exits: set[str] = set()
    for at, token in enumerate(body, start):
        if last := _assertion_end(tokens, at):
            if _GO_FAILURE.fullmatch(token) or token == "fail":
                failing.add(tokens.parent[at])
            case.exits |= exits
            case.fixtures.add(token)
            if _can_fail(tokens, at, last, start):
                condition = _condition(tokens, at, start) if _GO_FAILURE.fullmatch(token) else None
                case.checks.append(words(tokens.all[slice(*condition or (at, last))]))
        elif _is_skip(tokens, at):
            given = tokens.text(at + 1, tokens.after(at + 1)) if token.startswith("assum") else ""
            case.marks.add(token + given + _shown_condition(tokens, at, start))
        elif token == "return" and tokens.parent[at] not in failing and _leaves_test(tokens, at, start):
            exits.add("returns early" + _shown_condition(tokens, at, start))
        elif tokens[at + 1] == "(" and words([token]):
            case.calls.add(token)
            if token == "arguments" or (token == "of" and tokens[at - 2] == "Arguments"):
                rows.append(words(tokens.all[at + 1 : tokens.after(at + 1)]))
        elif _is_table(tokens, at, path):
            rows += map(words, tokens.items(at))
    case.rows = rows
    return case


def _assertion_end(tokens: Tokens, at: int) -> int:
    """Where the assertion that starts here ends, or 0 if none does."""
    token, following = tokens[at], tokens[at + 1]
    if tokens[at - 1] == ".":
        on_test = _GO_FAILURE.fullmatch(token) and re.fullmatch(r"t|tb|b|f|tt|\)", tokens[at - 2])
        if not ((on_test and tokens[at + 2] != ")") or token in ("Fail", "FailNow", "should")) and not (
            token.startswith(("assert", "expect")) and following == "(" and tokens[at + 2][:1] != '"'
        ):
            return 0
    elif not _ASSERTION.fullmatch(token) or following not in ("(", ".", "!", "<", "{"):
        return 0
    if token == "require" and following == "(":
        return 0
    end = at + 1 + (following == "!")
    while tokens[end] in (".", "("):
        end = end + 2 if tokens[end] == "." else tokens.after(end)
    return end


def _can_fail(tokens: Tokens, at: int, end: int, start: int) -> bool:
    for block in tokens.enclosing(at, start):
        header = tokens.text(max(block - 4, 0), block)
        if header.endswith(("if false", "if(false)", "if(0)", "&& false")) or _is_swallowed(tokens, block):
            return False
    if _GO_FAILURE.fullmatch(tokens[at]) or tokens[at] in ("fail", "panic", "should"):
        condition = _condition(tokens, at, start)
        return not condition or tokens.text(condition[0], condition[0] + 2) != "false &&"
    calls = [p for p in tokens.level(at, end) if tokens[p] == "("]
    given = [item for call in calls for item in tokens.items(call) if item != ["t"]]
    if not calls or tokens[end] == "{":
        return True
    if tokens[at] == "expect" and tokens[at + 1] == "(" and tokens.after(at + 1) == end:
        return False
    if (len(given) == 2 and given[0] == given[1]) or any(item[-2:] == ["||", "true"] for item in given):
        return False
    return not given or any(not is_literal(w) and w not in _CONSTANTS for item in given for w in words(item))


def _is_swallowed(tokens: Tokens, block: int) -> bool:
    catch = tokens.after(block)
    if tokens[block - 1] != "try" or tokens[catch] != "catch":
        return False
    handler = tokens.after(catch + 1) if tokens[catch + 1] == "(" else catch + 1
    caught = [
        token for token in tokens.all[catch:handler] if token.endswith(("Exception", "Error", "Throwable"))
    ]
    if caught and not {"Throwable", "Error", "AssertionError"} & set(caught):
        return False
    inside = range(handler, tokens.after(handler))
    return not any(tokens[p] in ("throw", "done", "reject") or _assertion_end(tokens, p) for p in inside)


def _is_skip(tokens: Tokens, at: int) -> bool:
    if tokens[at + 1] != "(":
        return False
    if tokens[at] in ("Exit", "exit"):
        return tokens[at - 2] in ("os", "process", "System", ":") and tokens[at + 2] == "0"
    if tokens[at] in ("skip", "todo", "abort") and tokens[at - 1] == ".":
        return tokens[at - 2] in ("t", "this", "ctx", "context", "Assumptions")
    return bool(_SKIP.fullmatch(tokens[at])) and tokens[at] != "abort"


def _condition(tokens: Tokens, at: int, start: int) -> tuple[int, int] | None:
    """The condition of the `if` that directly governs a statement."""
    if tokens[at - 1] == ")" and tokens[(opener := tokens.partner.get(at - 1, 0)) - 1] == "if":
        return opener, at
    block = position = tokens.parent[at]
    while position > start:
        position -= 1
        if tokens[position] == "if":
            return position + 1, block
        if tokens[position] in (")", "]"):
            position = min(position, tokens.partner.get(position, position))
        elif tokens[position] in ("{", "}", "(", "=>", "func", "function"):
            break
    return None


def _shown_condition(tokens: Tokens, at: int, start: int) -> str:
    span = _condition(tokens, at - 2 if tokens[at - 1] == "." else at, start)
    return f" if {tokens.text(*span)}" if span else ""


def _leaves_test(tokens: Tokens, at: int, start: int) -> bool:
    """A bare return in the test itself, or under an `if` there, rather than in a callback."""
    if tokens[at + 1] not in (";", "}", "Ok") and at + 1 not in tokens.starts_line:
        return False
    blocks = [b for b in tokens.enclosing(at, start - 1) if tokens[b] == "{"][:-1]
    return all(
        _condition(tokens, b + 1, start) or tokens[b - 1] == "T" or tokens[b - 2] == "T" for b in blocks
    )


def _is_table(tokens: Tokens, at: int, path: str) -> bool:
    """Go's `[]struct{…}{…}`, or an array literal that a loop runs over."""
    if path.endswith(".go"):
        return (
            tokens[at] == "{"
            and tokens[at - 1] == "}"
            and tokens[tokens.partner.get(at - 1, 0) - 1] == "struct"
        )
    return tokens[at] == "[" and tokens[at - 1] in ("of", "in")
