"""Answers to a spec's questions, which come with an approval."""

from dmx.engine import gate
from dmx.engine import session as sessions
from dmx.engine.session import Session
from dmx.project import spec, tickets
from dmx.project.workspace import Workspace
from dmx.server.dashboard import view


def write(ws: Workspace, token: str, answers: dict[int, str]) -> str:
    """The token to approve with. If the gate is not the one that the person saw, nothing is written."""
    if not answers:
        return token
    view.refuse_links_out(ws)
    with sessions.opened(ws) as session:
        if _token(session) != token:
            return token
        ticket = session.ticket
        ticket.write(ticket.path(tickets.SPEC), spec.with_answers(ticket.text(tickets.SPEC) or "", answers))
        return _token(session)


def _token(session: Session) -> str:
    opened = gate.build(session.ticket, session.job)
    return opened.token if opened else ""
