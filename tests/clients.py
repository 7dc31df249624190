"""Clients in this process, with generated sessions."""

from datetime import UTC, datetime
from functools import cache

from tests.parsing import finished_from
from tsfinder.demo import FIRST_DAY, day_of_logs
from tsfinder.federated.dataset import Dataset, Split

SPLIT = Split(datetime(2026, 3, 2, 16, tzinfo=UTC), datetime(2026, 3, 2, 19, tzinfo=UTC))


@cache
def dataset(site, visits=300, from_evidence=False):
    profile = "model.profile=default" if from_evidence else "model.profile=paper"
    rows = finished_from(day_of_logs(site, FIRST_DAY, visits), [f"{site}.example"], (profile,))
    return Dataset.of(rows.filter(rows["label"].is_valid()), from_evidence)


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
