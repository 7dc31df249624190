"""Features with labels: the rows that clients are made of."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Floats, Ints, constant, decoded, flags
from tsfinder.config import Settings
from tsfinder.federated.dataset import Split
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.schemas import FEATURES, SESSIONS
from tsfinder.sessions.windows import Windows
from tsfinder.spark.contextualizing import SESSION_WEIGHT
from tsfinder.spark.parts import Buckets, Parts, by_start, matching, paired, shuffled, site_of
from tsfinder.spark.predicates import starting
from tsfinder.spark.tables import Tables

POOL = "pooled"
POOL_SPLIT = Split(datetime.fromtimestamp(1, UTC), datetime.fromtimestamp(1, UTC))

_LABELS = ("visitor", "label", "label_source", "crawler_name")


def labelled_rows(
    tables: Tables, windows: Windows, settings: Settings, by_lists: bool = False
) -> tuple[Parts, dict[str, Split]]:
    """Each site's rows, sampled down to `training.max_sessions` for each client; and where its periods end."""
    period = starting(windows)
    labels = tables.scan(SESSIONS, ["session_id", *_LABELS, "trace"], period).map(_with_features)
    if by_lists:
        buckets = Buckets.sized(tables.sizes(SESSIONS, period), tables.parallelism)
        labels = shuffled([labels], lambda part: np.asarray(part["visitor"]), buckets).map(_by_lists)
    labels = labels.map(lambda part: part.filter(pc.field("label").is_valid() & pc.field("has_features"))).filter(len)
    splits, sizes = _splits(labels, settings)
    most = settings.training.max_sessions * settings.federated.clients_per_site

    def sampled(part: pa.Table) -> pa.Table:
        size = sizes.get(site_of(part), 0)
        return part if 0 < size <= most else part.filter(_lots(part["session_id"]) < (size and most / size))

    def join(pair: tuple[pa.Table, pa.Table | None]) -> pa.Table:
        own, features = pair
        assert features is not None
        rows = decoded(matching(own, features))
        return pa.table([*rows.columns, *(own[name] for name in _LABELS)], [*rows.column_names, *_LABELS])

    features = tables.scan(FEATURES, FEATURES.schema.names, period).map(sampled).filter(len)
    stored = tables.sizes(FEATURES, period)
    weights = {site: int(SESSION_WEIGHT * stored[site] * min(1, most / size)) for site, size in sizes.items()}
    pairs = paired(labels.map(sampled).filter(len), features, by_start, Buckets.sized(weights, tables.parallelism))
    return pairs.map(join), splits


def pooled(rows: Parts, splits: Mapping[str, Split]) -> Parts:
    """Every site's training sessions as those of the site POOL, to be split by POOL_SPLIT."""

    def pool(part: pa.Table) -> pa.Table:
        part = part.filter(_seconds(part) <= splits[site_of(part)].train_until.timestamp())
        start = pa.repeat(pa.scalar(POOL_SPLIT.train_until, part["start"].type), len(part))
        part = part.drop_columns(["site", "start"])
        return part.append_column("site", constant(POOL, len(start))).append_column("start", start)

    return rows.filter(lambda part: site_of(part) in splits).map(pool).filter(len)


def _with_features(sessions: pa.Table) -> pa.Table:
    return decoded(sessions.drop_columns("trace")).append_column("has_features", sessions["trace"].is_valid())


def _by_lists(sessions: pa.Table) -> pa.Table:
    """Labelled as in the paper: a crawler if a list names its agent or its visitor ever asked for /robots.txt."""
    source, visitor = sessions["label_source"], np.asarray(sessions["visitor"])
    asked = np.isin(visitor, visitor[flags(pc.equal(source, ROBOTS_TXT))])
    cases = flags(pc.equal(source, OVERRIDE)), flags(pc.is_in(source, pa.array(AGENT_LISTS))) | asked, source.is_valid()
    label = pc.case_when(pc.make_struct(*cases), sessions["label"], CRAWLER, HUMAN)
    return sessions.drop_columns("label").append_column("label", label)


def _splits(labels: Parts, settings: Settings) -> tuple[dict[str, Split], dict[str, int]]:
    """From each site's sessions by second."""
    by_site = defaultdict(list)
    for site, own in labels.map(lambda part: (site_of(part), np.unique(_seconds(part), return_counts=True))).collect():
        by_site[site].append(own)
    training, splits, sizes = settings.training, {}, {}
    shares = np.array([1 - training.test_share - training.validation_share, 1 - training.test_share])
    for site, own in sorted(by_site.items()):
        seconds, counts = np.concatenate(own, axis=1)
        order = np.argsort(seconds)
        sizes[site] = int(counts.sum())
        cuts = seconds[order][np.searchsorted(np.cumsum(counts[order]), shares * (sizes[site] - 1), "right")]
        splits[site] = Split(*(datetime.fromtimestamp(cut, UTC) for cut in cuts.tolist()))
    return splits, sizes


def _seconds(sessions: pa.Table) -> Ints:
    return np.asarray(sessions["start"].cast(pa.int64())) // 1_000_000


def _lots(session_ids: pa.ChunkedArray) -> Floats:
    """A number from 0 to 1 for each session. Its id is a hash in hexadecimal."""
    digits = pc.binary_join_element_wise("0x", pc.utf8_slice_codeunits(session_ids, 0, 8), "")
    return np.asarray(digits.cast(pa.int64())) / 16**8
