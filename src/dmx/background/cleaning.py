"""Removes finished runs, but never work that exists nowhere else."""

import shutil

from dmx.background import runs, worktrees
from dmx.background.runs import Record
from dmx.engine import store
from dmx.evidence import litter
from dmx.project.workspace import Workspace


def clean(ws: Workspace, record: Record) -> str:
    """Remove a run's worktree and log if that loses nothing. Its branch stays. Says what was done."""
    if (state := record.state) not in runs.ENDED:
        return f"Kept {record.id}: it has not ended ({state}). To end it: dmx cancel --run {record.id}"
    if record.prepared and record.worktree.is_dir() and (only_here := _only_here(Workspace(record.root))):
        return f"Kept {record.id}: {only_here}, in {record.worktree}"
    if ws.top == record.worktree:
        return f"Kept {record.id}: this is its worktree."
    worktrees.remove(ws, record.worktree)
    shutil.rmtree(record.folder)
    return f"Removed {record.id}." + (f" Its branch {record.branch} stays." if record.branch else "")


def _only_here(ws: Workspace) -> str | None:
    is_litter, job = litter.known(ws), store.load(ws, [])
    changed = [
        path
        for path, is_new in ws.git.status().items()
        if not (is_litter(path, is_new) or (is_new and litter.is_cache(path)))
    ]
    # git does not show the job folders. Of what they hold, only the runs have a copy elsewhere.
    hidden = ws.git.run("ls-files", "--others", "-z", "--", f":(literal){ws.prefix}.dmx/jobs").split("\0")
    own = tuple(run.file_name for run in job.runs)
    if changed := changed + [path for path in hidden if path and not path.endswith(own)]:
        return f"it has uncommitted work ({', '.join(changed[:5])}{', …' * (len(changed) > 5)})"
    if ws.git.run("rev-list", "-1", "HEAD", "--not", "--branches", "--remotes"):
        return "it has commits that are on no branch"
    return None
