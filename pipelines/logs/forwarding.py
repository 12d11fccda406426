"""Forward log records from a stage process to its session, as prefixed lines on stderr."""

import json
import logging
import sys

# Holds the process id of the session that reads the lines. Unset outside a session.
OWNER_VARIABLE = "FUSION_OWNER"
_LINE_PREFIX = "fusion-event "


class ForwardingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        event = [record.levelno, record.getMessage(), getattr(record, "progress", None)]
        sys.stderr.write(f"{_LINE_PREFIX}{json.dumps(event)}\n")
        sys.stderr.flush()


def parse_forwarded_record(line: str) -> logging.LogRecord | None:
    """Return the record that `ForwardingHandler` wrote to `line`, or None for other output."""
    # Another writer may have left the line unterminated, so the prefix need not come first.
    payload = line.partition(_LINE_PREFIX)[2]
    try:
        level, message, progress = json.loads(payload)
    except ValueError:
        return None
    fields = {
        "name": "fusion",
        "levelno": level,
        "levelname": logging.getLevelName(level),
        "msg": message,
    }
    return logging.makeLogRecord(fields | ({"progress": progress} if progress else {}))
