"""Clients in this process, with generated sessions."""

from datetime import UTC, datetime
from functools import cache

import pyarrow as pa

from tests.parsing import features_from, sessions_from
from tsfinder.config import Labels
from tsfinder.demo import FIRST_DAY, day_of_logs
from tsfinder.federated.dataset import Dataset, Split
from tsfinder.labels.labeller import Labeller
from tsfinder.sessions.table import describe

SPLIT = Split(datetime(2026, 3, 2, 16, tzinfo=UTC), datetime(2026, 3, 2, 19, tzinfo=UTC))


@cache
def dataset(site, visits=300):
    log = day_of_logs(site, FIRST_DAY, visits)
    sessions = sessions_from(log)
    features = features_from(log, [f"{site}.example"])
    columns = (
        describe(sessions) | Labeller(Labels()).of_sessions(sessions) | {n: features[n] for n in features.schema.names}
    )
    return Dataset.of(pa.table(columns).filter(features["gaps"].is_valid()))


class LocalClients:
    """`meddle` may replace a client's answer. Every task and answer is kept."""

    def __init__(self, meddle=lambda client, answer: answer):
        self.meddle, self.calls = meddle, []

    def run(self, tasks):
        answers = {c: self.meddle(c, task.run(dataset(c.site), SPLIT, None)) for c, task in tasks.items()}
        self.calls.append((dict(tasks), answers))
        return answers


def same_weights(left, right):
    return left.keys() == right.keys() and all((left[name] == right[name]).all() for name in left)
