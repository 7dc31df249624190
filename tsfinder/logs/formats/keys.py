"""Which key of a JSON record, or column of a table, holds which field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints
from tsfinder.config import MappedField
from tsfinder.logs.formats.base import Fields

# Best first. They cover nginx's variables, Caddy, Traefik, Cloudflare, W3C, ECS, Logstash and the AUTH data set.
_ALIASES = {
    "client_ip": "client_ip request_client_ip clientip clienthost remote_addr remote_ip request_remote_ip "
    "request_remote_addr clientaddr c_ip source_ip remote_address remote_host ip ip_address client",
    "peer_ip": "request_remote_ip clientaddr realip_remote_addr",
    "forwarded_for": "forwarded_for http_x_forwarded_for x_forwarded_for xff request_headers_x_forwarded_for "
    "request_x_forwarded_for cs_x_forwarded_for http_cf_connecting_ip http_x_real_ip",
    "ts": "startlocal startutc edgestarttimestamp ts time_iso8601 time_local timestamp datetime date_time time msec",
    "date": "date",
    "request": "request request_line",
    "method": "method request_method requestmethod clientrequestmethod cs_method http_request_method http_method verb",
    "url": "request_uri requestpath clientrequesturi url_original request_url url resource cs_uri uri",
    "path": "path clientrequestpath cs_uri_stem url_path request_path",
    "query": "query query_string args cs_uri_query url_query",
    "protocol": "protocol server_protocol request_proto requestprotocol clientrequestprotocol cs_protocol_version cs_version",
    "status": "status downstreamstatus edgeresponsestatus sc_status status_code http_response_status_code "
    "response_status http_status response",
    "bytes": "body_bytes_sent downstreamcontentsize edgeresponsebodybytes edgeresponsebytes sc_bytes bytes size "
    "http_response_body_bytes bytes_sent response_size",
    "referrer": "referrer referer http_referer http_referrer request_headers_referer request_referer "
    "clientrequestreferer cs_referer cs_referrer http_request_referrer",
    "user_agent": "user_agent http_user_agent useragent request_headers_user_agent request_user_agent "
    "clientrequestuseragent cs_user_agent user_agent_original agent ua",
    "host": "x_host_header request_host requesthost clientrequesthost http_host cs_host host vhost server_name url_domain",
    "user": "remote_user cs_username clientusername user",
}
_NEEDED = {"ts": ("ts", "date"), "client_ip": ("client_ip", "forwarded_for"), "url": ("request", "url", "path")}


@lru_cache(maxsize=10_000)
def plain(key: str) -> str:
    """`request.headers.User-Agent`, `cs(Referer)` and `Client IP` in the aliases' spelling."""
    return re.sub(r"[\W_]+", "_", key.lower()).strip("_")


def candidates(mapping: Mapping[MappedField, str]) -> dict[str, list[str]]:
    """For each field, the plain keys that may hold it. A key that the user has mapped holds nothing else."""
    mapped = {str(field): plain(key) for field, key in mapping.items()}
    overruled = {*mapped, *(_NEEDED["url"] if mapped.keys() & set(_NEEDED["url"]) else ())}
    known = {field: [key for key in keys.split() if key not in mapped.values()] for field, keys in _ALIASES.items()}
    return {field: [] if field in overruled else keys for field, keys in known.items()} | {
        f: [k] for f, k in mapped.items()
    }


def positions(names: Sequence[str], mapping: Mapping[MappedField, str]) -> dict[str, int]:
    """For each field that a header has, its column."""
    keys = [plain(name) for name in names]
    found = {field: next((key for key in own if key in keys), None) for field, own in candidates(mapping).items()}
    return {field: keys.index(key) for field, key in found.items() if key is not None}


def lacking(fields: Iterable[str]) -> str | None:
    """Why records with only these fields are of no use, if they are not."""
    missing = [name for name, any_of in _NEEDED.items() if not set(fields) & set(any_of)]
    return f"no key or column is known for {' or '.join(missing)}; name it in ingest.fields" if missing else None


def as_fields(rows: Ints, columns: dict[str, pa.Array], logged: Iterable[str]) -> Fields:
    if "date" in columns:
        day = columns.pop("date")
        time = columns.get("ts", day)
        only_clock = pc.fill_null(pc.match_substring_regex(time, r"^\d\d?:"), False)
        columns["ts"] = pc.if_else(only_clock, pc.binary_join_element_wise(day, time, " "), pc.coalesce(time, day))
    if "request" in columns and not {"url", "path"} & columns.keys():  # Logstash calls the URL "request"
        columns["url"] = pc.if_else(pc.starts_with(columns["request"], "/"), columns["request"], None)
    return Fields(rows, columns, frozenset(logged) - {"date"})
