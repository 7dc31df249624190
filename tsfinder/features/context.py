"""The features that look beyond a session: at its visitor, its neighbours, and who else wants its URLs.

Neighbours and other readers never include the visitor, so a stripped copy shares those values with its original.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Floats, Ints, factorised
from tsfinder.features.history import DAYS, Demand, day_numbers, interest, trailing, wanted
from tsfinder.features.traces import networks

_COUNTS = ("pages", "assets", "errors", "followed", "outside", "rendered", "searched")


def compute_context(sessions: pa.Table, demand: Demand, window: int) -> dict[str, Floats]:
    """`sessions` have traces, and hold whole /16 networks of one site over the window. `demand` is summed over it."""
    days, visitor = day_numbers(sessions), np.asarray(sessions["visitor"])
    trace = {name: np.asarray(pc.struct_field(sessions["trace"], name).cast(pa.int64())) for name in _COUNTS}
    with_pages = trace["pages"] > 0
    first_of_day = np.zeros(len(days), bool)
    place = (factorised(sessions["visitor"])[1] * DAYS + days)[with_pages]
    first_of_day[np.flatnonzero(with_pages)[np.unique(place, return_index=True)[1]]] = True
    counts = {"sessions": with_pages, "days": first_of_day, **trace}
    own = dict(zip(counts, trailing(visitor, days, np.stack(list(counts.values()), axis=1), window).T, strict=True))
    values = {
        **{
            f"visitor_{name}": own[name]
            for name in ("sessions", "days", "pages", "assets", "rendered", "searched", "outside")
        },
        **{f"visitor_{name}_share": own[name] / np.maximum(own["pages"], 1) for name in ("errors", "followed")},
        **_neighbours(sessions, days, visitor, window),
        **_popularity(sessions, "url", days, visitor, demand, window),
        **_popularity(sessions, "path", days, visitor, demand, window),
    }
    return {name: np.asarray(value, np.float64) for name, value in values.items()}


def _neighbours(sessions: pa.Table, days: Ints, visitor: Ints, window: int) -> dict[str, Floats]:
    """Each ring around the visitor, without the one inside it."""
    rings = (factorised(ring)[1] for ring in networks(sessions["client_ip"]))
    signs = interest(sessions)
    inner = trailing(visitor, days, signs, window)
    values: dict[str, Floats] = {}
    for name, keys in zip(("address", "network", "region"), rings, strict=True):
        outer = trailing(keys, days, signs, window)
        count, rendered, searched = (outer - inner).T
        values |= {
            f"{name}_sessions": count,
            f"{name}_rendered_share": rendered / (count + 1),
            f"{name}_searched_share": searched / (count + 1),
        }
        inner = outer
    return values


def _popularity(
    sessions: pa.Table, kind: str, days: Ints, visitor: Ints, demand: Demand, window: int
) -> dict[str, Floats]:
    keys, rows = wanted(sessions, f"{kind}s")
    own = trailing(keys ^ visitor[rows], days[rows], interest(sessions)[rows], window)
    count, rendered, searched = (demand.interest[demand.rows(keys, days[rows])] - own).T
    present, first = np.unique(rows, return_index=True)
    sizes = np.diff(first, append=len(rows))

    def spread(values: Floats) -> Floats:
        column = np.full(len(days), np.nan)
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
