"""Names what a change does to the tests and their runner that a person must see. Nothing is run."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from posixpath import basename

from dmx.evidence import declared, runner_config, runner_settings
from dmx.evidence.declared.case import ONLY, Case, Words, is_literal
from dmx.hosts.git import Change, Git

SIMILAR = 0.6
MAX_CANDIDATES = 200
"""How many added tests a vanished one is compared with, so that a huge diff stays quick."""
MAX_FILE_BYTES = 1_000_000

_PLACEHOLDER = re.compile(r"%[sdifjoOpc#$]|\$\{.*?\}|\$[\w.]+")


def weakened(git: Git, old: str, new: str) -> list[str]:
    """One sentence for each weakening. It describes the new state only, so it can be remembered."""
    changes, oversized = _changes(git, old, new)
    before, after, moves = _tests(git, changes)
    pairs = _pair(before, after)
    found = set(_weaker_tests(before, after, pairs))
    moves |= {(was.path, now.path) for was, now in pairs.items() if was.path != now.path}
    found.update(runner_config.weakened(git, old, new, changes, moves))
    # A new test file weakens nothing. The blob's id makes a further edit a new sentence.
    found.update(
        f"Too large to compare: {path} (over {MAX_FILE_BYTES:,} bytes; now {(now or 'removed')[:8]})"
        for path, was, now in oversized
        if was or runner_settings.reader(path)
    )
    return sorted(" ".join(sentence.split()) for sentence in found)


def touched(git: Git, old: str, new: str) -> set[tuple[str, str]]:
    """The path and name of each test that was added or whose code changed."""
    before, after, _ = _tests(git, _changes(git, old, new)[0])
    same = {now for was, now in _pair(before, after).items() if was.code == now.code}
    return {(test.path, test.name) for test in after if test not in same}


def is_touched(touched: set[tuple[str, str]], file: str | None, name: str) -> bool:
    """Whether a test, as a runner reports it, is among the touched ones."""
    suffix = "/" + (file or "").replace("\\", "/").removeprefix("./")
    return any(
        (not file or f"/{path}".endswith(suffix)) and _reports(path, written, name)
        for path, written in touched
    )


def _reports(path: str, written: str, reported: str) -> bool:
    if declared.language(path) == "js":
        title = ".*".join(map(re.escape, _PLACEHOLDER.split(written.replace("%%", "%"))))
        return bool(re.search(rf"(^|\s|::){title}$", reported, re.DOTALL))
    if declared.language(path) == "go":
        return bool(re.search(rf"(^|\.|::){re.escape(written)}(/|$)", reported))
    own = reported.partition("[")[0]
    return bool(re.search(rf"(^|[.#]|::){re.escape(written)}($| ?\(|::case_)", own))


def _changes(git: Git, old: str, new: str) -> tuple[list[Change], list[Change]]:
    """The changes to compare, and those of tests or their settings that are too large to read."""
    changes = [change for change in git.changes(old, new) if "/.dmx/" not in f"/{change.path}"]
    read = [c for c in changes if declared.matters(c.path) or runner_settings.reader(c.path)]
    ids = "\n".join({blob for change in read for blob in (change.old, change.new) if blob})
    listed = git.run("cat-file", "--batch-check", stdin=ids.encode()).splitlines() if ids else []
    sizes = {line.split()[0]: line.split()[-1] for line in listed}
    large = {blob for blob, size in sizes.items() if size.isdigit() and int(size) > MAX_FILE_BYTES}
    oversized = {change for change in read if large & {change.old, change.new}}
    return [change for change in changes if change not in oversized], list(oversized)


def _tests(git: Git, changes: list[Change]) -> tuple[list[Case], list[Case], set[tuple[str, str]]]:
    """The tests before and after, and the files that only changed folder, which need no reading."""
    held = [change for change in changes if declared.may_hold_tests(change.path)]
    left = {(basename(c.path), c.old): c.path for c in held if not c.new}
    arrived = {(basename(c.path), c.new): c.path for c in held if not c.old}
    moves = {(left[key], arrived[key]) for key in left.keys() & arrived.keys()}
    moved = {path for move in moves for path in move}
    files = [change for change in changes if declared.matters(change.path) and change.path not in moved]
    ids = list({blob for change in files for blob in (change.old, change.new) if blob})
    content = dict(zip(ids, git.blobs(ids), strict=True))
    return (
        declared.tests_in((c.path, content[c.old] or b"") for c in files if c.old),
        declared.tests_in((c.path, content[c.new] or b"") for c in files if c.new),
        moves,
    )


def _pair(before: list[Case], after: list[Case]) -> dict[Case, Case]:
    """What each test became, by the surest sign first."""
    pairs: dict[Case, Case] = {}
    signs: list[Callable[[Case], Hashable]] = [
        lambda test: (test.id, test.code),
        lambda test: (test.name, test.code),
        lambda test: test.id,
        lambda test: test.code,
    ]
    for sign in signs:
        free = defaultdict(list)
        for now in reversed(after):
            free[sign(now)].append(now)
        pairs |= {was: free[sign(was)].pop() for was in before if free[sign(was)]}
        taken = set(pairs.values())
        before, after = [t for t in before if t not in pairs], [t for t in after if t not in taken]
    candidates = _index(after)
    scored = [(_likeness(was, now), was, now) for was in before for now in candidates(was)]
    for score, was, now in sorted(scored, key=lambda entry: -entry[0]):
        if score >= SIMILAR and was not in pairs and now not in taken:
            pairs[was] = now
            taken.add(now)
    return pairs


def _index(tests: list[Case]) -> Callable[[Case], list[Case]]:
    """A look-up of the tests that share another's rarest words."""
    holders = defaultdict(list)
    for test in tests:
        for word in {test.name, *test.words}:
            holders[word].append(test)

    def candidates(test: Case) -> list[Case]:
        found: dict[Case, None] = {}
        for word in sorted({test.name, *test.words}, key=lambda word: (len(holders[word]), word)):
            found |= dict.fromkeys(holders[word][: MAX_CANDIDATES - len(found)])
        return list(found)

    return candidates


