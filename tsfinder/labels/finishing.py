"""The last step for a bucket of sessions: their context features, and the labels that rest on those."""

import numpy as np
import pyarrow as pa

from tsfinder.columns import flags
from tsfinder.config import Settings
from tsfinder.feature_set import CONTEXT_FEATURES
from tsfinder.labels.evidence import label_unlisted
from tsfinder.schemas import FEATURES, FINISHED_SESSION
from tsfinder.sessions.context import compute_context
from tsfinder.sessions.history import Demand
from tsfinder.sessions.table import feature_hash

_WITNESS = {"referrer": "trees", "status": "status_2xx_share"}
"""For each optional log field, a feature that is null without it."""


def with_context(bucket: pa.Table, demand: Demand | None, settings: Settings) -> pa.Table:
    """FINISHED_SESSION rows, from DESCRIBED_SESSION rows of whole /16 networks. A row with no id is only history."""
    traced = bucket.filter(bucket["trace"].is_valid())
    bare = bucket.filter(bucket["trace"].is_null())
    parts = [bare.append_column("features", pa.nulls(len(bare), FINISHED_SESSION.field("features").type))]
    if demand and len(traced):
        context = compute_context(traced, demand, settings.sessions.history_days)
        own = pa.Table.from_struct_array(traced["own"])
        features = {name: own[name] for name in own.column_names}
        for feature in CONTEXT_FEATURES:
            unlogged = flags(own[_WITNESS[feature.needs]].is_null()) if feature.needs else False
            features[feature.name] = pa.array(np.where(unlogged, np.nan, context[feature.name]), from_pandas=True)
        features |= {
            "feature_hash": pa.repeat(feature_hash(settings.sessions), len(own)),
            "stripped": traced["stripped"],
        }
        columns = {name: traced[name] for name in traced.column_names}
        if settings.model.profile == "default":
            columns |= label_unlisted(traced, context, demand)
        columns["features"] = pa.table(features).select(FINISHED_SESSION.field("features").type.names).to_struct_array()
        parts.append(pa.table(columns))
    finished = pa.concat_tables(part.select(FINISHED_SESSION.names).cast(FINISHED_SESSION) for part in parts)
    return finished.filter(finished["session_id"].is_valid())


def feature_rows(finished: pa.Table) -> pa.Table:
    """Rows of the features table."""
    finished = finished.filter(finished["features"].is_valid())
    keys = FEATURES.schema.names[:5]
    return pa.table([*finished.select(keys).columns, *finished["features"].flatten()], FEATURES.schema.names)
