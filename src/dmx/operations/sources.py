"""Vendoring the shared sources."""

from dmx.engine import store
from dmx.errors import DmxError
from dmx.operations.call import Call


def sync_shared_sources(call: Call) -> str:
    """Vendor the sources in .dmx/shared-sources.yaml, and commit them."""
    from dmx.project import vendoring

    ws = call.ws
    if not ws.on_work_branch:
        raise DmxError(f"A sync makes a commit for review, so it does not run on {ws.branch}. Make a branch.")
    with store.locked(ws):
        synced = vendoring.sync(ws.root, ws.git)
        vendor = ws.in_repo(ws.dmx / "vendor")
        if paths := [path for path in ws.git.status() if path.startswith(vendor)]:
            ws.git.stage(paths)
            ws.git.commit("chore: sync shared sources", only=[vendor])
    return "\n".join([*synced.lines, *synced.warnings])
