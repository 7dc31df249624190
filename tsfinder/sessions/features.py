"""Computing the features that feature_set.py declares, and the gap series."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Floats, Ints, distinct, flags
from tsfinder.feature_set import FEATURES, MAX_STEPS
from tsfinder.resources import KINDS, kind_of
from tsfinder.sessions import trees
from tsfinder.sessions.splitting import Sessions

_METHODS = ("GET", "POST", "HEAD")
_THURSDAY = 3  # 1 January 1970, counting from Monday


def compute_features(sessions: Sessions, hosts_on: trees.HostsOn, timezone: str) -> dict[str, pa.Array]:
    """A column for each feature, and `gaps`. It never reads the agent, and `sessions` must hold no /robots.txt."""
    requests = sessions.requests
    gaps = np.where(sessions.opens, 0, np.diff(sessions.micros, prepend=0)) / 1e6
    url, referrer = trees.number_urls(requests, hosts_on)
    shapes = trees.measure(sessions, trees.find_parents(sessions.number, url, referrer))
    values = {
        **_timing(sessions, gaps),
        **{name: sessions.total(holds) / sessions.sizes for name, holds in _conditions(requests, timezone).items()},
        "total_bytes": sessions.total(np.asarray(pc.fill_null(requests["bytes"], 0))),
        "widest_tree_share": shapes.widest / sessions.sizes,
        "trees": shapes.trees,
        "single_node_share": shapes.single_nodes / sessions.sizes,
        "requests": sessions.sizes.astype(np.float64),
        "repeats": _repeats(sessions, url),
    }
    unknown = {
        None: None,
        "referrer": sessions.total(~flags(requests["referrer_logged"])) > 0,
        "bytes": sessions.total(flags(requests["bytes"].is_valid())) == 0,
        "status": sessions.total(flags(requests["status"].is_valid())) == 0,
    }
    columns = {feature.name: pa.array(values[feature.name], mask=unknown[feature.needs]) for feature in FEATURES}
    return {**columns, "gaps": _series(sessions, gaps)}


def _timing(sessions: Sessions, gaps: Floats) -> dict[str, Floats]:
    duration = (sessions.micros[sessions.last] - sessions.micros[sessions.first]) / 1e6
    pauses = np.maximum(sessions.sizes - 1, 1)
    mean = duration / pauses
    squares = np.where(sessions.opens, 0, (gaps - mean[sessions.number]) ** 2)
    return {"mean_gap": mean, "gap_deviation": np.sqrt(sessions.total(squares) / pauses), "duration": duration}


def _conditions(requests: pa.Table, timezone: str) -> dict[str, Bools]:
    """For each feature that is a share of requests, the requests that count."""
    paths, path_codes = distinct(requests["path"])
    kind = np.array([KINDS.index(kind_of(path)) for path in paths], np.int8)[path_codes]
    method = np.asarray(pc.fill_null(pc.index_in(requests["method"], pa.array(_METHODS)), len(_METHODS)))
    status = np.asarray(pc.fill_null(requests["status"], 0)) // 100
    day, second = np.divmod(_local_seconds(requests, timezone), 86400)
    hour = second // 3600
    return {
        **{f"{name}_share": kind == index for index, name in enumerate(KINDS)},
        **{f"{name.lower()}_share": method == index for index, name in enumerate([*_METHODS, "other_method"])},
        **{f"status_{hundreds}xx_share": status == hundreds for hundreds in (2, 3, 4, 5)},
        "weekend_share": (day + _THURSDAY) % 7 >= 5,
        "night_share": hour < 7,
        "work_share": (hour >= 7) & (hour < 19),
        "rest_share": hour >= 19,
    }


def _local_seconds(requests: pa.Table, timezone: str) -> Ints:
    offset = np.asarray(requests["utc_offset"])
    as_logged = np.asarray(requests["ts"].cast(pa.int64())) // 1_000_000 + offset
    if timezone == "UTC":
        return as_logged
    in_zone = pc.local_timestamp(requests["ts"].cast(pa.timestamp("us", timezone))).cast(pa.int64())
    return np.where(offset == 0, np.asarray(in_zone) // 1_000_000, as_logged)


def _repeats(sessions: Sessions, url: Ints) -> Floats:
    _, firsts = np.unique(sessions.number * (int(url.max(initial=0)) + 2) + url + 1, return_index=True)
    repeated = url != trees.NONE
    repeated[firsts] = False
    return sessions.total(repeated)


def _series(sessions: Sessions, gaps: Floats) -> pa.Array:
    step = np.arange(len(gaps)) - sessions.first[sessions.number]
    ends = np.concatenate([[0], np.cumsum(np.minimum(sessions.sizes, MAX_STEPS))])
    return pa.ListArray.from_arrays(ends.astype(np.int32), gaps[step < MAX_STEPS].astype(np.float32))
