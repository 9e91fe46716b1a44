"""A worker's own git repos. They are bare and no run can write to them, so git is safe to run there."""

import json
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dmx.errors import DmxError
from dmx.hosts.files import MAX_TEXT_BYTES, text_of
from dmx.hosts.git import Git, GitError
from dmx.project.workspace import digest
from dmx.server.runs.records import Repo
from dmx.server.runs.sandbox import discard

SAVES = "refs/dmx/runs/"
_OBJECT = re.compile(r"[0-9a-f]{40}")
_PAUSES = (0.2, 1, 3, None)
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "dmx"), ("EMAIL", "dmx@localhost"))
}


def _bare(folder: Path) -> Git:
    return Git(folder, {**os.environ, **_IDENTITY, "GIT_DIR": str(folder)})


class Mirror:
    """A repo's branches and tags. It holds no saved run, so every run may read it."""

    def __init__(self, parent: Path, repo: Repo) -> None:
        self.url, self.folder = repo.url, parent / f"{repo.name}-{digest(repo.url)[:8]}.git"
        self.git, self._lock = _bare(self.folder), threading.Lock()

    def update(self) -> tuple[dict[str, str], str]:
        """Fetch. Gives each ref's object, and the default branch's ref."""
        with self._lock:
            if self.folder.exists():
                refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                self.git.run("fetch", "--quiet", "--prune", "--", self.url, *refspecs)
            else:
                aside = self.folder.with_suffix(".new")
                discard(aside)
                aside.parent.mkdir(parents=True, exist_ok=True)
                options = ("--quiet", "--bare", "--no-local", "--template=")
                Git(aside.parent).run("clone", *options, "--", self.url, str(aside))
                aside.rename(self.folder)
            listed = self.git.run("for-each-ref", "--format=%(refname) %(objectname)")
            refs = dict(line.split(" ") for line in listed.split("\n") if line)
            return refs, self._default(refs)

    def texts(self, commit: str, paths: list[str]) -> dict[str, str]:
        """Those of the files that exist, as git stores them: a symlink is only its text."""
        blobs = self.git.blobs([f"{commit}:{path}" for path in paths])
        return {
            path: text_of(blob)
            for path, blob in zip(paths, blobs, strict=True)
            if blob and len(blob) <= MAX_TEXT_BYTES
        }

    def _default(self, refs: dict[str, str]) -> str:
        if (default := self.git.run("symbolic-ref", "HEAD")) in refs:
            return default
        # It was renamed, or the repo was empty at first.
        named = re.match(r"ref: (\S+)", self.git.run("ls-remote", "--symref", "--", self.url, "HEAD"))
        if not named or named[1] not in refs:
            raise DmxError(f"{self.url} has no default branch to start from. Push one.")
        self.git.run("symbolic-ref", "HEAD", named[1])
        return named[1]


class Saves:
    """One run's commit under refs/dmx/ on origin. Each push names the last, so only one worker's can land."""

    def __init__(self, folder: Path, mirror: Mirror, name: str, still_mine: Callable[[], None]) -> None:
        folder.mkdir(parents=True)
        self.folder, self.git, self.url, self.still_mine = folder, _bare(folder), mirror.url, still_mine
        self.git.run("init", "--quiet", "--bare", "--template=")
        (folder / "objects/info/alternates").write_bytes(bytes(mirror.folder / "objects") + b"\n")
        self.name, self.ref = name, SAVES + name
        self.commit = ""
        self.facts: dict[str, Any] = {}
        """What the worker noted with the save: `tree` and `head`, `decided`, `branch` and `pushed`."""

    def load(self) -> None:
        # As a pattern, a ref that does not exist yet is no error.
        refspec = f"+{self.ref}*:{self.ref}*"
        self.git.run("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--", self.url, refspec)
        found = self.git.run("for-each-ref", "--format=%(objectname) %(contents:body)", self.ref)
        self.commit, _, body = found.partition(" ")
        self.facts = json.loads(body or "{}")

    def take_over(self) -> None:
        """Move the ref, so that the worker which had the run before can no longer push."""

        def push() -> None:
            self.load()
            self._push(self._commit(self.facts), self.facts)

        _retried(push)

    def save(self, pack: bytes, tree: str, head: str, decided: float, sent: tuple[str, str] | None) -> None:
        """Keep a state from the sandbox. `sent`, a branch and its commit, is pushed with it or not at all."""
        if not all(_OBJECT.fullmatch(each) for each in (tree, head, *(sent or ())[1:])):
            raise DmxError("The run's state is not a git object.")
        self.git.raw("index-pack", "--strict", "--stdin", stdin=pack)
        facts = self.facts | {"tree": tree, "head": head, "decided": decided}
        extra: list[str] = []
        if sent and sent[1] != facts.get("pushed"):
            if "branch" not in facts:
                facts["branch"] = self._free(sent[0])
                extra.append(f"--force-with-lease=refs/heads/{facts['branch']}:")
            facts["pushed"] = sent[1]
            extra.append(f"{sent[1]}:refs/heads/{facts['branch']}")
        if facts != self.facts:
            commit = self._commit(facts)
            _retried(lambda: self._push(commit, facts, *extra))

    def _free(self, branch: str) -> str:
        """A run moves no branch but one that it made, whatever name its sandbox asks for."""
        ref = f"refs/heads/{branch}"
        self.git.run("check-ref-format", ref)
        return f"{branch}-{self.name}" if self.git.run("ls-remote", "--", self.url, ref) else branch

    def _commit(self, facts: dict[str, Any]) -> str:
        message = f"Save a dmx run ({os.urandom(8).hex()})\n\n{json.dumps(facts)}\n"
        parents = ("-p", facts["head"]) if facts else ()
        tree = facts.get("tree") or self.git.run("mktree")
        return self.git.run("commit-tree", "--no-gpg-sign", tree, *parents, stdin=message.encode())

    def _push(self, commit: str, facts: dict[str, Any], *extra: str) -> None:
        self.still_mine()
        options = ("--quiet", "--atomic", "--no-follow-tags", f"--force-with-lease={self.ref}:{self.commit}")
        self.git.run("push", *options, self.url, f"{commit}:{self.ref}", *extra)
        self.commit, self.facts = commit, facts


def _retried(push: Callable[[], None]) -> None:
    for pause in _PAUSES:
        try:
            return push()
        except GitError:
            if pause is None:
                raise
            time.sleep(pause)
