"""What a container runtime, syslog or grep puts around each line of a log."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.logs.formats.base import Format, Part
from tsfinder.logs.formats.escapes import json_escaped, unescaped
from tsfinder.logs.formats.pattern import QUOTED

Unwrap = Callable[[pa.Array], pa.Array]

_ISO = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)"
_PREFIXES = (
    rf"(?:<\d+>)?(?:[A-Z][a-z]{{2}} [ \d]?\d [\d:]{{8}}|{_ISO}) [\w.-]+ [\w./-]+(?:\[\d+\])?: ",  # syslog
    rf"{_ISO} std(?:out|err) F ",  # Kubernetes
    rf"[\w.-]+[_-]\d+ +\| (?:{_ISO} )?",  # docker compose logs
    r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z ",  # docker logs -t
    r"[\w./-]*[._]log(?:[.-][\d-]+)?(?:\.gz)?:",  # grep
)
_PREFIX = f"^(?:{'|'.join(_PREFIXES)})"
_DOCKER = rf'^\{{"log":\s?"({QUOTED}?)(?:\\r)?\\n",\s?"stream":.*'
_CADDY_CONSOLE = r"^([\d/:. ]+)\t\S+\thttp\.log\.access\S*\t[^\t]+\t\{"


def _docker_json(lines: pa.Array) -> pa.Array:
    inside = unescaped(pc.replace_substring_regex(lines, _DOCKER, r"\1"), json_escaped)
    return pc.if_else(pc.match_substring_regex(lines, _DOCKER), inside, lines)


_ENVELOPES: dict[str, Unwrap] = {
    _PREFIX: partial(pc.replace_substring_regex, pattern=_PREFIX, replacement="", max_replacements=1),
    _DOCKER: _docker_json,
    _CADDY_CONSOLE: partial(pc.replace_substring_regex, pattern=_CADDY_CONSOLE, replacement=r'{"ts":"\1",'),
}


@dataclass(frozen=True)
class Enveloped:
    inner: Format
    unwrap: Unwrap

    @property
    def name(self) -> str:
        return self.inner.name

    def cut(self, lines: pa.Array, rows: Ints) -> Iterable[Part]:
        return self.inner.cut(self.unwrap(lines), rows)


def find_envelope(sample: pa.Array) -> Unwrap | None:
    """The function that removes the envelope, if more than half of these lines have the same kind."""
    usual = (sign for sign in _ENVELOPES if flags(pc.match_substring_regex(sample, sign)).sum() > len(sample) / 2)
    return next((_ENVELOPES[sign] for sign in usual), None)
