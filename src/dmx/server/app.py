"""The web app, put together from features."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response

from dmx.server.boundary import Boundary
from dmx.server.dashboard import routes as dashboard
from dmx.server.metrics import Metrics
from dmx.server.routes import gateway, hosted, runs, signin, system, webhook
from dmx.server.routing import Feature, Guarded
from dmx.server.team import Team

MakeFeature = Callable[[Team, Metrics], Feature]

# Routes are tried, and lifespans entered, in this order.
FEATURES: tuple[MakeFeature, ...] = (
    gateway.feature,
    system.feature,
    signin.feature,
    runs.feature,
    hosted.feature,
    webhook.feature,
    dashboard.feature,
)


def create_app(team: Team, makers: Sequence[MakeFeature] = FEATURES) -> Starlette:
    metrics = Metrics()
    features = [make(team, metrics) for make in makers]

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for feature in features:
                await stack.enter_async_context(feature.lifespan())
            yield

    app = Starlette(
        routes=[
            routing.Route(route.path, Guarded(route, team), methods=route.methods.split())
            for feature in features
            for route in feature.routes
        ],
        middleware=[Middleware(Boundary, team.settings, metrics)],
        exception_handlers={HTTPException: _leave_to_boundary},
        lifespan=lifespan,
    )
    # Behind a TLS proxy, such a redirect would lead a client and its token to plain HTTP.
    app.router.redirect_slashes = False
    app.state.links = [link for feature in features for link in feature.links]
    return app


async def _leave_to_boundary(_request: Request, error: Exception) -> Response:
    raise error
