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
    sessions = each.sessions
    gaps = np.where(sessions.opens, 0, np.diff(sessions.micros, prepend=0)) / 1e6
    duration = (sessions.micros[sessions.last] - sessions.micros[sessions.first]) / 1e6
    deviations = gaps - (duration / np.maximum(sessions.sizes - 1, 1))[sessions.number]
    measures = {
        **totals_of(each, timezone),
        **vars(trees.measure(sessions, each.parent)),
        "duration": duration,
        "squares": sessions.total(np.where(sessions.opens, 0, deviations**2)),
        "repeats": _repeats(sessions, each.url),
    }
    return as_features(measures, _series(sessions, gaps.astype(np.float32)), _series(sessions, steps_of(each)))


def totals_of(each: Requests, timezone: str) -> dict[str, Floats]:
    """For each session, the measures that are sums over its requests."""
    sessions, requests = each.sessions, each.sessions.requests
    values = {
        **_conditions(each, timezone),
        "total_bytes": np.asarray(pc.fill_null(requests["bytes"], 0)),
        "without_referrer_field": ~each.referrer_logged,
        "with_bytes": flags(requests["bytes"].is_valid()),
        "with_status": flags(requests["status"].is_valid()),
    }
    return {name: sessions.total(value) for name, value in values.items()} | {"requests": sessions.sizes * 1.0}


def steps_of(each: Requests) -> npt.NDArray[np.int16]:
    traits = each.kind, each.method, (each.status // 100).clip(1, 5) - 1, each.origin
    return np.ravel_multi_index(traits, tuple(STEP_TRAITS.values())).astype(np.int16)


def as_features(measures: dict[str, Floats], gaps: pa.Array, steps: pa.Array) -> pa.StructArray:
    """In `measures`, a share is still a count of requests. `squares` sums the gaps' squared deviations."""
    pauses = np.maximum(measures["requests"] - 1, 1)
    values = measures | {
        "mean_gap": measures["duration"] / pauses,
        "gap_deviation": np.sqrt(measures["squares"] / pauses),
        "widest_tree_share": measures["widest"],
        "single_node_share": measures["single_nodes"],
    }
    unknown = {
        None: None,
        "referrer": measures["without_referrer_field"] > 0,
        "bytes": measures["with_bytes"] == 0,
        "status": measures["with_status"] == 0,
    }
    columns = [
        pa.array(values[f.name] / (measures["requests"] if f.unit == "share" else 1), mask=unknown[f.needs])
        for f in SESSION_FEATURES
    ]
    return pa.StructArray.from_arrays([*columns, gaps, steps], fields=list(OWN_FEATURES))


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
