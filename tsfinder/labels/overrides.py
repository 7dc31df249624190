"""The user's own label file."""

import csv
import io
import ipaddress
from collections import defaultdict
from dataclasses import dataclass

from tsfinder.errors import UserError
from tsfinder.labels.label import CRAWLER, HUMAN, OVERRIDE, Label
from tsfinder.logs.addresses import Network, as_ip, canonical

_COLUMNS = ("label", "site", "client_ip", "user_agent", "name", "category")


@dataclass(frozen=True)
class _Rule:
    line: int
    site: str
    label: Label


class Overrides:
    """CSV with `label`, and `client_ip` or `user_agent`. An empty cell matches anything; the last matching row wins."""

    def __init__(self, text: str) -> None:
        self._rules: dict[tuple[str | Network, str], list[_Rule]] = defaultdict(list)
        self._prefixes: set[tuple[int, int]] = set()
        lines = io.StringIO(text, newline="")
        top = next((line for line in text.splitlines() if "label" in line.lower()), "")
        rows = csv.reader(lines, delimiter=max(",;\t", key=top.count))
        header = next((names for row in rows if "label" in (names := [cell.strip().lower() for cell in row])), [])
        if "client_ip" not in header and "user_agent" not in header:
            raise UserError("labels.file needs a header with the column label, and client_ip or user_agent.")
        for row in rows:
            cells = dict.fromkeys(_COLUMNS, "") | dict(zip(header, map(str.strip, row), strict=False))
            if any(cell.strip() for cell in row[len(header) :]):
                raise _mistake(rows.line_num, "more cells than the header has; put quotes around the agent")
            if any(cells.values()):
                self._add(rows.line_num, cells)

    def label(self, site: str, client: str | None, agent: str | None) -> Label | None:
        clients: list[str | Network] = ["", client or ""]
        if self._prefixes and (ip := as_ip(client)):
            clients += [ipaddress.ip_network((ip, bits), strict=False) for v, bits in self._prefixes if v == ip.version]
        rules = [rule for key in clients for name in ("", agent or "") for rule in self._rules.get((key, name), ())]
        matching = [rule for rule in rules if rule.site in ("", site)]
        return max(matching, key=lambda rule: rule.line).label if matching else None

    def _add(self, line: int, cells: dict[str, str]) -> None:
        verdict, address, agent = cells["label"].lower(), cells["client_ip"], cells["user_agent"]
        if verdict not in (CRAWLER, HUMAN):
            raise _mistake(line, f"the label is {cells['label']!r}, not crawler or human")
        if not address and not agent:
            raise _mistake(line, "it has neither client_ip nor user_agent")
        label = Label(verdict, OVERRIDE, cells["name"] or None, cells["category"] or None)
        self._rules[self._client(line, address), agent].append(_Rule(line, cells["site"], label))

    def _client(self, line: int, address: str) -> str | Network:
        if name := canonical(address):
            return name
        if not address:
            return ""
        try:
            network = ipaddress.ip_network(address, strict=False)
        except ValueError:
            raise _mistake(line, f"{address!r} is not an address, a network or a host name") from None
        self._prefixes.add((network.version, network.prefixlen))
        return network


def _mistake(line: int, what: str) -> UserError:
    return UserError(f"labels.file, line {line}: {what}.")
