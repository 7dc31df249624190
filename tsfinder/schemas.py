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

OPTIONAL_FIELDS = {
    "response_seconds": pa.float64(),
    "cache_status": _TEXT,
    "asn": _LONG,
    "country": _TEXT,
    "ja4": _TEXT,
    "request_id": _TEXT,
}
"""The columns of a request that only some logs have."""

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
            **OPTIONAL_FIELDS,
        }
    ),
    ("source", "offset", "batch", "date", "ts"),
    ("client_ip", "method", "path", "query", "referrer", "user_agent", "protocol", "host", "ja4"),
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

MEMBERSHIP = pa.struct(dict.fromkeys(("kind", "name", "url"), _TEXT))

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
            "group_score": pa.float64(),
            "actor": _TEXT,
            "membership": MEMBERSHIP,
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
            "group_score": pa.float64(),
            "actor": _TEXT,
        }
    ),
    _SESSION_STATISTICS,
)

ACTORS = Table(
    # One row is a group of sessions that act as one. Key: actor.
    "actors",
    pa.schema(
        {
            **dict.fromkeys(("site", "actor", "kind", "name"), _TEXT),
            **dict.fromkeys(("start", "end"), TIME),
            **dict.fromkeys(("sessions", "requests", "bytes", "addresses", "agents"), _LONG),
            "templates": pa.list_(_TEXT),
            "description": _TEXT,
        }
    ),
    ("start", "end"),
)

CORRECTIONS = Table(
    # One row is a user's label for some sessions in a range of time. The highest `number` that applies wins.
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
            "network": _TEXT,
            "actor": _TEXT,
        }
    ),
    ("start", "end"),
)

TABLES = (SOURCES, REQUESTS, REJECTS, SESSIONS, FEATURES, VERDICTS, ACTORS, CORRECTIONS)
"""The public ones."""

COUNTS = (
    *("sessions", "rendered", "searched", "with_pages"),
    *("pages", "assets", "errors", "followed", "outside", "robots_txt"),
)

DAILY_COUNTS = Table(
    # One row counts the sessions of a visitor, network or URL that started on a day. Key: site, key, day, counted_on.
    # `counted_on` is the day of their first request for more than /robots.txt, which is when they got a trace.
    # Rows with `groups` have no counts. They hold, in pieces, the day's test on groups, and their key is the shard.
    "daily_counts",
    pa.schema(
        {"site": _TEXT, "key": _LONG, "day": TIME, "counted_on": TIME}
        | dict.fromkeys(COUNTS, _INT)
        | {"addresses": _LONG, "groups": pa.binary()}
    ),
    ("day", "counted_on"),
)

ROW_DIGESTS = Table(
    # One row is the hash of a row that was ingested from a table. Equal rows have one each.
    "row_digests",
    pa.schema({"site": _TEXT, "source": _LONG, "offset": _LONG, "batch": _LONG, "digest": _LONG}),
    ("source", "batch"),
)

LOADS = Table(
    # One row sums the requests of one day, whenever their sessions began. Key: all columns up to `identity`.
    # `actor` is null for people. `peak_minute` is the busiest of this row's minutes for its actor, or without one for
    # its verdict, and `peak_requests` counts all of those requests. `overnight` has the ids of its sessions that
    # cross a midnight.
    "loads",
    pa.schema(
        {"site": _TEXT, "day": TIME}
        | dict.fromkeys(("actor", "verdict", "basis", "identity"), _TEXT)
        | {"requests": _LONG, "bytes": _LONG, "server_seconds": pa.float64(), "by_hour": pa.list_(_LONG)}
        | {"peak_minute": TIME, "peak_requests": _LONG, "overnight": pa.list_(_TEXT)}
    ),
    ("day",),
)

PROPOSALS = Table(
    # One row is the rules that were proposed on a day, as JSON. They name what was logged from `first_day` on.
    # `basis` is a hash of what they were mined from. Key: site, day.
    "proposals",
    pa.schema({"site": _TEXT, "day": TIME, "first_day": TIME, "basis": _TEXT, "proposal": _TEXT}),
    ("day", "first_day"),
)

_PAGE = dict.fromkeys(("url", "path", "keys"), _LONG) | dict.fromkeys(("followed", "failed", "tracked"), _FLAG)
VISIT = pa.struct(
    {"pages": pa.list_(pa.struct(_PAGE))}
    | dict.fromkeys(("distinct", "revisits", "size"), _INT)
    | dict.fromkeys(("is_document", "like_a_browser"), _FLAG)
)

FINDINGS = pa.schema(
    {"key": _LONG, "kind": pa.int8(), "lifeless": _FLAG, "continues": _FLAG}
    | dict.fromkeys(
        ("odds", "evenness", "address_evenness", "network_evenness", "region_evenness", "usual_size"), pa.float32()
    )
)
"""What the test on groups found out about a session."""

DESCRIBED_SESSION = pa.schema(
    {
        **{field.name: field.type for field in SESSIONS.schema},
        **dict.fromkeys(("client_ip", "user_agent", "arrival", "first_url"), ENCODED),
        **dict.fromkeys(("own", "stripped"), OWN_FEATURES),
        **dict.fromkeys(("address", "network", "asn", "ja4"), _LONG),
        "path_names": pa.list_(_TEXT),
        "visit": VISIT,
        "counted_on": TIME,
    }
)
"""A session before its context is known."""
