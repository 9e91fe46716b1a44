"""What a source file says about one test, in terms that are the same for every language."""

from dataclasses import dataclass, field

Words = tuple[str, ...]
"""Names and literals, in order, without punctuation or the vocabulary of assertions."""

ONLY = "only"


@dataclass(eq=False)
class Case:
    """A test, or a function that tests may call. A string literal among its words starts with `"`."""

    path: str
    scope: tuple[str, ...]
    name: str
    is_test: bool
    code: tuple[str, ...]
    """Equal for two tests that differ only in name, place, comments and layout."""
    words: Words
    calls: set[str] = field(default_factory=set)
    fixtures: set[str] = field(default_factory=set)
    checks: list[Words] = field(default_factory=list)
    """The assertions that can fail the test."""
    marks: set[str] = field(default_factory=set)
    """Whatever keeps the test from running or from failing."""
    exits: set[str] = field(default_factory=set)
    """Early returns. Unlike marks, a caller does not inherit them."""
    rows: list[Words] | None = field(default_factory=list)
    """Parametrised cases; None if they are computed."""

    @property
    def id(self) -> str:
        return "::".join((self.path, *self.scope, self.name))


def is_literal(word: str) -> bool:
    return word[0] == '"' or word[0].isdigit()
