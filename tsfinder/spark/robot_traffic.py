"""The request-type predictor's data, in tasks: robots' windows, their favourite resources, and cache replays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from tsfinder.config import Settings
from tsfinder.federated.dataset import Split
from tsfinder.labels.label import CRAWLER
from tsfinder.prefetch import popularity, replay, samples
from tsfinder.prefetch.predictor import Resource, TypeModel
from tsfinder.prefetch.samples import cut_windows
from tsfinder.schemas import REQUESTS, TIME
from tsfinder.sessions.windows import Window, Windows
from tsfinder.spark import arrow
from tsfinder.spark.arrow import Parcel
from tsfinder.spark.judged import judged_requests
from tsfinder.spark.tables import Tables
from tsfinder.spark.timelines import of_site, timelines
from tsfinder.storage.parts import site_of
from tsfinder.storage.periods import during
from tsfinder.verdicts.decision import DECLARED

TRAINING_SHARE = 0.7

_WINDOW = pa.schema(
    {"site": pa.string(), "visitor": pa.int64(), "start": TIME, "ts": TIME}
    | {"place": pa.int64(), "window": pa.list_(pa.int8()), "target": pa.int8()}
)


@contextmanager
def window_rows(tables: Tables, windows: Windows, settings: Settings) -> Iterator[tuple[DataFrame, dict[str, Split]]]:
    """Each site's windows, from a sample of its sessions if they are too many, and the time up to which they train."""
    extensions = settings.sessions.all_extensions
    buckets = arrow.task_count(tables.read(REQUESTS, during(windows)).count(), arrow.BUCKET_ROWS, 1)
    robots = _robot_requests(tables, windows, settings, samples.COLUMNS)
    cut = arrow.from_groups(robots, sql.col("visitor"), buckets, lambda p: [Parcel("", 0, cut_windows(p, extensions))])
    with arrow.kept(arrow.unpacked(cut, _WINDOW)) as rows:
        lines, most = timelines(rows, "ts"), settings.prefetch.max_windows
        seconds = {site: line.at(np.array([TRAINING_SHARE]))[0] for site, line in lines.items()}
        cuts = {site: datetime.fromtimestamp(second, UTC) for site, second in seconds.items()}
        lot = sql.pmod(sql.xxhash64("start"), sql.lit(2**30)) / 2**30
        sampled = rows.where(lot < of_site({site: most / line.rows for site, line in lines.items()}))
        yield sampled, {site: Split(time, time) for site, time in cuts.items()}


def favourites(tables: Tables, windows: Windows, settings: Settings) -> dict[str, list[Resource]]:
    count = arrow.summarising(lambda part: popularity.count_fetches(part, settings.sessions.all_extensions))
    counted = arrow.from_parts(_robot_requests(tables, windows, settings, popularity.COLUMNS), count)
    return {site: popularity.most_fetched(parts) for site, parts in arrow.by_site_summaries(counted).items()}


def replays(
    tables: Tables, windows: Windows, splits: Mapping[str, Split], model: TypeModel, settings: Settings
) -> dict[str, dict[str, Any]]:
    """For each site, up to `prefetch.replay_requests` from the end of its training, with as many before as history."""
    cuts, around = {site: split.train_until.timestamp() for site, split in splits.items()}, {}
    for site, line in timelines(tables.read(REQUESTS, during({site: windows[site] for site in cuts})), "ts").items():
        before = line.running[np.searchsorted(line.seconds, cuts[site], "right") - 1]
        ends = line.at(((before + np.array([-1, 1]) * settings.prefetch.replay_requests) / line.rows).clip(0, 1))
        around[site] = [Window(*(datetime.fromtimestamp(end, UTC) for end in ends + np.array([0, 1])))]

    def run(requests: pa.Table) -> dict[str, Any]:
        gap = settings.sessions.gap_minutes * 60
        return replay.replay(replay.trace_of(requests, cuts[site_of(requests)], model, gap))

    requests = judged_requests(tables, around, settings.sessions.visitor, replay.COLUMNS, replay.OF_VERDICT)
    number = of_site({site: n for n, site in enumerate(around)})
    return dict(arrow.collected(arrow.from_groups(requests, number, len(around), arrow.summarising(run))))


def _robot_requests(tables: Tables, windows: Windows, settings: Settings, columns: tuple[str, ...]) -> DataFrame:
    column, value = ("basis", DECLARED) if settings.prefetch.robots == "declared" else ("verdict", CRAWLER)
    judged = judged_requests(tables, windows, settings.sessions.visitor, columns, [column, "start"])
    return judged.where(sql.col(column) == value)
