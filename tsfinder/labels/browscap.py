"""A browscap.csv that the user supplies."""

import csv
import io
import re
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

from tsfinder.errors import UserError
from tsfinder.labels.label import BROWSCAP, CRAWLER, Label

_GRAM = 5


class Browscap:
    """Its patterns are globs without case, and the one with the most literal characters wins.

    The full file has hundreds of thousands, so each is filed under its rarest five characters.
    """

    def __init__(self, text: str) -> None:
        self._labels = _read(text)
        common = Counter(gram for pattern in self._labels for gram in _grams(pattern))
        self._index: dict[str, list[str]] = defaultdict(list)
        for pattern in self._labels:
            self._index[min(sorted(_grams(pattern)), key=common.__getitem__, default="")].append(pattern)

    def listed(self, agent: str) -> Label | None:
        agent = agent.lower()
        keys = {"", *(agent[start : start + _GRAM] for start in range(len(agent)))}
        candidates = (pattern for key in keys for pattern in self._index.get(key, ()))
        for pattern in sorted(candidates, key=lambda p: (p.count("*") + p.count("?") - len(p), p)):
            if all(piece in agent for piece in _pieces(pattern)) and fnmatchcase(agent, pattern.replace("[", "[[]")):
                return self._labels[pattern]
        return None


def _pieces(pattern: str) -> list[str]:
    return re.split(r"[*?]", pattern)


def _grams(pattern: str) -> set[str]:
    return {piece[start : start + _GRAM] for piece in _pieces(pattern) for start in range(len(piece) - _GRAM + 1)}


def _read(text: str) -> dict[str, Label | None]:
    """By pattern. A row inherits what it leaves empty from its parent."""
    rows = csv.reader(io.StringIO(text, newline=""))
    header = next((row for row in rows if "PropertyName" in row), [])
    if "Crawler" not in header:
        raise UserError("labels.browscap is not a browscap.csv: it needs the columns PropertyName and Crawler.")
    wanted = ("Crawler", "Browser", "Parent")
    entries = {}
    for row in rows:
        cells = dict(zip(header, row, strict=False))
        if cells.get("PropertyName"):
            entries[cells["PropertyName"]] = {key: cells.get(key, "") for key in wanted}

    def inherited(name: str, key: str) -> str:
        seen = set()
        while name in entries and name not in seen:
            if entries[name][key]:
                return entries[name][key]
            seen.add(name)
            name = entries[name]["Parent"]
        return ""

    def label(name: str) -> Label | None:
        is_crawler = inherited(name, "Crawler").lower() in ("true", "1")
        return Label(CRAWLER, BROWSCAP, inherited(name, "Browser") or None, "other") if is_crawler else None

    return {name.lower(): label(name) for name in entries}
