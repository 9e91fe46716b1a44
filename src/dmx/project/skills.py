"""Skills: loading one, and listing those of a repo and its shared sources."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dmx.errors import DmxError, nearest
from dmx.hosts.files import read_text
from dmx.project import skillmeta
from dmx.project.lookup import BUNDLED_TIER, Found, Lookup
from dmx.project.names import checked

MAX_SKILL_BYTES = 500_000
QUERY_BYTES = 4_000
LISTING_BYTES = 8_000
_DESCRIPTION_BYTES = 1_100
_UNREADABLE_SHOWN = 5
_PLACEHOLDER = re.compile(r"\{\{ *([\w-]+) *\}\}")


@dataclass(frozen=True)
class Argument:
    name: str
    description: str = ""
    required: bool = False


@dataclass(frozen=True)
class Skill:
    name: str
    title: str
    description: str
    arguments: list[Argument]
    dependencies: list[str]
    body: str
    tier: str
    root: Path | None
    overrides: bool

    def text(self, arguments: dict[str, str] | None = None) -> str:
        """The instructions. Braces that name no argument, as in a Helm template, stay as written."""
        body = self.body
        if arguments is not None:
            values = {argument.name: "" for argument in self.arguments} | arguments
            body = _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), body)
        notes = []
        if self.root:
            notes.append(f"This skill's folder is {self.root}. Its relative paths start there.")
        if self.dependencies:
            notes.append(f"It depends on these, which dmx does not install: {', '.join(self.dependencies)}.")
        return "\n\n".join(filter(None, ["\n".join(notes), body]))


class Listed(NamedTuple):
    name: str
    found: Found
    description: str
    overrides: bool

    def __str__(self) -> str:
        label = (
            f"/dmx/{self.name} (slash command)" if self.found.bundled else f"{self.name} ({self.found.tier})"
        )
        mark = f" [overrides the bundled {self.name}]" if self.overrides else ""
        return f"{label}: {_cut(self.description, _DESCRIPTION_BYTES) or '(no description)'}{mark}"


def bare_name(name: str) -> str:
    """`plan`, for `/dmx/plan`, `/dmx:plan`, `/plan` and `dmx-plan` too."""
    return re.sub(r"^(/?dmx[/:-]|/)", "", name.strip())


def load(lookup: Lookup, name: str) -> Skill:
    name = bare_name(name)
    found = lookup.skill(name)
    if not found:
        raise DmxError(f"There is no skill '{name}'. {nearest(name, lookup.names('skill'))}")
    return _read(name, found)


def bundled() -> list[Skill]:
    return [_read(name, found) for name, found in sorted(BUNDLED_TIER.listing("skill").items())]


def unreadable(lookup: Lookup) -> list[tuple[Path, str]]:
    """Each custom skill that cannot be loaded, and why."""
    faults = []
    for name, found in sorted(lookup.winners("skill").items()):
        try:
            _read(checked("skill", name), found)
        except DmxError as error:
            faults.append((found.path, str(error)))
    for tier in lookup.tiers:
        for path in tier.folder("skill").glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"):
            if path.name != "SKILL.md":
                faults.append((path, f"Rename {path.name} to SKILL.md: on Linux, no other name is found."))
    return faults


def _read(name: str, found: Found) -> Skill:
    text = _text(found.path)
    try:
        meta, body = skillmeta.split(text)
        arguments = [_argument(item) for item in skillmeta.items(meta.get("arguments"))]
        dependencies = skillmeta.items(meta.get("dependencies"))
    except DmxError as error:
        raise DmxError(f"Fix {found.path}: {error}.") from None
    return Skill(
        name=name,
        title=skillmeta.scalar(meta.get("title")) or name,
        description=skillmeta.scalar(meta.get("description")),
        arguments=arguments,
        dependencies=[
            item if isinstance(item, str) else ", ".join(f"{key}: {value}" for key, value in item.items())
            for item in dependencies
        ],
        body=body.lstrip("\n").rstrip(),
        tier=found.tier,
        root=found.path.parent.absolute() if found.path.name == "SKILL.md" else None,
        overrides=not found.bundled and BUNDLED_TIER.find("skill", name) is not None,
    )


def _text(path: Path) -> str:
    text = read_text(path, MAX_SKILL_BYTES)
    if not text or text.isspace():
        raise DmxError(f"{path} is empty. Write the skill's instructions in it, or delete it.")
    if "\0" in text:
        raise DmxError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.")
    return text


def _argument(item: str | dict[str, str]) -> Argument:
    if isinstance(item, str):
        return Argument(item)
    if not item.get("name"):
        raise DmxError("each of its arguments needs `name:`")
    required = item.get("required", "").lower() in ("true", "yes", "on", "1")
    return Argument(item["name"], item.get("description", ""), required)


def listing(lookup: Lookup, query: str = "") -> tuple[list[Listed], list[str]]:
    """Custom skills by name or, for a query, all skills that match, best first. Then the unreadable ones."""
    from dmx.project import ranking

    found = lookup.winners("skill")
    descriptions, faults = {}, []
    for name, each in sorted(found.items()):
        try:
            if query or not each.bundled:
                descriptions[checked("skill", name)] = _description(each.path)
        except DmxError as error:
            reason = str(error).replace(str(each.path), lookup.shown(each.path))
            faults.append(f"Unreadable: {name} ({each.tier}). {reason}")
    names = ranking.matches(query, descriptions) if query else list(descriptions)
    overridden = {name for name in BUNDLED_TIER.listing("skill") if not found[name].bundled}
    return [Listed(name, found[name], descriptions[name], name in overridden) for name in names], faults


def catalogue(lookup: Lookup, query: str = "") -> str:
    """The reply of list_skills: as much of the listing as fits."""
    query = query.strip()
    listed, faults = listing(lookup, query)
    faults = [_cut(fault, 260) for fault in faults]
    if len(faults) > _UNREADABLE_SHOWN:
        faults[_UNREADABLE_SHOWN:] = [
            f"{len(faults) - _UNREADABLE_SHOWN} more are unreadable: see dmx check."
        ]
    room = (QUERY_BYTES if query else LISTING_BYTES) - len("\n".join(faults).encode()) - 160
    lines = []
    for line in map(str, listed):
        room -= len(line.encode()) + 1
        if room < 0:
            break
        lines.append(line)
    if left := len(listed) - len(lines):
        lines.append(
            f"{left} weaker matches left out. Use more specific words to see others."
            if query
            else f"{left} more skills left out. Narrow the list with a query: a few words about the task."
        )
    elif not listed and query:
        lines.append("No skill or command matches. Try other words, or no query to list all custom skills.")
    elif not listed and not faults:
        lines.append("No custom skills. Add one as .dmx/skills/NAME.md, or declare a shared source.")
    return "\n".join(lines + faults)


def _cut(text: str, size: int) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= size else data[: size - 3].decode(errors="ignore") + "…"


def _description(path: Path) -> str:
    try:
        stat = path.stat()
    except OSError as error:
        raise DmxError(f"Cannot read {path}: {error.strerror}.") from None
    return _description_at(path, (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))


@functools.lru_cache(maxsize=20_000)
def _description_at(path: Path, version: tuple[int, ...]) -> str:
    text = _text(path)
    try:
        return skillmeta.scalar(skillmeta.split(text)[0].get("description"))
    except DmxError as error:
        raise DmxError(f"Fix {path}: {error}.") from None
