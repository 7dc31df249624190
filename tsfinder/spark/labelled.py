"""Features with labels: the rows that clients are made of."""

from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Floats, constant, decoded, flags, with_columns
from tsfinder.config import Settings, Training
from tsfinder.federated.dataset import Split
from tsfinder.labels.corrections import Corrections
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.schemas import CORRECTIONS, FEATURES, SESSIONS, TIME
from tsfinder.sessions.windows import Windows
from tsfinder.spark.contextualizing import SESSION_WEIGHT
from tsfinder.spark.parts import Buckets, Parts, by_start, has_rows, matching, paired, shuffled, site_of
from tsfinder.spark.predicates import starting
from tsfinder.spark.tables import Tables
from tsfinder.spark.timelines import Timeline, seconds_of, timelines

_EARLIEST = datetime.fromtimestamp(1, UTC)
"""A start that falls into every training period."""

POOL = "pooled"
POOL_SPLIT = Split(_EARLIEST, _EARLIEST)

_LABELS = ("visitor", "label", "label_source", "crawler_name")


def labelled_rows(
    tables: Tables, windows: Windows, settings: Settings, by_lists: bool = False
) -> tuple[Parts, dict[str, Split]]:
    """Each site's rows, sampled down to `training.max_sessions` for each client; and where its periods end."""
    period = starting(windows)
    corrections = Corrections([] if by_lists else tables.rows(CORRECTIONS))
    labels = tables.scan(SESSIONS, ["session_id", *_LABELS, "trace", *corrections.columns], period).map(_with_features)
    labels = labels.map(corrections.applied)
    if by_lists:
        buckets = Buckets.sized(tables.sizes(SESSIONS, period), tables.parallelism)
        labels = shuffled([labels], lambda part: np.asarray(part["visitor"]), buckets).map(_by_lists)
    labels = labels.map(lambda part: part.filter(pc.field("label").is_valid() & pc.field("has_features"))).filter(
        has_rows
    )
    lines = timelines(labels, "start")
    sizes = {site: own.rows for site, own in lines.items()}
    most = settings.training.max_sessions * settings.federated.clients_per_site

    def sampled(part: pa.Table) -> pa.Table:
        size = sizes.get(site_of(part), 0)
        return part if 0 < size <= most else part.filter(_lots(part["session_id"]) < (size and most / size))

    def join(pair: tuple[pa.Table, pa.Table | None]) -> pa.Table:
        own, features = pair
        assert features is not None
        rows = decoded(matching(own, features))
        # A correction is there to be learned from, so it never falls into the periods that are held out.
        start = pc.if_else(own["corrected"], pa.scalar(_EARLIEST, TIME), rows["start"])
        return with_columns(rows, {"start": start} | {name: own[name] for name in _LABELS})

    features = tables.scan(FEATURES, FEATURES.schema.names, period).map(sampled).filter(has_rows)
    stored = tables.sizes(FEATURES, period)
    weights = {site: int(SESSION_WEIGHT * stored[site] * min(1, most / size)) for site, size in sizes.items()}
    pairs = paired(labels.map(sampled).filter(has_rows), features, by_start, Buckets.sized(weights, tables.parallelism))
    return pairs.map(join), {site: _split(own, settings.training) for site, own in lines.items()}


def pooled(rows: Parts, splits: Mapping[str, Split]) -> Parts:
    """Every site's training sessions as those of the site POOL, to be split by POOL_SPLIT."""

    def pool(part: pa.Table) -> pa.Table:
        part = part.filter(seconds_of(part, "start") <= splits[site_of(part)].train_until.timestamp())
        start = pa.repeat(pa.scalar(_EARLIEST, TIME), len(part))
        return with_columns(part, {"site": constant(POOL, len(part)), "start": start})

    return rows.filter(lambda part: site_of(part) in splits).map(pool).filter(has_rows)


def _with_features(sessions: pa.Table) -> pa.Table:
    return decoded(sessions.drop_columns("trace")).append_column("has_features", sessions["trace"].is_valid())


def _by_lists(sessions: pa.Table) -> pa.Table:
    """Labelled as in the paper: a crawler if a list names its agent or its visitor ever asked for /robots.txt."""
    source, visitor = sessions["label_source"], np.asarray(sessions["visitor"])
    asked = np.isin(visitor, visitor[flags(pc.equal(source, ROBOTS_TXT))])
    cases = flags(pc.equal(source, OVERRIDE)), flags(pc.is_in(source, pa.array(AGENT_LISTS))) | asked, source.is_valid()
    label = pc.case_when(pc.make_struct(*cases), sessions["label"], CRAWLER, HUMAN)
    return with_columns(sessions, {"label": label})


def _split(timeline: Timeline, training: Training) -> Split:
    cuts = timeline.at(np.array([1 - training.test_share - training.validation_share, 1 - training.test_share]))
    return Split(*(datetime.fromtimestamp(cut, UTC) for cut in cuts.tolist()))


def _lots(session_ids: pa.ChunkedArray) -> Floats:
    """A number from 0 to 1 for each session. Its id is a hash in hexadecimal."""
    digits = pc.binary_join_element_wise("0x", pc.utf8_slice_codeunits(session_ids, 0, 8), "")
    return np.asarray(digits.cast(pa.int64())) / 16**8
