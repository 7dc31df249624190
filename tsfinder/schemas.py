"""Each Delta table, declared once. docs/tables.md explains the columns."""

from dataclasses import dataclass

import pyarrow as pa

from tsfinder.feature_set import FEATURE_NAMES, SESSION_FEATURES

FORMAT_VERSION = 2
"""Of a workspace: its tables, progress record, checkpoint and models."""

TIME = pa.timestamp("us", "UTC")
ENCODED = pa.dictionary(pa.int32(), pa.string())
_TEXT, _LONG, _INT, _FLAG, _DATE = pa.string(), pa.int64(), pa.int32(), pa.bool_(), pa.date32()


@dataclass(frozen=True, eq=False)
class Table:
    """Partitioned by site alone: statistics on time skip files, and ten sparse years still fit in one file."""

    name: str
    schema: pa.Schema
    statistics: tuple[str, ...]
    """The only columns whose extremes enter Delta's log, which outlives deleted rows. Never personal ones."""
    repetitive: tuple[str, ...] = ()
    """Text columns that kernels take dictionary-encoded."""


SOURCES = Table(
    # One row is a segment of a log that has been read. Key: site, source, first_offset.
    "sources",
    pa.schema(
        {
            "site": _TEXT,
            "source": _LONG,
            "first_offset": _LONG,
            "batch": _LONG,
            "file": _TEXT,
            "format": _TEXT,
            "fields": pa.list_(_TEXT),
            "provisional": _FLAG,
            "lines": _LONG,
            "requests": _LONG,
            "rejects": _LONG,
            "blanks": _LONG,
            "directives": _LONG,
            "expired": _LONG,
            "assets": _LONG,
            "days": pa.list_(_DATE),
            "start_byte": _LONG,
            "end_byte": _LONG,
            "head": _LONG,
            "marks": pa.list_(pa.struct({"byte": _LONG, "lines": _LONG, "digest": _LONG})),
            "read_with": _TEXT,
        }
    ),
    ("source", "first_offset", "batch"),
)

_LINE = {"site": _TEXT, "source": _LONG, "offset": _LONG, "batch": _LONG, "date": _DATE}

REQUESTS = Table(
    # One row is a line that was read. Key: site, source, offset.
    "requests",
    pa.schema(
        {
            **_LINE,
            "ts": TIME,
            "utc_offset": _INT,
            "client_ip": _TEXT,
            "method": _TEXT,
            "path": _TEXT,
            "query": _TEXT,
            "status": _INT,
            "bytes": _LONG,
            "referrer": _TEXT,
            "user_agent": _TEXT,
            "protocol": _TEXT,
            "host": _TEXT,
            "malformed_request": _FLAG,
            "request_raw": _TEXT,
            "agent_logged": _FLAG,
            "referrer_logged": _FLAG,
        }
    ),
    ("source", "offset", "batch", "date", "ts"),
    ("client_ip", "method", "path", "query", "referrer", "user_agent", "protocol", "host"),
)

REJECTS = Table(
    # One row is a line that could not be read. Key: site, source, offset.
    "rejects",
    pa.schema({**_LINE, "file": _TEXT, "line_number": _LONG, "reason": _TEXT, "text": _TEXT}),
    ("source", "offset", "batch", "date"),
)

_SESSION = {"site": _TEXT, "session_id": _TEXT, "date": _DATE, "start": TIME, "end": TIME}
_SESSION_STATISTICS = ("date", "start", "end")

LABEL = pa.struct({"label": _TEXT, "label_source": _TEXT, "crawler_name": _TEXT, "crawler_category": _TEXT})

TRACE = pa.struct(
    {
        **dict.fromkeys(("pages", "assets", "errors", "followed", "outside", "region"), _LONG),
        **dict.fromkeys(("rendered", "searched"), _FLAG),
        **dict.fromkeys(("urls", "paths"), pa.list_(_LONG)),
    }
)

SESSIONS = Table(
    # One row is a session, with its label. Key: session_id.
    "sessions",
    pa.schema(
        {
            **_SESSION,
            "visitor": _LONG,
            "client_ip": _TEXT,
            "user_agent": _TEXT,
            "requests": _LONG,
            "bytes": _LONG,
            **{field.name: field.type for field in LABEL},
            "campaign": _TEXT,
            "trace": TRACE,
            "summary": pa.binary(),
        }
    ),
    _SESSION_STATISTICS,
)

_SERIES = {"gaps": pa.list_(pa.float32()), "steps": pa.list_(pa.int16())}
OWN_FEATURES = pa.struct({**{feature.name: pa.float64() for feature in SESSION_FEATURES}, **_SERIES})
"""What a session's own requests determine."""

FEATURES = Table(
    # One row is a session's model input; a session of /robots.txt alone has none. Key: session_id.
    "features",
    pa.schema(
        {
            **_SESSION,
            "feature_hash": _TEXT,
            **dict.fromkeys(FEATURE_NAMES, pa.float64()),
            **_SERIES,
            "stripped": OWN_FEATURES,
        }
    ),
    _SESSION_STATISTICS,
)

VERDICTS = Table(
    # One row is a session's score and verdict. Key: session_id.
    "verdicts",
    pa.schema(
        {
            **_SESSION,
            "client_ip": _TEXT,
            "user_agent": _TEXT,
            "requests": _LONG,
            "score": pa.float64(),
            "verdict": _TEXT,
            "basis": _TEXT,
            "identity": _TEXT,
            "campaign": _TEXT,
            "model_version": _INT,
            "visitor": _LONG,
            "bytes": _LONG,
            "crawler_name": _TEXT,
            "crawler_category": _TEXT,
        }
    ),
    _SESSION_STATISTICS,
)

CORRECTIONS = Table(
    # One row is a user's label for a visitor's sessions in a range of time. The highest `number` that applies wins.
    "corrections",
    pa.schema(
        {
            "site": _TEXT,
            "number": _LONG,
            "client_ip": _TEXT,
            "user_agent": _TEXT,
            "start": TIME,
            "end": TIME,
            "label": _TEXT,
        }
    ),
    ("start", "end"),
)

TABLES = (SOURCES, REQUESTS, REJECTS, SESSIONS, FEATURES, VERDICTS, CORRECTIONS)
"""The public ones."""

COUNTS = (
    *("sessions", "rendered", "searched", "with_pages"),
    *("pages", "assets", "errors", "followed", "outside", "robots_txt"),
)

DAILY_COUNTS = Table(
    # One row counts the sessions of a visitor, network or URL that started on a day. Key: site, key, day, counted_on.
    # `counted_on` is the day of their first request for more than /robots.txt, which is when they got a trace.
    "daily_counts",
    pa.schema(
        {"site": _TEXT, "key": _LONG, "day": TIME, "counted_on": TIME}
        | dict.fromkeys(COUNTS, _INT)
        | {"addresses": _LONG}
    ),
    ("day", "counted_on"),
)

ROW_DIGESTS = Table(
    # One row is the hash of a row that was ingested from a table. Equal rows have one each.
    "row_digests",
    pa.schema({"site": _TEXT, "source": _LONG, "offset": _LONG, "batch": _LONG, "digest": _LONG}),
    ("source", "batch"),
)

DESCRIBED_SESSION = pa.schema(
    {
        **{field.name: field.type for field in SESSIONS.schema},
        **dict.fromkeys(("client_ip", "user_agent"), ENCODED),
        **dict.fromkeys(("own", "stripped"), OWN_FEATURES),
        **dict.fromkeys(("address", "network"), _LONG),
        "path_names": pa.list_(_TEXT),
        "counted_on": TIME,
    }
)
"""A session before its context is known."""
