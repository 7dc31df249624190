"""Counting what became of a log's lines, and what its requests show."""

from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import date
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import distinct, distinct_rows, flags
from tsfinder.logs.formats.base import FIELDS, matching
from tsfinder.logs.optional import NAMES
from tsfinder.logs.parser import Parsed
from tsfinder.resources import ASSETS, kind_of
from tsfinder.schemas import OPTIONAL_FIELDS

MOST_BROWSERS = 5000
CHECKED_ROWS = 200
"""Of each block, this many requests are compared with what their fields should look like."""


@dataclass
class Tally:
    """lines = requests + rejects + blanks + directives + expired."""

    lines: int = 0
    requests: int = 0
    rejects: int = 0
    blanks: int = 0
    directives: int = 0
    expired: int = 0
    undecodable: int = 0
    assets: int = 0
    """Requests for styles, scripts, images and fonts."""
    with_agent: int = 0
    with_referrer: int = 0
    forwarded_unused: int = 0
    """Requests with an X-Forwarded-For that was not used, as when the peer is not a trusted proxy."""
    table_bytes: int = 0
    """The size of the lines that a table's rows became."""
    formats: Counter[str] = field(default_factory=Counter)
    checked: Counter[str] = field(default_factory=Counter)
    """By field, the values that were checked. Those in `odd` looked wrong."""
    odd: Counter[str] = field(default_factory=Counter)
    odd_examples: dict[str, str] = field(default_factory=dict)
    logged: set[str] = field(default_factory=set)
    days: set[date] = field(default_factory=set)
    browsers: set[tuple[str, str]] = field(default_factory=set)
    """A sample of the addresses and agents of those who look like browsers."""
    first_reject: tuple[str, str] | None = None
    """Its reason and text."""

    @classmethod
    def of(cls, parsed: Parsed) -> Self:
        requests = parsed.requests
        paths, path_codes = distinct(requests["path"])
        is_asset = np.array([kind_of(path) in ASSETS for path in paths], bool)
        unbelieved = pc.and_(requests["forwarded_for"].is_valid(), pc.equal(requests["client_ip"], requests["peer_ip"]))
        agent = requests["user_agent"]
        visitors, _ = distinct_rows(requests.select(["client_ip", "user_agent"]))
        agents = visitors["user_agent"]
        like_browser = pc.and_not(pc.starts_with(agents, "Mozilla/"), pc.match_substring(agents, "http"))
        browsers = visitors.filter(like_browser).drop_null()[:MOST_BROWSERS]
        with_values = {name for name in OPTIONAL_FIELDS if requests[name].null_count < len(requests)}
        spread = requests.take(np.arange(0, len(requests), len(requests) // CHECKED_ROWS + 1))
        checked = {name: spread[name].drop_null() for name in FIELDS if name in spread.column_names}
        odd = {name: matching(checked[name], FIELDS[name]["wrong"]) for name in checked if "wrong" in FIELDS[name]}
        return cls(
            lines=parsed.lines,
            requests=len(requests),
            rejects=len(parsed.rejects),
            blanks=parsed.blanks,
            directives=parsed.directives,
            expired=parsed.lines - len(requests) - len(parsed.rejects) - parsed.blanks - parsed.directives,
            undecodable=parsed.undecodable,
            assets=int(is_asset[path_codes].sum()),
            with_agent=len(requests) - agent.null_count,
            with_referrer=len(requests) - requests["referrer"].null_count,
            forwarded_unused=int(flags(unbelieved).sum()),
            formats=parsed.formats,
            checked=Counter({name: len(values) for name, values in checked.items()}),
            odd=Counter({name: len(values) for name, values in odd.items()}),
            odd_examples={name: values[0].as_py() for name, values in odd.items() if len(values)},
            logged=with_values.union(parsed.logged.difference(NAMES)),
            days=set(pc.unique(requests["ts"].cast(pa.date32())).to_pylist()),
            browsers=set(zip(*browsers.to_pydict().values(), strict=True)),
            first_reject=next(((row["reason"], row["text"]) for row in parsed.rejects[:1].to_pylist()), None),
        )

    def __iadd__(self, other: Self) -> Self:
        for counter in (each.name for each in fields(self) if each.type in (int, Counter[str])):
            setattr(self, counter, getattr(self, counter) + getattr(other, counter))
        self.odd_examples = other.odd_examples | self.odd_examples
        self.logged |= other.logged
        self.days |= other.days
        self.browsers.update(islice(other.browsers, max(0, MOST_BROWSERS - len(self.browsers))))
        self.first_reject = self.first_reject or other.first_reject
        return self
