"""Splits JavaScript, Go, Rust, Java and Kotlin into tokens with paired brackets. Never fails."""

import re
from collections.abc import Iterator

_COMMENT = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_DOUBLE = r'"(?:\\.|[^"\\\n])*"'
_CHAR = r"'(?:\\[^'\n]*'?|[^'\\\n])'"
_STRINGS = {
    "js": rf"{_DOUBLE}|'(?:\\.|[^'\\\n])*'|`(?:\\[\s\S]|[^`\\])*`"
    r"|(?<=[(,=:!&|?\[])\s*/(?![/*>])(?:\\.|\[(?:\\.|[^\]\\\n])*+\]|[^/\\\n\[])++/",
    "go": rf"{_DOUBLE}|{_CHAR}|`[^`]*`",
    "rust": rf'b?r(?P<fence>#*)"[\s\S]*?"(?P=fence)|"(?:\\[\s\S]|[^"\\])*"|{_CHAR}',
    "jvm": rf'"""[\s\S]*?"""|{_DOUBLE}|{_CHAR}|`[^`\n]*`',
}
_OPENER = {")": "(", "]": "[", "}": "{"}
OPEN = ("(", "[", "{")
MAX_DEPTH = 200


class Tokens:
    """A string is one token: `"` and its content, however it was quoted."""

    def __init__(self, language: str, text: str) -> None:
        pattern = rf"{_COMMENT}|(?P<text>{_STRINGS[language]})|(?P<code>[\w$]+|=>|[=!]==?|&&|\|\||\S)"
        self.all: list[str] = []
        self.starts_line: set[int] = set()
        previous = 0
        for match in re.finditer(pattern, text):
            if match["code"] or match["text"]:
                if text.find("\n", previous, match.start()) >= 0:
                    self.starts_line.add(len(self.all))
                self.all.append(
                    match["code"] or '"' + re.sub(r"\\(['\"])", r"\1", match["text"].strip()[1:-1])
                )
                previous = match.end()
        self.partner: dict[int, int] = {}
        self.parent: list[int] = []
        self.depth = 0
        stack = [-1]
        for at, token in enumerate(self.all):
            self.parent.append(stack[-1])
            if token in OPEN:
                stack.append(at)
                self.partner[at] = len(self.all)
            elif token in _OPENER and self[stack[-1]] == _OPENER[token]:
                self.partner[at] = stack.pop()
                self.partner[self.partner[at]] = at
            self.depth = max(self.depth, len(stack) - 1)

    def __getitem__(self, at: int) -> str:
        return self.all[at] if 0 <= at < len(self.all) else ""

    def after(self, at: int) -> int:
        """The position after this token, or after the bracket that it opens."""
        return (self.partner[at] if self[at] in OPEN else at) + 1

    def level(self, start: int, end: int) -> Iterator[int]:
        """The positions in a range that are not inside one of its brackets."""
        while start < min(end, len(self.all)):
            yield start
            start = self.after(start)

    def items(self, opener: int) -> list[list[str]]:
        """What a bracket holds, split at its commas."""
        end = self.after(opener) - 1
        cuts = [opener, *(at for at in self.level(opener + 1, end) if self[at] == ","), end]
        return [self.all[a + 1 : b] for a, b in zip(cuts, cuts[1:], strict=False) if b > a + 1]  # noqa: RUF007

    def enclosing(self, at: int, start: int = -1) -> Iterator[int]:
        """The brackets around a position, innermost first, that open after `start`."""
        while (at := self.parent[at]) > start:
            yield at

    def text(self, start: int, end: int) -> str:
        shown = " ".join(f'{token}"' if token[0] == '"' else token for token in self.all[start:end])
        return re.sub(r" ?([.(\[]) ?| ([)\],])", r"\1\2", shown)
