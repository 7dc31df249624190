"""Features as table columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config, feature_set
from tsfinder.actors.visits import describe_visits
from tsfinder.columns import DAY_MICROS, Floats, Ints, flags, holds
from tsfinder.features.session import compute_features
from tsfinder.features.traces import network_keys, trace
from tsfinder.resources import ROBOTS_TXT
from tsfinder.schemas import FEATURES
from tsfinder.sessions.requests import Requests
from tsfinder.sessions.splitting import Sessions
from tsfinder.sessions.trees import HostsOn

_WITNESS = {"referrer": "trees", "status": "status_2xx_share"}
"""For each optional log field, a feature that is null without it."""


def feature_hash(settings: config.Sessions) -> str:
    """Names what the features mean. A model can score only features with the hash that it was trained on."""
    meaning = settings.gap_minutes, settings.visitor, settings.history_days, settings.extensions
    return config.digest(feature_set.REVISION, feature_set.REQUIRED_NAMES, meaning)


def features_of(sessions: Sessions, hosts_on: HostsOn, settings: config.Sessions) -> dict[str, pa.Array]:
    """The columns of DESCRIBED_SESSION that features rest on. A session of /robots.txt alone has no features.

    That request is a source of labels, so no feature may know of it.
    """
    visible, numbers = sessions.only(~holds(sessions.requests["path"], pc.equal, ROBOTS_TXT))
    requests = Requests.of(visible, hosts_on, settings.all_extensions)
    stripped, remaining = requests.stripped()
    copies = compute_features(stripped, settings.timezone).take(_rows(remaining, len(numbers)))
    address, network, region = network_keys(sessions.requests["client_ip"].take(sessions.first))
    first_days = sessions.micros[sessions.first][numbers] // DAY_MICROS
    on_first_day = visible.micros // DAY_MICROS == first_days[visible.number]
    traces = trace(requests, on_first_day, region.take(numbers)) | describe_visits(requests, on_first_day)
    columns = {"own": compute_features(requests, settings.timezone), "stripped": copies, **traces}
    rows = _rows(numbers, len(sessions.first))
    return {name: column.take(rows) for name, column in columns.items()} | {"address": address, "network": network}


def feature_rows(sessions: pa.Table, context: dict[str, Floats], settings: config.Sessions) -> pa.Table:
    """Rows of the features table, from DESCRIBED_SESSION rows that have a trace."""
    own = pa.Table.from_struct_array(sessions["own"])
    columns = {name: table[name] for table in (sessions, own) for name in table.column_names}
    for feature in (*feature_set.CONTEXT_FEATURES, *feature_set.ADDED_FEATURES):
        unlogged = flags(own[_WITNESS[feature.needs]].is_null()) if feature.needs else False
        columns[feature.name] = pa.array(context[feature.name], mask=unlogged | np.isnan(context[feature.name]))
    columns["feature_hash"] = pa.repeat(feature_hash(settings), len(own))
    return pa.table(columns).select(FEATURES.schema.names)


def _rows(numbers: Ints, count: int) -> pa.Array:
    """For each of `count` sessions its place among `numbers`, or null."""
    position = np.full(count, -1)
    position[numbers] = np.arange(len(numbers))
    return pa.array(position, mask=position < 0)
