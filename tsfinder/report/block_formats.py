"""Block lists in each program's own syntax.

An address is written only after it has been parsed as one, and a crawler's name only if it is one plain word.
"""

import ipaddress
import json
import re
from collections.abc import Callable, Mapping

Entries = Mapping[str, str]
"""The reason for each address, or the category of each crawler."""

_TOKEN = re.compile(r"[A-Za-z][A-Za-z0-9._-]{2,59}")


def is_token(name: str | None) -> bool:
    return bool(name and _TOKEN.fullmatch(name))


def _addresses(entries: Entries) -> list[tuple[str, str]]:
    reasons = {ipaddress.ip_address(address): why for address, why in entries.items()}
    return [(str(address), reasons[address]) for address in sorted(reasons, key=lambda ip: (ip.version, ip))]


def _nginx(entries: Entries, days: int) -> list[str]:
    return [
        "# Written by TS-Finder. Include this file in the http block, and put into a server block:",
        "#     if ($tsfinder_block) { return 403; }",
        "geo $tsfinder_block {",
        "    default 0;",
        *(f"    {address} 1;  # {why}" for address, why in _addresses(entries)),
        "}",
    ]


def _apache(entries: Entries, days: int) -> list[str]:
    return [
        "# Written by TS-Finder. Include this file inside <RequireAll>, after the Require that grants access.",
        *(f"Require not ip {address}" for address, _ in _addresses(entries)),
    ]


def _crowdsec(entries: Entries, days: int) -> list[str]:
    decisions = [
        {"duration": f"{24 * days}h", "reason": f"tsfinder/{why}", "scope": "ip", "type": "ban", "value": address}
        for address, why in _addresses(entries)
    ]
    return ["[", ",\n".join(map(json.dumps, decisions)), "]"]


def _cidr(entries: Entries, days: int) -> list[str]:
    """Neighbours are joined only where that adds no address."""
    networks = [ipaddress.ip_network(address) for address in entries]
    four = ipaddress.collapse_addresses(net for net in networks if isinstance(net, ipaddress.IPv4Network))
    six = ipaddress.collapse_addresses(net for net in networks if isinstance(net, ipaddress.IPv6Network))
    return [str(network) for network in (*four, *six)]


def _robots(entries: Entries, days: int) -> list[str]:
    rules = (f"\n# {entries[name]}\nUser-agent: {name}\nDisallow: /" for name in sorted(filter(is_token, entries)))
    return ["# Written by TS-Finder. Add these rules to your robots.txt.", *rules]


FORMATS: dict[str, Callable[[Entries, int], list[str]]] = {
    "nginx": _nginx,
    "apache": _apache,
    "crowdsec": _crowdsec,
    "cidr": _cidr,
    "robots": _robots,
}
"""Each gives the file's lines, from the entries and the days that they should last."""
