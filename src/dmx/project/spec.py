"""spec.md: its frontmatter, sections and acceptance criteria."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from dmx.project import outline, questions
from dmx.project.questions import Question, with_answers

__all__ = [
    "Criterion",
    "Question",
    "Spec",
    "frontmatter",
    "parse",
    "rewritten_criteria",
    "template",
    "with_answers",
    "with_meta",
]

SECTIONS = ("Context", "Scope", "Out of Scope", "Acceptance Criteria", "Technical Approach", "Questions")

_NO_TICKET = ("", "none", "unknown", "null", "~", "n/a")
_META = re.compile(r"\s?([\w-]+)\s*:(.*)")
_MANUAL = re.compile(r"[(\[][*_]*manual(?:ly)?[*_]*(?:[:,][^()\[\]]*| check| test)?[)\]]", re.I)
_AC_LABEL = re.compile(r"[*_]*AC[- ]?\d+(?:\.\d+)*[*_]*(?:\s*[:.)–—-]|(?=\s))(?:[*_]+(?=\s))?\s*", re.I)
_LEAD = re.compile(r"^\s*(?:(?:[-*+•]|\d+[.)]|#+)(?:\s+|$))?(?:\[[ xX~-]?\](?:\s+|$))?")


@dataclass(frozen=True)
class Criterion:
    number: int  # Its position, from 1.
    text: str
    manual: bool


@dataclass(frozen=True)
class Spec:
    meta: dict[str, str]
    questions: list[Question]
    criteria: list[Criterion]
    doc: outline.Outline = field(repr=False, compare=False)

    @property
    def ticket(self) -> str | None:
        ticket = self.meta.get("ticket", "")
        return None if ticket.lower() in _NO_TICKET else ticket

    @property
    def branch(self) -> str | None:
        return self.meta.get("branch") or None

    @property
    def summary(self) -> str | None:
        return self.meta.get("summary") or None

    def section(self, *titles: str) -> str | None:
        """The text, less comments, under the first of these headings that the spec has."""
        for title in titles:
            for heading in self._headings(title):
                lines = self.doc.lines[heading.body : heading.end]
                return "\n".join(line.rstrip() for line in lines).strip("\n")
        return None

    def content(self, *titles: str) -> list[str]:
        """The lines that say something under these headings, up to any other standard section."""
        others = {outline.plain_title(title) for title in SECTIONS}
        stops = [
            heading.line for heading in self.doc.headings if outline.plain_title(heading.title) in others
        ]
        return [
            line
            for title in titles
            for head in self._headings(title)
            for line in self.doc.filled(head.body, min([head.end, *(n for n in stops if n > head.line)]))
        ]

    def _headings(self, title: str) -> list[outline.Heading]:
        return self.doc.sections(re.escape(outline.plain_title(title)))


@lru_cache(maxsize=8)
def parse(text: str) -> Spec:
    doc = outline.read(text)
    texts = [
        found for section in doc.sections("acceptance criteri(?:a|on)") for found in _criteria(doc, section)
    ]
    criteria = [Criterion(n, found, bool(_MANUAL.search(found))) for n, found in enumerate(texts, 1)]
    return Spec(frontmatter(text), questions.find(doc), criteria, doc)


def frontmatter(text: str) -> dict[str, str]:
    """Read by line, since a summary with a colon in it is not valid YAML. The first of a key wins."""
    lines = text.split("\n")
    found = [_META.match(lines[n]) for n in reversed(outline.frontmatter_lines(lines))]
    pairs = [(pair[1].lower(), pair[2].strip()) for pair in found if pair]
    return {key: _unquoted(key, value) for key, value in reversed(dict(pairs).items())}


def with_meta(text: str, **values: str | None) -> str:
    """The spec with these frontmatter keys set, or removed for None."""
    lines = text.split("\n")
    if not outline.frontmatter_lines(lines).stop:
        lines[:0] = ["---", "---", ""]
    span = outline.frontmatter_lines(lines)
    block = lines[span.start : span.stop]
    for key, value in values.items():
        at = [n for n, line in enumerate(block) if (pair := _META.match(line)) and pair[1].lower() == key]
        for n in reversed(at):
            del block[n]
        if value is not None:
            block.insert(at[0] if at else len(block), f"{key}: {_quoted(value)}")
    return "\n".join([*lines[: span.start], *block, *lines[span.stop :]])


def template(
    *,
    title: str,
    branch: str,
    ticket: str | None,
    ticketing: str,
    kind: str,
    context: str = "",
    sections: bool = True,
) -> str:
    title, lines = outline.one_line(title), context.strip().splitlines()
    blocks = [f"# {title}"]
    if sections:
        blocks += [f"## {name}" for name in SECTIONS]
    if lines:
        # Quoted, its headings, lists and fences cannot become the spec's own.
        prose = all(line[:1].isalpha() for line in lines if line)
        blocks.insert(2, "\n".join(lines if prose else (f"> {line}".rstrip() for line in lines)))
    return with_meta(
        "\n\n".join(blocks) + "\n",
        ticket=ticket or "none",
        branch=branch,
        summary=title,
        ticketing=ticketing,
        type="hotfix" if kind == "hotfix" else None,
    )


def rewritten_criteria(approved: list[str], now: list[str]) -> list[str]:
    """The approved criteria that are gone, say something else, or have become manual."""
    kept = {(_wording(text), bool(_MANUAL.search(text))) for text in now}
    return [
        text
        for text in approved
        if not kept & {(_wording(text), False), (_wording(text), bool(_MANUAL.search(text)))}
    ]


def _wording(text: str) -> str:
    """Words and signs without layout. One changed word can reverse a criterion, so nothing is fuzzy."""
    text = _MANUAL.sub("", _unlabelled(unicodedata.normalize("NFC", text)))
    text = re.sub(r"(?<!\w)[*_]+(?=\S)|(?<=\S)[*_]+(?!\w)|[`\"'“”‘’]|[.,;:](?=[\s*_]|$)", "", text)
    return " ".join(re.findall(r"\w+|\S", text))


def _criteria(doc: outline.Outline, section: outline.Heading) -> list[str]:
    items = {item.line: item for item in doc.items if item.depth == 0}
    headings = {heading.line for heading in doc.headings}
    found: list[list[str]] = []
    until, titled = 0, False
    for n in range(section.body, section.end):
        line = doc.lines[n]
        labelled = n not in doc.code and _AC_LABEL.match(_LEAD.sub("", line))
        if n in doc.rows and n >= until:
            cells = [cell for cell in doc.rows[n] if cell]
            cells = cells[1:] if cells and re.fullmatch(r"\W*(?:AC\W?)?\d+\W*", cells[0], re.I) else cells
            found.append([" | ".join("(manual)" if cell.lower() == "manual" else cell for cell in cells)])
        elif (n in items and not titled) or (labelled and not (n < until and line[:1].isspace())):
            found.append([_unlabelled(line)])
            titled = n in headings
            until = items[n].end if n in items else doc.paragraphs.get(n, max(until, n + 1))
        elif n in headings:
            titled = False
        elif n < until or titled:
            found[-1].append(line if n in doc.code else _LEAD.sub("", line))
    texts = [outline.one_line(" ".join(lines)) for lines in found]
    return [text for text in texts if not outline.is_placeholder(text) and text.lower().strip(".") != "none"]


def _unlabelled(text: str) -> str:
    text = _LEAD.sub("", text)
    return text[label.end() :] if (label := _AC_LABEL.match(text)) else text


def _quoted(value: str) -> str:
    value = outline.one_line(value)
    plain = re.fullmatch(r"\w[^:#]*", value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _unquoted(key: str, value: str) -> str:
    if quoted := re.fullmatch(r"""("(?:\\.|[^"\\])*"|'(?:''|[^'])*'|“[^”]*”|`[^`]*`)(?:\s+#.*)?""", value):
        inner = quoted[1][1:-1]
        if value[0] == '"':
            return re.sub(r'\\(["\\])', r"\1", inner)
        return inner.replace("''", "'")
    # A summary may well hold " #12", and a ticket may begin with "#".
    return value if key == "summary" else re.split(r"\s#", value)[0].rstrip()
