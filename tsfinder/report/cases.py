"""One session as it is shown to the operator: its path trees, its timing and its reasons."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tsfinder.sessions import trees
from tsfinder.sessions.splitting import split_sessions
from tsfinder.verdicts.reasons import Reason

SHOWN_REQUESTS = 40
"""Only this many requests are shown, from the start of the session."""


@dataclass(frozen=True)
class Step:
    seconds: float
    """Since the session's start."""
    request: str
    status: int | None
    parent: int | None
    """The step whose URL is its referrer."""
    referrer: str | None


@dataclass(frozen=True)
class Case:
    session: dict[str, Any]
    """Its row of the verdicts table."""
    steps: list[Step]
    rule: str
    reasons: list[Reason]


def steps_of(requests: pa.Table, hosts_on: trees.HostsOn) -> list[Step]:
    """From the first requests of one session, in any order."""
    sessions = split_sessions(requests, float("inf"))
    links = trees.read_links(sessions.requests, hosts_on)
    parents = trees.find_parents(sessions.number, links.url, links.referrer)
    seconds = (sessions.micros - sessions.micros[0]) / 1e6
    return [
        Step(float(second), _request(row), row["status"], None if parent < 0 else int(parent), row["referrer"])
        for row, second, parent in zip(sessions.requests[:SHOWN_REQUESTS].to_pylist(), seconds, parents, strict=False)
    ]


def as_tree(steps: list[Step]) -> list[tuple[str, Step]]:
    """Each step after its parent, with the branches that lead to it."""

    def branch(parent: int | None, indent: str) -> list[tuple[str, Step]]:
        children, rows = [index for index, step in enumerate(steps) if step.parent == parent], []
        for index in children:
            fork, trunk = ("", "") if parent is None else ("└─ ", "   ") if index == children[-1] else ("├─ ", "│  ")
            rows += [(indent + fork, steps[index]), *branch(index, indent + trunk)]
        return rows

    return branch(None, "")


def _request(row: dict[str, Any]) -> str:
    url = "?".join(filter(None, (row["path"], row["query"])))
    return " ".join(filter(None, (row["method"], url))) or "(malformed request)"
