"""The common and combined formats of Apache and nginx, and their usual relatives."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.logs.formats.base import Fields, Part, count
from tsfinder.logs.formats.pattern import QUOTED, Columns, PatternFormat, Refusal

_ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*|unknown)"
_CHAIN = rf"{_ADDRESS}(?:, ?{_ADDRESS})*"
_FORWARDED = rf'(?P<forwarded_for>-|{_CHAIN}|"{QUOTED}"|\([^()]*\))'
_PEER = rf"(?P<client_ip>\[?{_ADDRESS}\]?(?::\d+)?|localhost|unix:)"
_CLIENT_AFTER_HOST = r"(?P<client_ip>[^\s,]*[.:][^\s,]*[^\s,:]|[0-9A-Fa-f:]*::|localhost|unix:)"
_FRONTS = {
    "": r"(?P<client_ip>[^\s,]+(?:, ?[^\s,]+)*)",
    "forwarded_": f"{_FORWARDED} {_PEER}",
    "proxied_": f"{_PEER} {_FORWARDED}",
    "host_": rf"(?P<client_ip>{_ADDRESS}) (?P<host>[\w-]+\.[\w.:-]+)",
    "vhost_": rf"(?P<host>[^\s,]+) {_CLIENT_AFTER_HOST}",
}
# A user name may hold spaces. An identity may not look like an address, or a longer front would shift the columns.
_IDENTITY = r" +(?:-|[A-Za-z_][\w-]*)"
_USER = r" +(?P<user>-|[^\s-].*?|-\S.*?)"
_USER_ALONE = r" +(?:[\w-]+|\S+@\S+)"
_TIME = r" +\[(?P<ts>[^\[\]]{10,40})\] +(?:\([\w. ]+\) +)?"  # Gandi adds a duration
_RESPONSE = r' +"?(?P<status>\d{3}|-)"? +(?P<bytes>\d+|-)'
_WORD = r'[^\s"]+'
_EXTRAS = rf'(?: +(?:"{QUOTED}"|{_WORD}(?:"{QUOTED}")?))*?(?: (?P<response_time>\d+ms))?'  # Traefik ends so
_GLUED_EXTRA = rf'(?:\w+=(?:{_WORD}|"{QUOTED}")|[\d.]+|"{QUOTED}")??'
_UNQUOTED_REFERRER = r"(?: +[\d.-]+)* +(?P<referrer>-|[a-z-]+://\S*) +"
_FIRST_EXTRA = rf'(?:(?: +{_WORD})*? +"(?P<header>(?:[^"]*, ?)?{_ADDRESS})"| +(?P<bare>{_CHAIN}))?'
_STAMP = r'\[\d\d/\w{3}/\d{4}:[^\]]*\] "'
_BEFORE_HEADERS = rf'\] +"{QUOTED}"{_RESPONSE}(?: +[\d.-]+)* +'


def _with_forwarded_for(columns: Columns) -> Columns:
    """nginx's stock configuration logs X-Forwarded-For after the agent. Before the time, it may be enclosed."""
    for name in {"client_ip", "forwarded_for"} & columns.keys():
        columns[name] = pc.replace_substring_regex(columns[name], r'^["(](.*)[")]$', r"\1")
    trailing = pc.binary_join_element_wise(columns.pop("header", ""), columns.pop("bare", ""), "")
    return {"forwarded_for": trailing, **columns} if pc.any(pc.not_equal(trailing, "")).as_py() else columns


def _format(kind: str, name: str, inside: str, rest: str) -> PatternFormat:
    identity = "(?: +-)?" if kind == "host_" else _IDENTITY  # a host often takes the identity's place
    user = identity + r" +(?P<user>[^\s\[]+)" if kind == "proxied_" else f"(?:{identity}{_USER}|{_USER_ALONE})"
    pattern = rf'^{_FRONTS[kind]}{user}{_TIME}"(?P<request>{inside})"{_RESPONSE}{rest}$'
    return PatternFormat(kind + name, pattern, finish=_with_forwarded_for, sign=' "')


