"""Converting any format's text fields to the typed columns of a request."""

import ipaddress
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import map_distinct
from tsfinder.config import Ingest
from tsfinder.logs import addresses
from tsfinder.logs.formats.base import Fields
from tsfinder.logs.optional import NAMES, read_optional
from tsfinder.logs.targets import TARGET, host_name, read_request_line, read_url
from tsfinder.logs.times import read_times
from tsfinder.schemas import TIME

BAD_TIME = (
    "the time cannot be read; set ingest.time_format for a form like 01/02/2026, or ingest.timezone for a zone like CET"
)
BAD_CLIENT = "the client is neither an address nor a host name"
BAD_STATUS = "the status is not a number from 0 to 999"
BAD_SIZE = "the size is not a whole number of bytes, up to 1 TiB"
FUTURE = "the time is more than a year from now"
NOT_A_VISITOR = "Cloudflare made this request itself: its ClientRequestSource is not eyeball"

_LARGEST_SIZE = 1 << 40
"""Eight million of these still add up within 64 bits."""

_NOTHING = pa.scalar(None, pa.string())
_ABSENT = pa.array(["", "-"])
_NOT_A_NUMBER = -1
_DECORATED_NUMBER = re.compile(r"\+?(\d{1,3}(?:[ ,.'\xa0\u202f\u2019]\d{3}){1,5}|\d{1,18})(?:[.,]0{1,2})?", re.ASCII)
_EXPONENT = re.compile(r"\d(?:\.\d{1,15})?[eE]\+?(?:0?\d|1[0-5])", re.ASCII)

Column = Callable[[str], pa.Array]


def normalise(fields: Fields, settings: Ingest) -> pa.Table:
    """One row for each line of `fields`. Where `reason` is set, the line must be rejected."""
    count = len(fields.rows)

    @cache
    def column(name: str) -> pa.Array:
        if (values := fields.columns.get(name)) is None:
            return pa.nulls(count, pa.string())
        return pc.if_else(pc.is_in(values, _ABSENT), _NOTHING, values)

    def logged(name: str) -> pa.Array:
        return pc.or_(column(name).is_valid(), name in fields.logged)

    moments = read_times(column("ts"), settings.timezone, settings.time_format)
    ends = read_times(column("ts_end"), settings.timezone, settings.time_format)
    peer, client, bad_client = _clients(column, settings)
    target = _targets(fields, column)
    status, size = _numbers(column("status")), _numbers(column("bytes"))
    bad_status = pc.or_(pc.equal(status, _NOT_A_NUMBER), pc.greater(status, 999))
    ts = pc.struct_field(moments, "micros").cast(TIME)
    faults = {
        NOT_A_VISITOR: pc.not_equal(column("request_source"), "eyeball"),
        BAD_TIME: moments.is_null(),
        FUTURE: pc.greater(ts, pa.scalar(datetime.now(UTC) + timedelta(days=366), TIME)),
        BAD_CLIENT: bad_client,
        BAD_STATUS: bad_status,
        BAD_SIZE: pc.or_(pc.equal(size, _NOT_A_NUMBER), pc.greater(size, _LARGEST_SIZE)),
    }
    return pa.table(
        {
            "offset": fields.rows,
            "ts": ts,
            "ts_end": pc.struct_field(ends, "micros").cast(TIME),
            "utc_offset": pc.struct_field(moments, "offset"),
            "client_ip": client,
            "peer_ip": peer,
            "forwarded_for": column("forwarded_for"),
            "user": pc.if_else(pc.equal(column("user"), '""'), _NOTHING, column("user")),
            **target,
            "status": pc.if_else(bad_status, None, status).cast(pa.int32()),
            "bytes": pc.fill_null(size, 0) if "bytes" in fields.logged else size,
            "referrer": column("referrer"),
            "user_agent": column("user_agent"),
            "agent_logged": logged("user_agent"),
            "referrer_logged": logged("referrer"),
            **read_optional({name: column(name) for name in NAMES if name in fields.columns}, count),
            "reason": pc.case_when(pc.make_struct(*faults.values()), *faults),
        }
    )


def _clients(column: Column, settings: Ingest) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The address that connected, the client behind any trusted proxies, and whether the logged client is invalid."""
    trusted = [ipaddress.ip_network(network) for network in settings.trusted_proxies]

    def nearest(text: str | None) -> str | None:
        if text and "," in text:  # X-Forwarded-For logged in the client's place
            return addresses.client_behind(None, text, trusted)
        return addresses.canonical(text) if text else None

    def behind(chain: str) -> str | None:
        peer, _, forwarded = chain.partition(" ")
        return addresses.client_behind(peer or None, forwarded, trusted)

    logged = pc.coalesce(column("client_ip"), column("peer_ip"))
    peer = client = map_distinct(logged, nearest, pa.string())
    if column("peer_ip").null_count < len(logged):
        peer = pc.coalesce(map_distinct(column("peer_ip"), nearest, pa.string()), client)
    bad = pc.and_(logged.is_valid(), client.is_null())
    forwarded = column("forwarded_for")
    if forwarded.null_count < len(forwarded):
        chains = pc.binary_join_element_wise(client, forwarded, " ", null_handling="replace")
        client = map_distinct(chains, behind, pa.string())
    return peer, client, bad


def _targets(fields: Fields, column: Column) -> dict[str, pa.Array]:
    """From the request line, else from the parts that the format logs one by one."""
    line = fields.columns.get("request", column("request"))
    url = pc.coalesce(column("url"), column("path"))
    parts = map_distinct(line, read_request_line, TARGET)
    # A separate query field holds the server's rewritten query, so it is used only without a valid request line.
    query = pc.replace_substring_regex(column("query"), r"^\?(?:-$)?", "")
    query = pc.if_else(parts.field("malformed"), query, _NOTHING)
    if url.null_count < len(url):
        line_is_no_use = pc.and_(parts.field("malformed"), url.is_valid())
        parts = pc.if_else(line_is_no_use, map_distinct(url, read_url, TARGET), parts)
    part = partial(pc.struct_field, parts)
    return {
        "method": pc.coalesce(part("method"), column("method")),
        "path": part("path"),
        "query": pc.coalesce(part("query"), pc.if_else(pc.equal(query, ""), _NOTHING, query)),
        "protocol": pc.coalesce(part("protocol"), column("protocol")),
        "host": pc.coalesce(map_distinct(column("host"), host_name, pa.string()), part("host")),
        "malformed_request": part("malformed"),
        "request_raw": pc.if_else(part("malformed"), pc.coalesce(line, url), _NOTHING),
    }


def _numbers(texts: pa.Array) -> pa.Array:
    """Whole numbers, also as a spreadsheet writes them: `1,234`, `200.0` or `1e+05`."""

    def number(text: str | None) -> int | None:
        if text is None:
            return None
        if _EXPONENT.fullmatch(text) and float(text).is_integer():
            return int(float(text))
        match = _DECORATED_NUMBER.fullmatch(text.strip())
        return int(re.sub(r"\D", "", match[1])) if match else _NOT_A_NUMBER

    if pc.all(pc.match_substring_regex(texts, r"^\d{1,18}$")).as_py():
        return texts.cast(pa.int64())
    return map_distinct(texts, number, pa.int64())
