"""The dashboard's routes: those that any desk has, and the team server's own."""

from starlette.responses import Response

from dmx.server import audit
from dmx.server.access import Access
from dmx.server.dashboard import cost
from dmx.server.dashboard.desk import Desk
from dmx.server.dashboard.lists import Lists
from dmx.server.dashboard.run_page import RunPage
from dmx.server.dashboard.team_desk import TeamDesk
from dmx.server.metrics import Metrics
from dmx.server.pages import render
from dmx.server.routing import Call, Feature, Route
from dmx.server.team import Team

VIEWER = Access("viewer")
PERSON = Access("developer", person=True)
LINKS = (("Inbox", "/"), ("Runs", "/runs"), ("Trust", "/trust"))
AUDIT_ENTRIES = 200


def of(desk: Desk) -> list[Route]:
    lists, page = Lists(desk), RunPage(desk)
    return [
        Route("GET", "/", VIEWER, lists.inbox),
        Route("GET", "/runs", VIEWER, lists.runs),
        Route("POST", "/runs", PERSON, lists.start),
        Route("GET", "/runs/{run}", VIEWER, page.show),
        Route("GET", "/runs/{run}/live", VIEWER, page.live),
        Route("POST", "/runs/{run}/approve", PERSON, page.approve),
        Route("POST", "/runs/{run}/reject", PERSON, page.reject),
        Route("POST", "/runs/{run}/answer", PERSON, page.answer),
        Route("POST", "/runs/{run}/resume", PERSON, page.resume),
        Route("POST", "/runs/{run}/cancel", PERSON, page.cancel),
        Route("GET", "/trust", VIEWER, lists.trust),
    ]


def feature(team: Team, _metrics: Metrics) -> Feature:
    desk = TeamDesk(team)

    def tickets(call: Call) -> Response:
        return render(call.request, "tickets.html", tickets=desk.runs.tickets())

    return Feature(
        [
            *of(desk),
            Route("GET", "/tickets", VIEWER, tickets),
            Route("GET", "/cost", VIEWER, cost.page),
            Route("GET", "/audit", Access("admin"), _audit),
        ],
        links=[*LINKS, ("Tickets", "/tickets"), ("Cost", "/cost"), ("Audit", "/audit")],
    )


def _audit(call: Call) -> Response:
    entries = audit.latest(call.team.db, AUDIT_ENTRIES)
    return render(call.request, "audit.html", entries=entries, limit=AUDIT_ENTRIES)
