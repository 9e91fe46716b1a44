"""The gateway's own errors, in the shape that each provider's clients read."""

from typing import Literal

import orjson

from dmx.errors import DmxError

Kind = Literal[
    "invalid",
    "token",
    "role",
    "model",
    "unpriced",
    "path",
    "size",
    "budget",
    "busy",
    "rate",
    "down",
    "stall",
    "ledger",
]

# Status, then Anthropic's error type, then OpenAI's type and code.
_KINDS: dict[Kind, tuple[int, str, str, str]] = {
    "invalid": (400, "invalid_request_error", "invalid_request_error", "invalid_request"),
    "token": (401, "authentication_error", "invalid_request_error", "invalid_api_key"),
    "budget": (402, "billing_error", "insufficient_quota", "insufficient_quota"),
    "role": (403, "permission_error", "invalid_request_error", "insufficient_permissions"),
    "model": (403, "permission_error", "invalid_request_error", "model_not_allowed"),
    "unpriced": (403, "permission_error", "invalid_request_error", "model_not_priced"),
    "path": (404, "not_found_error", "invalid_request_error", "unknown_url"),
    "size": (413, "request_too_large", "invalid_request_error", "request_too_large"),
    "rate": (429, "rate_limit_error", "requests", "rate_limit_exceeded"),
    "busy": (429, "rate_limit_error", "requests", "rate_limit_exceeded"),
    "down": (502, "api_error", "server_error", "bad_gateway"),
    "ledger": (503, "api_error", "server_error", "service_unavailable"),
    "stall": (504, "timeout_error", "server_error", "timeout"),
}


class Refused(DmxError):
    def __init__(self, kind: Kind, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after

    def reply(self, anthropic: bool) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        status, anthropic_type, openai_type, code = _KINDS[self.kind]
        headers = [(b"content-type", b"application/json"), (b"x-dmx-refusal", self.kind.encode())]
        if self.retry_after is not None:
            headers.append((b"retry-after", b"%d" % self.retry_after))
        elif status < 500:
            headers.append((b"x-should-retry", b"false"))
        message = f"dmx gateway: {self}"
        if anthropic:
            body: object = {"type": "error", "error": {"type": anthropic_type, "message": message}}
        else:
            # Codex retries a 402 whatever the headers say, and does not show the message of a 429.
            status = 400 if self.kind == "budget" else status
            body = {"error": {"message": message, "type": openai_type, "param": None, "code": code}}
        return status, headers, orjson.dumps(body)
