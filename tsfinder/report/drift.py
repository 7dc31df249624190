"""How a site's newest day differs from the days before it."""

from collections import Counter
from datetime import date

import numpy as np
import pyarrow as pa

from tsfinder.columns import Bools, Floats
from tsfinder.feature_set import FEATURE_NAMES, FEATURES
from tsfinder.report.traffic import GROUPS, Traffic


def moments(features: pa.Table, rows: Bools) -> Floats:
    """[3, F]: each feature's count, sum and sum of squares. Features other than shares are taken as log(1 + x)."""
    columns, mask = [], pa.array(rows)
    for feature in FEATURES:
        values = np.asarray(features[feature.name].filter(mask).drop_null())
        values = values if feature.unit == "share" else np.log1p(values)
        columns.append((len(values), values.sum(), values @ values))
    return np.array(columns).T


def feature_drift(newest: Floats, earlier: Floats) -> dict[str, float]:
    """Each feature's change of mean between two `moments`, in pooled standard deviations."""
    counts, sums, squares = np.stack([newest, earlier], axis=1)
    means = sums / counts.clip(1)
    deviations = np.sqrt((squares / counts.clip(1) - means**2).clip(0).mean(axis=0))
    shifts = (means[0] - means[1]) / deviations.clip(0.01)
    return {name: float(shifts[index]) for index, name in enumerate(FEATURE_NAMES) if counts[:, index].all()}


def verdict_drift(traffic: Traffic, first: date, newest: date) -> dict[str, float]:
    """Each group's share of the newest day's sessions, and its change from the days since `first`."""
    today = traffic.daily_sessions.get(newest, Counter())
    before = sum((counts for day, counts in traffic.daily_sessions.items() if first <= day < newest), Counter[str]())
    if not today:
        return {}
    shares = {group: today[group] / today.total() for group in GROUPS}
    changes = {f"{group}_change": shares[group] - before[group] / before.total() for group in GROUPS if before}
    return {f"{group}_share": share for group, share in shares.items()} | changes