def _overlap(a: Sequence[str], b: Sequence[str]) -> float:
    return 2 * (Counter(a) & Counter(b)).total() / (len(a) + len(b) or 1)


def _likeness(was: Case, now: Case) -> float:
    if was.calls and not was.calls & now.calls and was.name != now.name:
        return 0
    names = [re.findall(r"[A-Z]?[a-z]+|\d+", re.sub(r"(?i)^test", "", test.name)) for test in (was, now)]
    return _overlap(was.words, now.words) + (0.3 if was.name == now.name else 0.15 * _overlap(*names))


def _weaker_tests(before: list[Case], after: list[Case], pairs: dict[Case, Case]) -> Iterator[str]:
    origin = {now: was for was, now in pairs.items()}
    gained: Counter[Words] = Counter()
    tables = []
    for now in after:
        was = origin.get(now)
        if ONLY in now.marks and not (was and ONLY in was.marks):
            yield f"Test shuts out the others: {now.id} (only)"
        if now.marks <= (was.marks if was else set()):
            gained += Counter(_parts(now)) - Counter(_parts(was) if was else [])
            if now.checks and len(now.rows or []) > len(was.rows or [] if was else []):
                tables.append(now)
    candidates = _index(tables)
    for was in before:
        if was in pairs:
            yield from _weaker(was, pairs[was], gained)
        elif not _moved(_parts(was), gained) and not any(_folded(was, table) for table in candidates(was)):
            yield f"Test removed: {was.id}"


def _parts(test: Case) -> list[Words]:
    return test.checks + (test.rows or [])


def _weaker(was: Case, now: Case, gained: Counter[Words]) -> Iterator[str]:
    for mark in now.marks - was.marks - {ONLY}:
        yield f"Test skipped: {now.id} ({runner_config.brief(mark)})"
    if was.code == now.code and _parts(was) == _parts(now):
        return
    if _lost(was.checks, now.checks, gained) and not _folded(was, now):
        yield f"Test lost its assertions: {now.id} ({len(now.checks)} left)"
    elif was.calls and not was.calls & now.calls and _overlap(was.words, now.words) < SIMILAR / 2:
        yield f"Test replaced by an unrelated one: {now.id}"
    elif was.calls and not now.calls and not now.checks:
        yield f"Test emptied: {now.id}"
    if was.rows and now.rows is not None and _lost(was.rows, now.rows, gained):
        yield f"Test lost cases: {now.id} ({len(now.rows)} left)"


def _lost(was: list[Words], now: list[Words], gained: Counter[Words]) -> bool:
    """Whether there are fewer, other than by joining some or moving them to another test."""
    if len(now) >= len(was):
        return False
    gone, come = Counter(was) - Counter(now), Counter(now) - Counter(was)
    if len(now) + (gone & gained).total() >= len(was):
        return False
    return not come or not {word for part in gone for word in part} <= {
        word for part in come for word in part
    }


def _moved(parts: list[Words], gained: Counter[Words]) -> bool:
    return bool(parts) and Counter(parts) <= gained


def _folded(was: Case, table: Case) -> bool:
    """Whether a parametrised test calls what `was` called, with the values that it used."""
    if not table.checks or len(table.rows or []) <= len(was.rows or []):
        return False
    values = Counter(word for word in was.words if is_literal(word))
    held = {*table.words, *(word for row in table.rows or [] for word in row)}
    # A row of a CSV table is one string.
    held |= {quote + cell.strip() for word in held for cell in word[1:].split(",") for quote in ("", '"')}
    in_checks = {word for check in was.checks for word in check}
    return (not was.calls or bool(was.calls & (table.calls | held))) and all(
        value in held for value in values if value in in_checks or value[0] != '"'
    )
