"""One JSON object a line on standard error. Pass values as `extra={"fields": {...}}`."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import UTC, datetime

_CREDENTIALS = re.compile(r"dmx[a-z]?_[0-9a-f]{64}|(?<=://)[^/\s:@]*:[^/\s]+(?=@)")


class JsonLines(logging.Formatter):
    """Masks secrets as a last defence, for text that dmx did not write, such as a library's exception."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self.secrets = [json.dumps(secret)[1:-1] for secret in secrets if secret]

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        line = _CREDENTIALS.sub("***", json.dumps(entry, default=str))
        for secret in self.secrets:
            line = line.replace(secret, "***")
        return line


def configure(level: str, secrets: Iterable[str] = ()) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(secrets))
    # Below warnings, libraries log URLs, headers and query values.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dmx").setLevel(level.upper())
    logging.captureWarnings(True)
