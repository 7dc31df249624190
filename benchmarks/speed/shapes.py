"""Logs of awkward shapes, each beside a swarm of as many lines."""

import gzip
import random
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed.measuring import night, ratio, stage, with_model

_CHANCE = random.Random(0)
_FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def _ipv4(prefix: str, parts: int) -> str:
    return ".".join([prefix, *map(str, _CHANCE.randbytes(parts))])


def _swarm() -> tuple[str, str]:
    return _ipv4(str(_CHANCE.randrange(11, 100)), 3), _FIREFOX


_SHAPES: dict[int, dict[str, Callable[[], tuple[str, str]]]] = {
    1_500_000: {
        "a swarm in one IPv6 /64": lambda: (f"2001:db8:5:6:{_CHANCE.randbytes(8).hex(':', 2)}", _FIREFOX),
        "one address with ever new agents": lambda: ("192.0.2.1", f"{_FIREFOX}.{_CHANCE.getrandbits(30)}"),
        "one session": lambda: ("192.0.2.1", _FIREFOX),
    },
    280_000: {"one /16 with an agent of 8,000 bytes": lambda: (_ipv4("198.18", 2), _FIREFOX.ljust(8000, "0"))},
    30_000: {"300 sites": _swarm},
}
"""By their number of lines. Each gives the next line's address and agent."""


def shapes(scratch: Path, logs: Path) -> None:
    stage(trained := scratch / "trained", "run", logs)

    def seconds(title: str, visitor: Callable[[], tuple[str, str]], lines: int) -> float:
        folder, sites = scratch / f"{title.replace('/', '')} {lines}", 300 if title == "300 sites" else 1
        for site in range(sites):
            _write(folder / str(site) / "access.log.gz", visitor, lines // sites)
        return night(title, with_model(trained, scratch / "workspace"), "--sites", folder).seconds

    for lines, visitors in _SHAPES.items():
        yardstick = seconds(f"a swarm of {lines:,}", _swarm, lines)
        for title, visitor in visitors.items():
            ratio("over the swarm", seconds(title, visitor, lines), yardstick)


def _write(file: Path, visitor: Callable[[], tuple[str, str]], lines: int) -> None:
    """One day, with a new URL on every line."""
    file.parent.mkdir(parents=True)
    with gzip.open(file, "wt", compresslevel=1) as log:
        for number in range(lines):
            (address, agent), (minutes, second) = visitor(), divmod(number * 86_400 // lines, 60)
            stamp = f"01/Mar/2026:{minutes // 60:02}:{minutes % 60:02}:{second:02} +0000"
            log.write(
                f'{address} - - [{stamp}] "GET /item/{_CHANCE.randbytes(20).hex()} HTTP/1.1" 200 9 "-" "{agent}"\n'
            )
