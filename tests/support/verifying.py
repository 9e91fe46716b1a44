"""Runs `dmx verify` as CI does."""

import json

from click.testing import CliRunner

from dmx.cli import main
from support.repos import git


def fresh_clone(source, folder, ref="HEAD"):
    """A clone with `ref` of the source checked out, detached."""
    git(source, "clone", "-q", str(source), str(folder))
    git(folder, "checkout", "-q", "--detach", git(source, "rev-parse", ref))
    return folder


def run(root, *args):
    return CliRunner().invoke(main, [*args, "--workspace-root", str(root)], catch_exceptions=False)


def verify(root, *flags, base="origin/main"):
    """The report. The exit code agrees with it."""
    done = run(root, "verify", "--json", *(("--base", base) if base else ()), *flags)
    assert done.stdout, done.output
    report = json.loads(done.stdout)
    assert done.exit_code == (0 if report["passed"] else 1)
    return report


def passes(root, *flags, **options):
    report = verify(root, *flags, **options)
    assert report["passed"], report["problems"]
    return report


def fails(root, *flags, **options):
    """Each kind of problem, with its reasons, details and fixes as one text."""
    report = verify(root, *flags, **options)
    assert not report["passed"], report
    found = {}
    for each in report["problems"]:
        found[each["kind"]] = " ".join(
            [found.get(each["kind"], ""), each["reason"], *each["details"], each["fix"]]
        )
    return found
