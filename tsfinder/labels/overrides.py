"""The user's own label file."""

import csv
import io
import ipaddress
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import product

import pyarrow as pa

from tsfinder.errors import UserError
from tsfinder.labels.label import CRAWLER, HUMAN, OVERRIDE, Label
from tsfinder.logs.addresses import Network, as_ip, canonical
from tsfinder.schemas import LABEL

SESSION_COLUMNS = ("site", "client_ip", "user_agent", "session_id", "start", "end")
"""What a row can ask of a session."""

_SELECTORS = SESSION_COLUMNS[1:]
_COLUMNS = ("label", "name", "category", *SESSION_COLUMNS)
_ANY_SELECTOR = "client_ip, user_agent, session_id, start or end"


@dataclass(frozen=True)
class _Rule:
    line: int
    site: str
    start: datetime | None
    end: datetime | None
    label: Label

    def covers(self, site: str, start: datetime, end: datetime) -> bool:
        return self.site in ("", site) and (self.start or end) <= end and start <= (self.end or start)


class Overrides:
    """CSV with `label` and some SESSION_COLUMNS. An empty cell matches anything; the last matching row wins."""

    def __init__(self, text: str, name: str = "labels.file") -> None:
        """`name` is what messages call the file."""
        self._rules: dict[tuple[str | Network, str, str], list[_Rule]] = defaultdict(list)
        self._prefixes: set[tuple[int, int]] = set()
        top = next((line for line in text.splitlines() if "label" in line.lower()), "")
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=top.count))
        try:
            header = next((names for row in rows if "label" in (names := [cell.strip().lower() for cell in row])), [])
            if not set(header) & set(_SELECTORS):
                raise UserError(f"{name} needs a header with the column label, and {_ANY_SELECTOR}.")
            for row in rows:
                cells = dict.fromkeys(_COLUMNS, "") | dict(zip(header, map(str.strip, row), strict=False))
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ValueError("more cells than the header has; put quotes around the agent")
                if any(cells.values()):
                    self._add(rows.line_num, cells)
        except csv.Error as error:
            raise UserError(f"{name} is not valid CSV: {error}.") from None
        except ValueError as error:
            raise UserError(f"{name}, line {rows.line_num}: {error}.") from None

    def labels(self, sessions: pa.Table) -> pa.Array:
        """A LABEL for each session, which is null where no row matches."""
        rows = zip(*sessions.select(SESSION_COLUMNS).to_pydict().values(), strict=True)
        return pa.array([self._label(*row) for row in rows], LABEL)

    def _label(
        self, site: str, client: str | None, agent: str | None, session: str, start: datetime, end: datetime
    ) -> Label | None:
        clients: list[str | Network] = ["", client or ""]
        if self._prefixes and (ip := as_ip(client)):
            clients += [ipaddress.ip_network((ip, bits), strict=False) for v, bits in self._prefixes if v == ip.version]
        rules = (
            rule for key in product(clients, ("", agent or ""), ("", session)) for rule in self._rules.get(key, ())
        )
        matching = [rule for rule in rules if rule.covers(site, start, end)]
        return max(matching, key=lambda rule: rule.line).label if matching else None

    def _add(self, line: int, cells: dict[str, str]) -> None:
        verdict = cells["label"].lower()
        if verdict not in (CRAWLER, HUMAN):
            raise ValueError(f"the label is {cells['label']!r}, not crawler or human")
        if not any(cells[name] for name in _SELECTORS):
            raise ValueError(f"it has no {_ANY_SELECTOR}")
        start, end = _time(cells["start"], time.min), _time(cells["end"], time.max)
        if start and end and end < start:
            raise ValueError("its end is before its start")
        label = Label(verdict, OVERRIDE, cells["name"] or None, cells["category"] or None)
        key = self._client(cells["client_ip"]), cells["user_agent"], cells["session_id"]
        self._rules[key].append(_Rule(line, cells["site"], start, end, label))

    def _client(self, address: str) -> str | Network:
        if name := canonical(address):
            return name
        if not address:
            return ""
        try:
            network = ipaddress.ip_network(address, strict=False)
        except ValueError:
            raise ValueError(f"{address!r} is not an address, a network or a host name") from None
        self._prefixes.add((network.version, network.prefixlen))
        return network


def _time(text: str, of_day: time) -> datetime | None:
    """In UTC unless it has an offset. A date alone means that time of the day."""
    if not text:
        return None
    try:
        is_date = len(text) <= len("2026-03-02")
        found = datetime.combine(date.fromisoformat(text), of_day) if is_date else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2026-03-02 or 2026-03-02T14:30:00+01:00") from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)
