"""One spelling for each client, and finding the client behind trusted proxies."""

import ipaddress
import re
import socket
from collections.abc import Sequence

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

PRIVATE = [
    ipaddress.ip_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("::1/128", "fc00::/7", "fe80::/10"),
    )
]

_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CANONICAL_V4 = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}", re.ASCII)
_PADDED_V4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}", re.ASCII)
_WITH_PORT = re.compile(r"\[([^\]]+)\](?::\d+)?|([^:]+|::ffff:[\d.]+):\d*", re.IGNORECASE)
_NAME = re.compile(r"[\w.*-]{1,253}", re.ASCII)


def canonical(text: str) -> str | None:
    """An address in its shortest form without port or zone, or a lower-case host name. None if it is neither."""
    if _CANONICAL_V4.fullmatch(text):
        return text
    text = without_port(text.strip())
    if _PADDED_V4.fullmatch(text):
        return ".".join(str(int(part)) for part in text.split("."))
    if ":" not in text:
        return text.lower().rstrip(".") if _NAME.fullmatch(text) else None
    # Some servers append a port to IPv6 without brackets. That shows only when the whole is no address.
    front, _, port = text.rpartition(":")
    return _ipv6(text) or (_ipv6(front) if port.isdigit() else None)


def without_port(text: str) -> str:
    match = _WITH_PORT.fullmatch(text)
    return (match[1] or match[2]) if match else text


def as_ip(text: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text or "")
    except ValueError:
        return None


def within(address: str | None, networks: Sequence[Network]) -> bool:
    ip = as_ip(address) if networks else None
    return ip is not None and any(ip in network for network in networks)


def client_behind(peer: str | None, forwarded: str | None, trusted: Sequence[Network]) -> str | None:
    """The right-most hop of X-Forwarded-For that is not trusted, else the peer.

    Only a trusted peer is believed, because anyone can send the header. A log with no peer has only the header.
    """
    if not forwarded or not (peer in (None, "unix") or within(peer, trusted)):
        return peer
    hops = [canonical(hop) for hop in forwarded.replace(",", " ").split()]
    for hop in reversed(hops):
        if as_ip(hop) is None:
            break
        if not within(hop, trusted):
            return hop
    return peer or (hops[-1] if hops and as_ip(hops[-1]) else None)


def _ipv6(text: str) -> str | None:
    """The C library is ten times as fast as `ipaddress`, but spells addresses that start with zeros in other ways."""
    try:
        packed = socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
    except (OSError, ValueError):
        return None
    if any(packed[:10]):
        return socket.inet_ntop(socket.AF_INET6, packed)
    address = ipaddress.IPv6Address(packed)
    return str(address.ipv4_mapped or address)
