"""Features as table columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config, feature_set
from tsfinder.columns import Ints, holds
from tsfinder.features.session import compute_features
from tsfinder.features.traces import trace
from tsfinder.resources import ROBOTS_TXT
from tsfinder.sessions.requests import Requests
from tsfinder.sessions.splitting import Sessions
from tsfinder.sessions.trees import HostsOn


def feature_hash(settings: config.Sessions) -> str:
    """Names what the features mean. A model can score only features with the hash that it was trained on."""
    meaning = settings.gap_minutes, settings.visitor, settings.history_days, settings.extensions
    return config.digest(feature_set.REVISION, feature_set.FEATURE_NAMES, meaning)


def features_of(sessions: Sessions, hosts_on: HostsOn, settings: config.Sessions) -> dict[str, pa.Array]:
    """`own`, `stripped`, `trace` and `path_names` for each session. One of /robots.txt alone is null throughout.

    That request is a source of labels, so no feature may know of it.
    """
    visible, numbers = sessions.only(~holds(sessions.requests["path"], pc.equal, ROBOTS_TXT))
    requests = Requests.of(visible, hosts_on, settings.all_extensions)
    stripped, remaining = requests.stripped()
    copies = compute_features(stripped, settings.timezone).take(_rows(remaining, len(numbers)))
    traces = trace(requests, sessions.micros[sessions.first][numbers])
    columns = {"own": compute_features(requests, settings.timezone), "stripped": copies, **traces}
    rows = _rows(numbers, len(sessions.first))
    return {name: column.take(rows) for name, column in columns.items()}


def _rows(numbers: Ints, count: int) -> pa.Array:
    """For each of `count` sessions its place among `numbers`, or null."""
    position = np.full(count, -1)
    position[numbers] = np.arange(len(numbers))
    return pa.array(position, mask=position < 0)
