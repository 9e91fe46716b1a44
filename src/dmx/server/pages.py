"""Rendering HTML. Everything is escaped, and the content security policy allows no inline script or style."""

import time
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("dmx.server"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"ago": _ago, "span": _span, "usd": _usd, "number": _number}
    return environment


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> HTMLResponse:
    """Templates also get `user`, `csrf` (a hidden field of that name in every form), `links` and `path`."""
    identity = request.scope.get("dmx.identity")
    user = identity.user if identity else None
    roles = {
        (route.path, route.app.route.methods): route.app.route.access.role for route in request.app.routes
    }
    shared = {
        "user": user,
        "csrf": identity.csrf if identity else "",
        "links": [
            (label, path)
            for label, path in request.app.state.links
            if user and user.at_least(roles.get((path, "GET")) or "viewer")
        ],
        # `dmx ui` has one person, and so no signing out and no admin to ask.
        "personal": ("/signout", "POST") not in roles,
        "path": request.scope["path"],
        "status": status,
    }
    return HTMLResponse(templates().get_template(template).render(shared | values), status)


def _ago(when: float | str) -> Markup:
    """From Unix seconds or ISO text."""
    try:
        moment = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return Markup()
    age = time.time() - moment.timestamp()
    words = "just now" if age < 60 else f"{_span(age)} ago" if age < 30 * 86_400 else f"{moment:%Y-%m-%d}"
    element = Markup('<time datetime="{}" title="{}">{}</time>')
    return element.format(moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M:%S} UTC", words)


def _span(seconds: float) -> str:
    size, unit = next((pair for pair in _UNITS if seconds >= 2 * pair[0]), (1, "s"))
    return "1 min" if 60 <= seconds < 120 else f"{int(seconds // size)} {unit}"


def _usd(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _number(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if noun else f"{number:,}"
