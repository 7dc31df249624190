"""What every envelope and format provides."""

import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints


def load(name: str) -> dict[str, Any]:
    return tomllib.loads(files("tsfinder.logs.formats").joinpath(f"{name}.toml").read_text("utf-8"))


FIELDS, SERVERS, VARIABLES = map(load, ("fields", "servers", "variables"))


@dataclass(frozen=True)
class Fields:
    """Lines that were cut into text fields.

    The names are those of fields.toml and optional_fields.toml, and `ts_end`.
    """

    rows: Ints
    columns: dict[str, pa.Array]
    logged: frozenset[str]
    """The fields that the format records. If one of these is empty, the request did not carry it."""


@dataclass(frozen=True)
class Directives:
    """Lines that belong to the format but record no request, such as headers."""

    rows: Ints


@dataclass(frozen=True)
class Refused:
    """Lines that are of this format, and broken."""

    rows: Ints
    reason: str


Part = Fields | Directives | Refused


class Format(Protocol):
    @property
    def name(self) -> str: ...

    def cut(self, lines: pa.Array, rows: Ints) -> Iterable[Part]:
        """Parses the lines that fit, and leaves the rest for the next format. `rows` are the lines' offsets."""
        ...


class Envelope(NamedTuple):
    opened: Callable[[pa.Array], pa.Array]
    """Gives what is inside each line that has it. A header, and a record's lines after its first, become null."""
    joins_lines: bool = False


class Formats(NamedTuple):
    """How one file is read: its envelopes from the outside in, and then the formats to try, best first."""

    envelopes: tuple[Envelope, ...]
    records: tuple[Format, ...]

    @property
    def joins_lines(self) -> bool:
        return any(envelope.joins_lines for envelope in self.envelopes)

    def opened(self, lines: pa.Array) -> pa.Array:
        for envelope in self.envelopes:
            lines = envelope.opened(lines)
        return pc.ascii_trim(lines, " \t")


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(pc.match_substring_regex(texts, pattern))


def count(texts: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(texts, pattern).true_count
