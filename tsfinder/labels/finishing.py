"""The last step for a bucket of sessions: their context features, and the labels that rest on those."""

import numpy as np
import pyarrow as pa

from tsfinder.columns import Floats, flags
from tsfinder.config import Settings
from tsfinder.feature_set import CONTEXT_FEATURES
from tsfinder.features.context import compute_context
from tsfinder.features.history import Demand
from tsfinder.features.table import feature_hash
from tsfinder.labels.evidence import label_unlisted
from tsfinder.schemas import FEATURES, FINISHED_SESSION

_WITNESS = {"referrer": "trees", "status": "status_2xx_share"}
"""For each optional log field, a feature that is null without it."""


def with_context(bucket: pa.Table, demand: Demand | None, settings: Settings) -> pa.Table:
    """FINISHED_SESSION rows, from DESCRIBED_SESSION rows of whole /16 networks. A row with no id is only history.

    Those without features come first.
    """
    has_trace, is_new = flags(bucket["trace"].is_valid()), flags(bucket["session_id"].is_valid())
    bare = bucket.take(np.flatnonzero(~has_trace))
    parts = [bare.append_column("features", pa.nulls(len(bare), FINISHED_SESSION.field("features").type))]
    if demand and (wanted := is_new[has_trace]).any():
        traced = bucket.drop_columns(["own", "stripped"]).filter(has_trace)
        context = compute_context(traced, demand, settings.sessions.history_days)
        context = {name: values[wanted] for name, values in context.items()}
        parts.append(_finished(bucket.filter(has_trace & is_new), context, demand, settings))
    return pa.concat_tables(part.select(FINISHED_SESSION.names).cast(FINISHED_SESSION) for part in parts)


def _finished(sessions: pa.Table, context: dict[str, Floats], demand: Demand, settings: Settings) -> pa.Table:
    own = pa.Table.from_struct_array(sessions["own"])
    features = {name: own[name] for name in own.column_names}
    for feature in CONTEXT_FEATURES:
        unlogged = flags(own[_WITNESS[feature.needs]].is_null()) if feature.needs else False
        features[feature.name] = pa.array(context[feature.name], mask=unlogged | np.isnan(context[feature.name]))
    features |= {"feature_hash": pa.repeat(feature_hash(settings.sessions), len(own)), "stripped": sessions["stripped"]}
    columns = {name: sessions[name] for name in sessions.column_names}
    if settings.model.profile == "default":
        columns |= label_unlisted(sessions, context, demand, settings.sessions.all_extensions)
    columns["features"] = pa.table(features).select(FINISHED_SESSION.field("features").type.names).to_struct_array()
    return pa.table(columns)


def feature_rows(finished: pa.Table) -> pa.Table:
    """Rows of the features table, from what `with_context` returned."""
    finished = finished.slice(finished["features"].null_count)
    keys = FEATURES.schema.names[:5]
    return pa.table([*finished.select(keys).columns, *finished["features"].flatten()], FEATURES.schema.names)
