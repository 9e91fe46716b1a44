"""Health, metrics, the audit log and the pages' static files."""

from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select
from starlette.responses import FileResponse, JSONResponse, Response

from dmx import __version__
from dmx.server import audit
from dmx.server.access import PUBLIC, Access, Refusal
from dmx.server.metrics import Metrics
from dmx.server.routing import Call, Feature, Route
from dmx.server.team import Team


def feature(_team: Team, metrics: Metrics) -> Feature:
    files = {path.name: path for path in (Path(__file__).parents[1] / "static").iterdir()}

    def static(call: Call) -> Response:
        if path := files.get(call.request.path_params["name"]):
            return FileResponse(path, headers={"cache-control": "max-age=300"})
        raise Refusal(404, "Not Found.")

    def scrape(_call: Call) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return Feature(
        [
            Route("GET", "/healthz", PUBLIC, _health),
            Route("GET", "/static/{name}", PUBLIC, static),
            Route("GET", "/metrics", Access("viewer"), scrape),
            Route("GET", "/api/me", Access("viewer"), _me),
            Route("GET", "/api/audit", Access("admin"), _audit),
        ]
    )


def _health(call: Call) -> Response:
    with call.team.db.connect() as connection:
        connection.execute(select(1))
    return JSONResponse({"status": "ok"})


def _me(call: Call) -> Response:
    return JSONResponse({"name": call.user.name, "role": call.user.role, "server_version": __version__})


def _audit(call: Call) -> Response:
    return JSONResponse(audit.latest(call.team.db, 1000))
