"""How a site's newest day differs from the days before it."""

import math
from collections import Counter
from datetime import date
from typing import Any

from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.report.traffic import GROUPS, Traffic


def feature_drift(newest: dict[str, Any], earlier: dict[str, Any]) -> dict[str, float]:
    """Each feature's change of mean, in pooled standard deviations. The arguments map names to mean and variance."""
    shifts = {}
    for name in FEATURE_NAMES:
        (mean, variance), (old_mean, old_variance) = newest[name], earlier[name]
        if mean is not None and old_mean is not None:
            shifts[name] = (mean - old_mean) / max(math.sqrt((variance + old_variance) / 2), 0.01)
    return shifts


def verdict_drift(traffic: Traffic, first: date, newest: date) -> dict[str, float]:
    """Each group's share of the newest day's sessions, and its change from the days since `first`."""
    today = traffic.daily_sessions.get(newest, Counter())
    before = sum((counts for day, counts in traffic.daily_sessions.items() if first <= day < newest), Counter[str]())
    if not today:
        return {}
    shares = {group: today[group] / today.total() for group in GROUPS}
    changes = {f"{group}_change": shares[group] - before[group] / before.total() for group in GROUPS if before}
    return {f"{group}_share": share for group, share in shares.items()} | changes
