"""Rendering HTML. Everything is escaped, and the content security policy allows no inline script or style."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse


@cache
def templates() -> Environment:
    return Environment(
        loader=PackageLoader("dmx.server"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> HTMLResponse:
    """Templates also get `user`, `csrf` (a hidden field of that name in every form), `links` and `path`."""
    identity = request.scope.get("dmx.identity")
    shared = {
        "user": identity.user if identity else None,
        "csrf": identity.csrf if identity else "",
        "links": request.app.state.links,
        "path": request.scope["path"],
        "status": status,
    }
    return HTMLResponse(templates().get_template(template).render(shared | values), status)
