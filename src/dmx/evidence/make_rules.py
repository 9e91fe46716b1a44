"""Reads a Makefile's variables and rules as text, without running make."""

import re

MAX_EXPANSION = 10_000


def read(text: str) -> tuple[dict[str, str], dict[str, str], dict[str, list[str]]]:
    """Variables, prerequisites and recipes. Conditionals are not evaluated: every branch counts."""
    variables: dict[str, str] = {}
    needs: dict[str, str] = {}
    recipes: dict[str, list[str]] = {}
    targets: list[str] = []
    for line in text.replace("\\\n", " ").splitlines():
        if line.startswith("\t"):
            for target in targets:
                recipes[target].append(line.strip().lstrip("@"))
        elif match := re.match(
            r"(?:[\w .-]+: *)?\s*(?:(?:export|override) +)*([\w.-]+)\s*[:?+!]*=([^#]*)", line
        ):
            variables[match[1]] = f"{variables.get(match[1], '')} {match[2]}".strip()
        elif match := re.match(r"([^:=#]+)::?([^#;]*)(?:;(.*))?", line):
            targets = match[1].split()
            for target in targets:
                needs[target] = f"{needs.get(target, '')} {match[2]}"
                recipes.setdefault(target, []).append(match[3] or "")
    return variables, needs, recipes


def expand(text: str, variables: dict[str, str]) -> str:
    for _ in range(5):
        if len(text) < MAX_EXPANSION:
            text = re.sub(r"\$[({]([\w.-]+)[)}]", lambda match: variables.get(match[1], match[0]), text)
    return text
