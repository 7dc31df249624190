"""Warnings about what a log cannot show, each with how to fix it."""

import ipaddress
from collections import Counter
from collections.abc import Iterator, Sequence

from tsfinder.config import Ingest
from tsfinder.logs.addresses import PRIVATE, as_ip, within
from tsfinder.logs.diagnose import explain_reject
from tsfinder.logs.formats import custom
from tsfinder.logs.formats.base import SERVERS
from tsfinder.logs.formats.delimited import OTHER_HEADER, Delimited
from tsfinder.logs.formats.keyed_lines import SYNTAXES
from tsfinder.logs.optional import NAMES
from tsfinder.logs.survey import Skipped
from tsfinder.logs.tally import Tally
from tsfinder.text import counted, shortened

MANY_REJECTS = 0.05
FEW_ASSETS = 0.01
ENOUGH_REQUESTS = 20

_EXPECTED = ("method", "status", "bytes")
_KEYED = {Delimited.name, *SYNTAXES, *SERVERS["signatures"]}
_PROXY_CURE = "Log X-Forwarded-For and list the proxies in ingest.trusted_proxies, or use the proxy's own logs."


def nothing_readable(skipped: Sequence[Skipped]) -> str:
    if example := max(skipped, key=lambda each: each.damaged, default=None):
        return f"No access log among {counted(len(skipped), 'file')}. {example.name}: {example.reason}"
    return "No files were found there. Give a log file, a folder or a glob."


def about_file(tally: Tally, settings: Ingest) -> Iterator[str]:
    many = tally.rejects >= MANY_REJECTS * tally.lines
    if tally.first_reject and (many or tally.first_reject[0] == OTHER_HEADER):
        example = explain_reject(*tally.first_reject, settings)
        yield f"{tally.rejects:,} of {counted(tally.lines, 'line')} rejected. {example}"
    if tally.undecodable:
        yield (
            f"{counted(tally.undecodable, 'line')} had bytes that are not valid {settings.encoding.upper()}; "
            "each became U+FFFD. If the file has another encoding, such as cp1252, set ingest.encoding."
        )
    yield from _misreadings(tally, settings)
    if custom.custom_formats(settings.log_format) and tally.requests and custom.NAME not in tally.formats:
        yield f"no line fits ingest.log_format, so it was read as {tally.formats.most_common(1)[0][0]}."


def _misreadings(tally: Tally, settings: Ingest) -> Iterator[str]:
    """Fields whose values are unlike such values, or that a log with keys seems to lack."""
    keyed = not _KEYED.isdisjoint(tally.formats)
    cure = "Name its key in ingest.fields.{}." if keyed else "Set ingest.log_format to the server's format."
    for field, example in tally.odd_examples.items():
        if tally.odd[field] > tally.checked[field] / 2:
            yield f"most values of {field} look misread, such as {shortened(example, 80)!r}. {cure.format(field)}"
    if tally.checked["client_ip"] < tally.checked["ts"] / 2:
        yield f"most requests have no client_ip. {cure.format('client_ip')}"
    for field in sorted(settings.fields.keys() - NAMES.keys() - tally.logged) if keyed else ():
        yield f"no key or column is named {settings.fields[field]!r}. Correct ingest.fields.{field}."
    if keyed and tally.requests and (absent := [field for field in _EXPECTED if not tally.checked[field]]):
        yield f"no {' or '.join(absent)} was read. If the log has it, name its key in ingest.fields.{absent[0]}."


def about_site(tally: Tally) -> Iterator[str]:
    enough = tally.requests >= ENOUGH_REQUESTS
    if tally.requests and not tally.with_agent and (enough or "user_agent" not in tally.logged):
        yield (
            "no user agent is logged, so agent lists label nothing and visitors are told apart by address alone. "
            "Log the User-Agent header, as the combined format does."
        )
    if tally.requests and not tally.with_referrer and (enough or "referrer" not in tally.logged):
        yield "no referrer is logged, so there are no path trees. Log the Referer header, as the combined format does."
    if enough and tally.assets < FEW_ASSETS * tally.requests:
        yield (
            "almost no assets (styles, scripts, images) are logged, so a browser cannot be known by loading them. "
            "Turn on logging for static files, or add the logs of the CDN that serves them."
        )
    if sign := sign_of_proxy(tally):
        yield f"the clients look like a proxy or CDN: {sign}. {_PROXY_CURE}"


def sign_of_proxy(tally: Tally) -> str | None:
    if tally.forwarded_unused > tally.requests / 2:
        return "most requests carry X-Forwarded-For from an address that is not trusted"
    agents = len({agent for _, agent in tally.browsers})
    addresses = [address for address, _ in tally.browsers if as_ip(address)]
    if sum(within(address, PRIVATE) for address in addresses) > len(tally.browsers) / 2:
        return "most browsers have a private address"
    # Readers come from many networks. Through a CDN, many kinds of browser come from a handful of networks.
    networks = Counter(ipaddress.ip_network((a, 32 if ":" in a else 16), strict=False) for a in addresses)
    handful = min(10, agents // 5)
    if addresses and sum(count for _, count in networks.most_common(handful)) >= 0.85 * len(addresses):
        return f"{agents:,} kinds of browser come almost wholly from {counted(min(handful, len(networks)), 'network')}"
    return None
