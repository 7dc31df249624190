"""The features that look beyond a session: at its visitor, its neighbours, and who else wants its URLs.

Neighbours and other readers never include the visitor, so a stripped copy shares those values with its original.
"""

import numpy as np
import pyarrow as pa

from tsfinder.columns import Floats
from tsfinder.feature_set import HABITS
from tsfinder.features.history import INTEREST, OF_VISITOR, History, keys_of


def compute_context(sessions: pa.Table, history: History) -> dict[str, Floats]:
    """`sessions` have traces."""
    values = {
        **_visitor(sessions, history),
        **_neighbours(sessions, history),
        **_popularity(sessions, "url", history),
        **_popularity(sessions, "path", history),
    }
    return {name: np.asarray(value, np.float64) for name, value in values.items()}


def _visitor(sessions: pa.Table, history: History) -> dict[str, Floats]:
    names = ("with_pages", "days", "rendered", "searched", *OF_VISITOR)
    counts = dict(zip(names, history.of(sessions, "visitor", *names), strict=True))
    return {
        "visitor_sessions": counts["with_pages"],
        **{f"visitor_{name}": counts[name] for name in ("days", "pages", "assets", "rendered", "searched", "outside")},
        **{f"visitor_{name}_share": counts[name] / np.maximum(counts["pages"], 1) for name in ("errors", "followed")},
    }


def _neighbours(sessions: pa.Table, history: History) -> dict[str, Floats]:
    """Each ring around the visitor, without the one inside it."""
    names = (*INTEREST, *HABITS)
    inner = history.of(sessions, "visitor", *names)
    values: dict[str, Floats] = {}
    for ring in ("address", "network", "region"):
        outer = history.of(sessions, ring, *names)
        counts = dict(zip(names, outer - inner, strict=True))
        # A visitor's key counts the habits in requests and not in sessions, so the innermost ring has none.
        signs = INTEREST[1:] if ring == "address" else names[1:]
        values[f"{ring}_sessions"] = counts["sessions"]
        values |= {f"{ring}_{sign}_share": counts[sign] / (counts["sessions"] + 1) for sign in signs}
        inner = outer
    return values


def _popularity(sessions: pa.Table, kind: str, history: History) -> dict[str, Floats]:
    everyone, visitor = (history.of(sessions, f"{whose}{kind}s", *INTEREST) for whose in ("", "own "))
    count, rendered, searched = everyone - visitor
    present, first, sizes = np.unique(keys_of(sessions, f"{kind}s")[1], return_index=True, return_counts=True)

    def spread(values: Floats) -> Floats:
        column = np.full(len(sessions), np.nan)
        column[present] = values
        return column

    share = rendered / (count + 1)
    return {
        f"{kind}_sessions": spread(count[first]),
        f"{kind}_rendered": spread(rendered[first]),
        f"{kind}_searched_share": spread((searched / (count + 1))[first]),
        f"{kind}_rendered_share": spread(np.add.reduceat(share, first) / sizes),
        f"{kind}_least_rendered_share": spread(np.minimum.reduceat(share, first)),
    }
