"""Reading request lines and the URLs in them."""

import re

import pyarrow as pa

from tsfinder.logs.addresses import without_port

TARGET = pa.struct(
    {
        "method": pa.string(),
        "path": pa.string(),
        "query": pa.string(),
        "protocol": pa.string(),
        "host": pa.string(),
        "malformed": pa.bool_(),
    }
)
Target = tuple[str | None, str | None, str | None, str | None, str | None, bool]

_METHOD = re.compile(r"[A-Za-z][A-Za-z_-]{0,31}")
_ABSOLUTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,15}://([^/?#]*)(.*)", re.DOTALL)
_MALFORMED: Target = (None, None, None, None, None, True)


def read_request_line(line: str | None) -> Target:
    """`GET /a b HTTP/1.1`: the target may hold spaces, and HTTP/0.9 has no protocol."""
    method, _, rest = (line or "").rstrip().partition(" ")
    target, _, protocol = rest.rpartition(" ")
    if not protocol.upper().startswith("HTTP/"):
        target, protocol = rest, ""
    _, path, query, _, host, malformed = read_url(target.strip(" "))
    if method == "CONNECT" and path:
        malformed = False
    if not _METHOD.fullmatch(method) or not path or (malformed and not protocol):
        return _MALFORMED
    return method, path, query, protocol or None, host, malformed


def read_url(url: str | None) -> Target:
    """A path with its query, or an absolute URL. Nothing is percent-decoded."""
    if not url or url == "-":
        return _MALFORMED
    host = None
    if not url.startswith("/") and (absolute := _ABSOLUTE.fullmatch(url)):
        host = host_name(absolute[1].rpartition("@")[2])
        url = absolute[2] if absolute[2].startswith("/") else "/" + absolute[2]
    path, _, query = url.partition("?")
    return None, path or None, query or None, None, host, not (path.startswith("/") or path == "*")


def host_name(text: str | None) -> str | None:
    name = without_port(text or "").lower().rstrip(".")
    return None if name in ("", "-", "_") else name