def _formats(inside: str) -> tuple[PatternFormat, ...]:
    """`inside` is the pattern of what may stand between quotes."""
    combined = rf'(?: +[\d.-]+)* +"(?P<referrer>{inside})" +"(?P<user_agent>{inside})"'
    rests = {
        "combined": combined + _GLUED_EXTRA * (inside == QUOTED) + _FIRST_EXTRA + _EXTRAS,
        "common": rf'(?: +{_WORD})*(?: +"{QUOTED}"(?: +{_WORD})*)?',
    }
    return tuple(_format(kind, name, inside, rest) for name, rest in rests.items() for kind in _FRONTS)


def strict(sample: pa.Array) -> tuple[PatternFormat, ...]:
    """Headers without quotes look like a common line's extra fields, unless a browser is among them."""
    if not count(sample, f'"{_RESPONSE}{_UNQUOTED_REFERRER}Mozilla/'):
        return _STRICT
    rest = _UNQUOTED_REFERRER + r'(?P<user_agent>[^"\s].*)'
    return (*(_format(kind, "combined", QUOTED, rest) for kind in _FRONTS), *_STRICT)


class PlainCombined:
    """Combined lines with no escape, user name or extra field: nearly all of a usual log.

    Checking their shape and cutting at quotes is ten times faster than capturing groups.
    """

    name = "combined"
    _SHAPE = r'^[^\s,"\\]+ - - \[[^\[\]"\\]{10,40}\] "[^"\\]*" \d{3} (?:\d+|-) "[^"\\]*" "[^"\\]*"(?: "-")?$'

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Part]:
        plain = pc.match_substring_regex(lines, self._SHAPE)
        if not pc.any(plain).as_py():
            return
        text = lines if plain.false_count == 0 else lines.filter(plain)
        starts = np.frombuffer(text.buffers()[1], np.int32)[text.offset : text.offset + len(text) + 1]
        quotes = np.flatnonzero(np.frombuffer(text.buffers()[2], np.uint8, starts[-1]) == ord('"'))
        first = np.searchsorted(quotes, starts[:-1])
        request, response, referrer, _, agent, end = (quotes[first + index] for index in range(6))
        client_end = starts[:-1] + np.asarray(pc.find_substring(text, " "))
        spans = {
            "client_ip": (starts[:-1], client_end),
            "ts": (client_end + len(" - - ["), request - len("] ")),
            "request": (request + 1, response),
            "status": (response + 2, response + 5),
            "bytes": (response + 6, referrer - 1),
            "referrer": (referrer + 1, agent - 2),
            "user_agent": (agent + 1, end),
        }
        # Every field and every gap between two becomes a value of one array, over the lines' own bytes.
        edges = np.stack([edge for span in spans.values() for edge in span], axis=1).astype(np.int32).ravel()
        pieces = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), text.buffers()[2])
        columns = {name: pieces.take(np.arange(2 * n, len(edges), 2 * len(spans))) for n, name in enumerate(spans)}
        yield Fields(rows[flags(plain)], columns, frozenset(columns))


def agent_is_misplaced(sample: pa.Array) -> bool:
    """Whether these lines have the shape of combined ones, but with browsers' names outside the agent field."""
    field = f'"{QUOTED}" +'
    elsewhere = count(sample, f'{_BEFORE_HEADERS}(?:"Mozilla/{QUOTED}" +"|(?:{field}){{2,}}"Mozilla/)')
    return elsewhere > max(2 * count(sample, f'{_BEFORE_HEADERS}{field}"Mozilla/'), len(sample) / 10)


MISPLACED_AGENT = Refusal(
    "the agent is not where the combined format has it; set ingest.log_format to the server's format", _BEFORE_HEADERS
)

RUN_TOGETHER = Refusal("two lines run together", f"{_STAMP}.*{_STAMP}")
"""Two writers, or a crash, can leave one line inside another. A lenient format would mix up their fields."""

_STRICT = _formats(QUOTED)

LENIENT = _formats(".*?")
"""For servers that leave quotes unescaped: Apache before 2.0.46, and nginx with `escape=none`."""
