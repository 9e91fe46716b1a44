"""Tells people that a run has stopped, by a command or a webhook."""

import json
import os

from dmx.background.runs import Record
from dmx.errors import DmxError
from dmx.hosts import processes
from dmx.project.workspace import Workspace

NOTIFY_SECONDS = 15


def send(record: Record) -> list[str]:
    """What went wrong in telling people. The settings are the person's checkout's, which no agent edits."""
    try:
        settings = Workspace(record.home).settings
    except DmxError as error:
        return [f"Nobody was notified. {error}"]
    facts = {"run": record.id, "state": record.state, "branch": record.branch or "", "reason": record.reason}
    notice = facts | {"text": f"dmx run {record.id} ({record.state}): {record.reason}"}
    faults = []
    if command := settings.notify_command:
        env = os.environ | {
            f"DMX_{key.upper()}": value[:4_000].replace("\0", "") for key, value in notice.items()
        }
        given = json.dumps(notice).encode()
        if (
            code := processes.run(command, cwd=record.home, timeout=NOTIFY_SECONDS, env=env, stdin=given)
        ) != 0:
            faults.append(f"notify_command {'timed out' if code is None else f'exited with code {code}'}.")
    if url := os.environ.get("DMX_NOTIFY_WEBHOOK") or settings.notify_webhook:
        import httpx2

        # Chat services read `<!channel>` and `<address|label>` in this field as markup.
        notice["text"] = notice["text"].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        try:
            if not (reply := httpx2.post(url, json=notice, timeout=NOTIFY_SECONDS)).is_success:
                faults.append(f"notify_webhook answered {reply.status_code}.")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            faults.append(f"notify_webhook could not be reached ({type(error).__name__}).")
    return faults
