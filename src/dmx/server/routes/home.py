"""The page that signing in leads to."""

from starlette.responses import Response

from dmx.server.access import Access
from dmx.server.metrics import Metrics
from dmx.server.pages import render
from dmx.server.routing import Call, Feature, Route
from dmx.server.team import Team


def feature(_team: Team, _metrics: Metrics) -> Feature:
    return Feature([Route("GET", "/", Access("viewer"), _home)])


def _home(call: Call) -> Response:
    return render(call.request, "home.html")
