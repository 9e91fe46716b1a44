"""Running a project's tests, and judging the run by the runner's own results."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

from dmx.errors import DmxError
from dmx.evidence import excerpts, junit, probes, reports, transcripts
from dmx.evidence.detection import detect
from dmx.evidence.environment import drop_stale_bytecode, project_env
from dmx.evidence.layout import Layout
from dmx.evidence.masking import mask
from dmx.hosts import processes

__all__ = ["SuiteResult", "detect", "run_suite"]

_NOT_INSTALLED = (
    r"(?m)^\S*sh: (?:(?:line )?\d+: )?(\S+): (?:command )?not found$|^make\S*: (\S+): No such file or dir"
    r"|: No module named (pytest|tox|nox)$|^'(\S+)' is not recognized as|Failed to spawn: `(\S+)`"
)
_RAN_NONE = (
    r"(?m)^(?:Ran 0 tests|[#ℹ] pass 0$|No tests? (?:files )?found"
    r"|\[INFO\] (?:No tests to run|Tests are skipped)"
    r"|test result: ok\. 0 passed|\?  +\t\S+\t\[no test files\]|ok  \t.*\[no tests to run\]"
    r"|Ran (\d+) tests? in \S+\n\nOK \(skipped=\1\)|[= ]*(?:no tests ran|\d+(?:/\d+)? tests? collected)"
    r"|make\S*: (?:Nothing to be done for .test|.test. is up to date)|> Task \S*:test NO-SOURCE)"
)
_RAN_SOME = (
    r"(?m)\b[1-9]\d* pass(?:ed|ing)|^[#ℹ] pass [1-9]|^Ran ([1-9]\d*) tests? in \S+\n\nOK(?! \(skipped=\1\))"
    r"|^ok  \t[^\[\n]*$|Tests run: [1-9]"
)


@dataclass(frozen=True)
class SuiteResult:
    """One run of a project's tests. `tests` maps ids to "passed", "failed" or "skipped"."""

    command: str | None
    passed: bool
    no_tests: bool
    summary: str
    output: str
    tests: dict[str, str] | None
    failed: list[str]

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{field.name: data[field.name] for field in fields(cls)})


def run_suite(
    root: Path, *, test_command: str | None, test_report: str | None, timeout: float, env: Mapping[str, str]
) -> SuiteResult:
    """Run the tests once. Whatever goes wrong with them is in the result, not an exception."""
    root = root.resolve()
    command = detect(root, test_command, env)
    if command is None:
        summary = "No test command was found. Add tests, or set test_command in .dmx/config.md."
        return SuiteResult(None, False, True, summary, "", None, [])
    layout = Layout(root)
    drop_stale_bytecode(layout)
    # Gradle skips a test task whose reports are still there.
    for report in junit.gradle_reports(layout):
        report.unlink()
    old = junit.stamps(layout, test_report)
    with (
        tempfile.TemporaryDirectory(
            prefix="dmx-tests-", ignore_cleanup_errors=True, dir=env.get("TMPDIR")
        ) as folder,
        tempfile.TemporaryFile() as output,
    ):
        scratch = Path(folder)
        run_env = project_env(root, env) | {"PYTHONDONTWRITEBYTECODE": "1"}
        run_env.pop("PYTHONPYCACHEPREFIX", None)
        if not test_report:
            run_env = probes.install(scratch, layout, command, run_env)
        code = processes.run(command, cwd=root, timeout=timeout, env=run_env, stdout=output)
        written = [
            file for file, stamp in junit.stamps(layout, test_report).items() if stamp != old.get(file)
        ]
        tests, problem = None, None
        try:
            tests = (
                _named_results(test_report, written, root)
                if test_report
                else _results(scratch, written, output, layout)
            )
        except DmxError as error:
            problem = str(error)
        text = excerpts.read(output)
    if code is None:
        problem = f"Timed out after {timeout:g} s"
    elif code and not tests and (missing := re.search(_NOT_INSTALLED, text)):
        problem = f"{missing[missing.lastindex or 0]} is not installed in the project's environment"
    passed, no_tests, verdict = (False, False, problem) if problem else _judge(code, tests, text)
    failed = " \0 ".join(test for test, status in (tests or {}).items() if status == "failed")
    return SuiteResult(
        command=mask(command, env),
        passed=passed,
        no_tests=no_tests,
        summary=" ".join(mask(f"{verdict} ({command})", env).split()),
        output="" if passed else excerpts.shorten(mask(excerpts.without_root(text, root), env)),
        tests=tests,
        failed=mask(failed, env).split(" \0 ") if failed else [],
    )


def _named_results(test_report: str, written: list[Path], root: Path) -> dict[str, str]:
    if not written:
        raise DmxError(f"The run did not write {test_report}, which test_report names")
    return reports.merge(result for file in written for result in junit.read(file, root))


def _results(scratch: Path, written: list[Path], output: IO[bytes], layout: Layout) -> dict[str, str] | None:
    """Every runner's results, since one command may start several. None if none reported."""
    readers = {".jsonl": reports.read_events, ".json": reports.read_jest, ".xml": junit.read}
    files = [file for file in (*sorted(scratch.iterdir()), *written) if file.suffix in readers]
    try:
        recorded = (result for file in files for result in readers[file.suffix](file, layout.root))
        printed = chain(transcripts.read_go(output, layout), transcripts.read_cargo(output, layout))
        tests = reports.merge(chain(recorded, printed))
    except (ValueError, KeyError) as error:
        raise DmxError(f"The runner's report is damaged: {error}") from None
    return tests if tests or files else None


def _judge(code: int | None, tests: dict[str, str] | None, text: str) -> tuple[bool, bool, str]:
    """Whether the run passed, whether it had no tests, and how to say so."""
    counts = Counter((tests or {}).values())
    tally = ", ".join(
        f"{counts[status]} {status}" for status in ("failed", "passed", "skipped") if counts[status]
    )
    if counts["failed"]:
        return False, False, tally if code else f"{tally}, though the command exited with 0"
    if not counts["passed"]:
        said_none = re.search(_RAN_NONE, text) and not re.search(_RAN_SOME, text)
        # With no tests, pytest and unittest exit with 5, and Jest and Vitest with 1.
        only_empty = not code or re.search(
            r"(?i)no tests ran|No tests? (files )?found|\d (deselected|skipped) in", text
        )
        if only_empty and (tests is not None or said_none):
            return False, True, f"No tests ran: {tally}" if tally else "No tests ran"
    if code:
        return False, False, f"Exited with {code}" + (f" after {tally}" if tally else "")
    return True, False, tally or "Passed, with no per-test report"
