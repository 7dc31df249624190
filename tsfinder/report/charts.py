"""The geometry of the report's drawings. The templates turn it into SVG."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tsfinder.report.cases import Step

MOST_BARS = 60
ROW_HEIGHT, TREE_WIDTH = 22, 120
"""The dimensions of a session's drawing, in pixels."""


@dataclass(frozen=True)
class Bars:
    """A bar chart as SVG paths. Each bar is one unit wide and up to 100 high."""

    paths: dict[str, str]
    """By group."""
    count: int
    days_each: int
    top: int
    """What the height of 100 stands for."""


def stacked_bars(counts: Mapping[tuple[date, str], int], order: Sequence[str], first: date, last: date) -> Bars:
    days = (last - first).days + 1
    each = math.ceil(days / MOST_BARS)
    bars = [Counter[str]() for _ in range(math.ceil(days / each))]
    for (day, group), count in counts.items():
        bars[(day - first).days // each][group] += count
    top, paths = max(bar.total() for bar in bars) or 1, dict.fromkeys(order, "")
    for index, bar in enumerate(bars):
        base = 100.0
        for group in filter(bar.get, order):
            height = 100 * bar[group] / top
            paths[group] += f"M{index}.1 {base:.1f}h.8v-{height:.1f}h-.8z"
            base -= height
    return Bars({group: path for group, path in paths.items() if path}, len(bars), each, top)


def single_bars(counts: Mapping[date, int], group: str, first: date, last: date) -> Bars:
    return stacked_bars({(day, group): count for day, count in counts.items()}, [group], first, last)


def tree(steps: Sequence[Step]) -> tuple[list[tuple[float, int]], str]:
    """A point for each step, with its time as x and its row as y; and an SVG path that joins each to its parent."""
    scale = (TREE_WIDTH - 16) / max(steps[-1].seconds, 1)
    points = [
        (round(8 + step.seconds * scale, 1), ROW_HEIGHT * row + ROW_HEIGHT // 2) for row, step in enumerate(steps)
    ]
    links = (
        "M{} {}V{}H{}".format(*points[step.parent], y, x)
        for step, (x, y) in zip(steps, points, strict=True)
        if step.parent is not None
    )
    return points, "".join(links)


def shades(counts: Sequence[float], width: int = 24, levels: int = 10) -> list[str]:
    """A heat map: for each shade, lightest first, an SVG path of the grid cells with that shade."""
    top, paths = max(counts) or 1, [""] * (levels + 1)
    for cell, count in enumerate(counts):
        paths[math.ceil(levels * count / top)] += f"M{cell % width} {cell // width}h.9v.9h-.9z"
    return paths


def by_row(counts: Sequence[Sequence[int]]) -> list[float]:
    """Each cell's share of its row."""
    return [count / (sum(row) or 1) for row in counts for count in row]
