"""The questions of a spec, and their answers."""

import re
from dataclasses import dataclass

from dmx.errors import DmxError
from dmx.project import outline

SECTION = (
    r"(?:(?:open|validation|clarifying|clarification|resolved|outstanding) )?questions?"
    r"(?: (?:and )?answers| for .*)?|q (?:and )?a"
)

_MARKER = re.compile(r"\s*(?:(?:[-*+•]|\d+[.)])(?:\s+|$)|#+\s+)?")
_ASKS = re.compile(r"[*_]*(?:(?:Q|Question) ?\d*[*_]*[:.)]|\d{1,3}[.)](?=[\s*]))(?:[*_]+(?=\s))?\s*", re.I)
_LABEL = re.compile(
    r"(?:^[\s>]*+(?:[-*+] +)?[*_]{0,3}(?:answer|ans|a)|(?<=\s)[*_]{0,3}(?-i:Answer))"
    r" ?\d*[*_]{0,3} ?[:：](?:[*_]{1,3}(?=\s|$))?",
    re.I,
)
_HINT = re.compile(
    r"[\s>*_(+-]*(?:options?\b|(?:suggest|recommend|propos|default|why|context|hint)[\w ]*[*_]*:|[a-d]\) )",
    re.I,
)
_NONE = re.compile(r"[\W_]*(?:none(?! of\b)|(?:there are )?no (?:\w+ )?questions)(?![^\W_])[^?]*", re.I)


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    line: int  # From 1.
    answered: bool


@dataclass(frozen=True)
class _Located:
    question: Question
    label: tuple[int, int] | None  # Line and column just after `Answer:`.
    answer: range  # The lines that a new answer replaces.


def find(doc: outline.Outline) -> list[Question]:
    return [located.question for located in _locate(doc)]


def says_none(line: str) -> bool:
    return bool(_NONE.fullmatch(line))


def with_answers(text: str, answers: dict[int, str]) -> str:
    """The spec with these answers, by index into its questions, in place of the old ones."""
    located, lines = _locate(outline.read(text)), text.split("\n")
    for index in sorted(answers, reverse=True):
        if not 0 <= index < len(located):
            raise DmxError(f"The spec has no question {index + 1}. Reload it and answer again.")
        spot, parts = located[index], answers[index].strip().splitlines()
        if "\n".join(parts) == spot.question.answer:
            continue
        first = lines[spot.question.line - 1]
        indent = "" if first.startswith("#") else " " * (len(first) - len(_MARKER.sub("", first, count=1)))
        label = lines[spot.label[0]][: spot.label[1]] if spot.label else f"{indent}Answer:"
        if len(parts) > 1:
            # Quoted, no line of it can become a heading or another question.
            new = [label, *(f"{indent}> {part}".rstrip() for part in parts)]
        else:
            new = [" ".join([label, *parts])]
        lines[spot.answer.start : spot.answer.stop] = new
    return "\n".join(lines)


def _locate(doc: outline.Outline) -> list[_Located]:
    found = []
    item_ends = {item.line: item.end for item in doc.items if item.depth == 0}
    breaks = doc.rules | {heading.line for heading in doc.headings}
    for section in doc.sections(SECTION):
        starts = _starts(doc, section)
        for start, limit in zip(starts, [*starts[1:], section.end], strict=False):
            end = next((n for n in range(start + 1, limit) if n in breaks), limit)
            spot = _read(doc, start, end)
            item_end = item_ends.get(start, end)
            if item_end < end and not doc.lines[item_end - 1].strip():
                # Unlabelled text below the list, such as "Please answer these", is no answer.
                inside = _read(doc, start, item_end)
                spot = inside if not inside.question.answered and inside.label == spot.label else spot
            found.append(spot)
    return [spot for spot in found if not says_none(spot.question.text)]


def _starts(doc: outline.Outline, section: outline.Heading) -> list[int]:
    items = {item.line: item for item in doc.items if item.depth == 0}
    headings = {heading.line for heading in doc.headings}
    nested = {
        n for item in items.values() for n in range(item.line + 1, item.end) if doc.lines[n][:1].isspace()
    }
    starts: list[int] = []
    bulleted = awaited = False
    for n in range(section.body, section.end):
        line = _MARKER.sub("", doc.lines[n], count=1).strip()
        if n in doc.code or not line:
            continue
        if label := _LABEL.match(line):
            awaited = not line[label.end() :].strip()
            continue
        asks = line.rstrip("*_").endswith(("?", "？")) and not outline.is_placeholder(line)
        if n in items:
            # A bullet under a question of another form is part of its answer.
            begins = items[n].ordered or asks or bulleted or not starts or bool(_ASKS.match(line))
        elif n in nested:
            begins = line.lstrip("*_")[:1] in "Qq" and bool(_ASKS.match(line))
        else:
            begins = bool(_ASKS.match(line)) or (
                asks and (n in headings or (n in doc.paragraphs and not awaited))
            )
        if begins and not line.startswith(">"):
            starts.append(n)
            bulleted = n in items and not items[n].ordered
        awaited = False
    return starts


def _read(doc: outline.Outline, start: int, end: int) -> _Located:
    lines = doc.lines
    while end > start + 1 and not lines[end - 1].strip():
        end -= 1
    label = _label(doc, start, end)
    if label:
        at, begin, after = label
        asked, given = [*lines[start:at], lines[at][:begin]], [lines[at][after:], *lines[at + 1 : end]]
    else:
        at = _question_end(doc, start, end)
        asked, given = lines[start:at], lines[at:end]
    text = _MARKER.sub("", outline.one_line(" ".join(asked)), count=1)
    if prefix := _ASKS.match(text):
        text = text[prefix.end() :].removesuffix("**") if prefix[0].count("**") == 1 else text[prefix.end() :]
    answer = "\n".join(re.sub(r"^\s*(?:> ?)?", "", line).rstrip() for line in given).strip()
    answered = any(n in doc.code or not outline.is_placeholder(line) for n, line in enumerate(given, at))
    question = Question(text, answer, start + 1, answered)
    return _Located(question, (at, label[2]) if label else None, range(at, end))


def _label(doc: outline.Outline, start: int, end: int) -> tuple[int, int, int] | None:
    """Line and columns of the answer's label. One that begins a line wins over one inside the question."""
    found = [(n, _LABEL.match(doc.lines[n])) for n in range(start + 1, end) if n not in doc.code]
    found.append((start, _LABEL.search(doc.lines[start])))
    return next(((n, label.start(), label.end()) for n, label in found if label), None)


def _question_end(doc: outline.Outline, start: int, end: int) -> int:
    """Where an unlabelled answer begins: after the question's wrapped lines and the options it offers."""
    paragraph = range(start, min(doc.paragraphs.get(start, start + 1), end))
    last = {n: doc.lines[n].rstrip(" *_)")[-1:] for n in paragraph}
    asking = [n for n in paragraph if last[n] in ("?", "？") and not outline.is_placeholder(doc.lines[n])]
    at = (asking[-1] if asking else next((n for n in paragraph if last[n] in (".", ":")), paragraph[-1])) + 1
    return max((n + 1 for n in range(at, end) if _HINT.match(doc.lines[n])), default=at)
