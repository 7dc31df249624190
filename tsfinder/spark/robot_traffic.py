"""The request-type predictor's data, in tasks: robots' windows, their favourite resources, and cache replays."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import holds
from tsfinder.config import Settings
from tsfinder.federated.dataset import Split
from tsfinder.labels.label import CRAWLER
from tsfinder.prefetch import popularity, replay, samples
from tsfinder.prefetch.predictor import Resource, TypeModel
from tsfinder.schemas import REQUESTS
from tsfinder.sessions.windows import Window, Windows
from tsfinder.spark.judged import judged_requests
from tsfinder.spark.parts import Buckets, Parts, by_start, has_rows, shuffled, site_of, summaries_by_site
from tsfinder.spark.predicates import during
from tsfinder.spark.tables import Tables
from tsfinder.spark.timelines import timelines
from tsfinder.verdicts.decision import DECLARED

TRAINING_SHARE = 0.7


def robot_requests(tables: Tables, windows: Windows, settings: Settings) -> Parts:
    """A part holds whole visitors."""
    column, value = ("basis", DECLARED) if settings.prefetch.robots == "declared" else ("verdict", CRAWLER)
    columns = [*samples.COLUMNS, *popularity.COLUMNS]
    judged = judged_requests(tables, windows, settings.sessions.visitor, columns, [column, "start"])
    return judged.map(lambda part: part.filter(holds(part[column], pc.equal, value))).filter(has_rows)


def window_rows(robots: Parts, settings: Settings) -> tuple[Parts, dict[str, Split]]:
    """Each site's windows, from a sample of its sessions if they are too many; and the time up to which they train."""
    extensions = settings.sessions.all_extensions
    rows = robots.map(lambda part: samples.cut_windows(part, extensions)).filter(has_rows)
    lines, most = timelines(rows, "ts"), settings.prefetch.max_windows
    cuts = {site: datetime.fromtimestamp(own.at(np.array([TRAINING_SHARE]))[0], UTC) for site, own in lines.items()}
    shares = {site: most / own.rows for site, own in lines.items()}
    sampled = rows.map(lambda part: part.filter(by_start(part) / 2**31 < shares[site_of(part)])).filter(has_rows)
    return sampled, {site: Split(cut, cut) for site, cut in cuts.items()}


def favourites(robots: Parts, settings: Settings) -> dict[str, list[Resource]]:
    extensions = settings.sessions.all_extensions
    counted = summaries_by_site(robots, lambda part: popularity.count_fetches(part, extensions))
    return {site: popularity.most_fetched(parts) for site, parts in counted.items()}


def replays(
    tables: Tables, windows: Windows, splits: Mapping[str, Split], model: TypeModel, settings: Settings
) -> dict[str, dict[str, Any]]:
    """For each site, up to `prefetch.replay_requests` from the end of its training, with as many before as history."""
    cuts, around = {site: split.train_until.timestamp() for site, split in splits.items()}, {}
    for site, line in timelines(
        tables.scan(REQUESTS, [], during({site: windows[site] for site in cuts})), "ts"
    ).items():
        before = line.running[np.searchsorted(line.seconds, cuts[site], "right") - 1]
        ends = line.at(((before + np.array([-1, 1]) * settings.prefetch.replay_requests) / line.rows).clip(0, 1))
        around[site] = [Window(*(datetime.fromtimestamp(end, UTC) for end in ends + np.array([0, 1])))]

    def run(requests: pa.Table) -> tuple[str, dict[str, Any]]:
        site = site_of(requests)
        return site, replay.replay(replay.trace_of(requests, cuts[site], model, settings.sessions.gap_minutes * 60))

    requests = judged_requests(tables, around, settings.sessions.visitor, replay.COLUMNS, replay.OF_VERDICT)
    one_each = Buckets.sized(dict.fromkeys(around, 0), 1)
    return dict(shuffled([requests], lambda part: np.zeros(len(part), np.int64), one_each).map(run).collect())
