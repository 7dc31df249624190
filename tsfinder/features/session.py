"""Computing the features that feature_set.py declares, and the gap series."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Floats, Ints, flags, holds
from tsfinder.feature_set import MAX_STEPS, SESSION_FEATURES, STEP_TRAITS
from tsfinder.resources import KINDS
from tsfinder.schemas import OWN_FEATURES
from tsfinder.sessions import trees
from tsfinder.sessions.requests import METHODS, OUTSIDE, OWN, Requests
from tsfinder.sessions.splitting import Sessions

_THURSDAY = 3  # 1 January 1970, counting from Monday


def compute_features(each: Requests, timezone: str) -> pa.StructArray:
    """OWN_FEATURES for each session. It never reads the agent."""
    sessions, requests = each.sessions, each.sessions.requests
    gaps = np.where(sessions.opens, 0, np.diff(sessions.micros, prepend=0)) / 1e6
    shapes = trees.measure(sessions, each.parent)
    values = {
        **_timing(sessions, gaps),
        **{name: sessions.total(holds) / sessions.sizes for name, holds in _conditions(each, timezone).items()},
        "total_bytes": sessions.total(np.asarray(pc.fill_null(requests["bytes"], 0))),
        "widest_tree_share": shapes.widest / sessions.sizes,
        "trees": shapes.trees,
        "single_node_share": shapes.single_nodes / sessions.sizes,
        "requests": sessions.sizes.astype(np.float64),
        "repeats": _repeats(sessions, each.url),
    }
    unknown = {
        None: None,
        "referrer": sessions.total(~flags(requests["referrer_logged"])) > 0,
        "bytes": sessions.total(flags(requests["bytes"].is_valid())) == 0,
        "status": sessions.total(flags(requests["status"].is_valid())) == 0,
    }
    columns = [pa.array(values[feature.name], mask=unknown[feature.needs]) for feature in SESSION_FEATURES]
    traits = each.kind, each.method, (each.status // 100).clip(1, 5) - 1, each.origin
    steps = np.ravel_multi_index(traits, tuple(STEP_TRAITS.values())).astype(np.int16)
    series = [_series(sessions, gaps.astype(np.float32)), _series(sessions, steps)]
    return pa.StructArray.from_arrays([*columns, *series], fields=list(OWN_FEATURES))


def _timing(sessions: Sessions, gaps: Floats) -> dict[str, Floats]:
    duration = (sessions.micros[sessions.last] - sessions.micros[sessions.first]) / 1e6
    pauses = np.maximum(sessions.sizes - 1, 1)
    mean = duration / pauses
    squares = np.where(sessions.opens, 0, (gaps - mean[sessions.number]) ** 2)
    return {"mean_gap": mean, "gap_deviation": np.sqrt(sessions.total(squares) / pauses), "duration": duration}


def _conditions(each: Requests, timezone: str) -> dict[str, Bools]:
    """For each feature that is a share of requests, the requests that count."""
    requests, kind = each.sessions.requests, each.kind.clip(max=KINDS.index("other"))
    day, second = np.divmod(local_seconds(requests, timezone), 86400)
    hour = second // 3600
    return {
        **{f"{name}_share": kind == index for index, name in enumerate(KINDS)},
        **{f"{name.lower()}_share": each.method == index for index, name in enumerate([*METHODS, "other_method"])},
        **{f"status_{hundreds}xx_share": each.status // 100 == hundreds for hundreds in (2, 3, 4, 5)},
        "weekend_share": (day + _THURSDAY) % 7 >= 5,
        "night_share": hour < 7,
        "work_share": (hour >= 7) & (hour < 19),
        "rest_share": hour >= 19,
        "outside_share": each.origin == OUTSIDE,
        "followed_share": each.origin >= OWN,
        "front_page_share": holds(requests["path"], pc.equal, "/"),
        "query_share": flags(requests["query"].is_valid()),
        "old_protocol_share": holds(requests["protocol"], pc.equal, "HTTP/1.0"),
        "not_modified_share": each.status == 304,
        "not_found_share": each.status == 404,
    }


def local_seconds(requests: pa.Table, timezone: str) -> Ints:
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


def _series(sessions: Sessions, values: npt.NDArray[Any]) -> pa.Array:
    step = np.arange(len(values)) - sessions.first[sessions.number]
    ends = np.concatenate([[0], np.cumsum(np.minimum(sessions.sizes, MAX_STEPS))])
    return pa.ListArray.from_arrays(ends.astype(np.int32), values[step < MAX_STEPS])
