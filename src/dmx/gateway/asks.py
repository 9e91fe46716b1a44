"""What the gateway needs to know of a request's body, and the one change that it makes to it."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from dmx.gateway.callers import is_label
from dmx.gateway.refusals import Refused

Api = Literal["messages", "chat", "responses"]

BYTES_PER_TOKEN = 4
MOST_TOKENS = 10**9
# Upper bounds, in tokens, on what a body's size does not show.
_PROVIDER_PROMPT = 5_000
_IMAGE = 50_000
_UNSTATED_OUTPUT = 128_000
_IMAGES = (b"image", b"input_image")
_UNSEEN_TYPES = re.compile(
    rb'"type"\s*:\s*"(image_generation|image|input_image|document|file|input_file|item_reference|web_search'
    rb"|web_fetch|code_|container_|programmatic_|tool_search_tool|mcp|advisor|compact)"
)
_UNSEEN_KEYS = ("previous_response_id", "conversation", "prompt", "thread", "container", "web_search_options")


@dataclass(slots=True)
class Ask:
    body: bytes
    models: list[str]
    """The model, then any that the provider may call on its behalf."""
    tier: str
    most_input: int | None
    """None if the provider adds content of its own, so that only the context window bounds it."""
    most_output: int
    hide_usage: bool
    """The client did not ask for the stream's usage chunk."""

    @property
    def likely_input(self) -> int:
        return -(-len(self.body) // BYTES_PER_TOKEN)


def read(api: Api | None, body: bytes) -> Ask:
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError:
        raise Refused("invalid", "The body must be uncompressed, valid UTF-8 JSON.") from None
    if not isinstance(fields, dict):
        raise Refused("invalid", "The body must be a JSON object.")
    if fields.get("background"):
        raise Refused("invalid", "A background response cannot be metered. Leave `background` out.")
    hide_usage = False
    if api == "chat" and fields.get("stream"):
        options = fields.get("stream_options")
        options = options if isinstance(options, dict) else {}
        if hide_usage := options.get("include_usage") is not True:
            body = _with(fields, stream_options=options | {"include_usage": True})
    stated = [count(fields.get(key)) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    most_output = (max(stated) or _UNSTATED_OUTPUT) * (count(fields.get("n")) or 1)
    return Ask(body, _models(fields), tier_of(fields), _most_input(fields, body), most_output, hide_usage)


def count(value: object) -> int:
    """A number of tokens from JSON that dmx did not write."""
    return int(min(value, MOST_TOKENS)) if isinstance(value, int | float) and value > 0 else 0


def tier_of(fields: dict[str, Any]) -> str:
    """The faster or slower service that a request asks for, or that a reply says it got."""
    tier = "fast" if fields.get("speed") == "fast" else fields.get("service_tier")
    return tier[:40] if isinstance(tier, str) else ""


def _with(fields: dict[str, Any], **changes: object) -> bytes:
    try:
        return orjson.dumps(fields | changes)
    except orjson.JSONEncodeError:
        raise Refused("invalid", "The body is nested more than 250 levels deep.") from None


def _models(fields: dict[str, Any]) -> list[str]:
    models = [fields.get("model")]
    for key in ("fallbacks", "tools", "models"):
        for item in fields[key] if isinstance(fields.get(key), list) else ():
            model = item.get("model") if isinstance(item, dict) else item
            if model is not None:
                models.append(model)
    names = [model for model in models if isinstance(model, str) and model and is_label(model)]
    if len(names) != len(models) or len(names) > 20:
        raise Refused("invalid", "The body must name its model, and at most 20, in plain text.")
    return names


def _most_input(fields: dict[str, Any], body: bytes) -> int | None:
    unseen = _UNSEEN_TYPES.findall(body)
    if any(kind not in _IMAGES for kind in unseen) or any(map(fields.get, _UNSEEN_KEYS)):
        return None
    # No token is shorter than a byte.
    return len(body) + _PROVIDER_PROMPT + _IMAGE * len(unseen)
