"""Wrappers that hide some of a client's sessions from its tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic

import numpy as np

from tsfinder.columns import Bools
from tsfinder.federated.client import Answer, Clients, Failure, Task
from tsfinder.federated.dataset import Client, Dataset, Split

SMALL_SITE = 200
"""The number of training sessions that a site is cut to."""

Hide = Callable[[Dataset, Split], Bools]


def withheld_families(data: Dataset, split: Split) -> Bools:
    """Selects the sessions of a third of the crawler names, the same names at every site."""
    return data.is_crawler & (data.family > 0) & (data.family % 3 == 1)


def all_but_withheld_families(data: Dataset, split: Split) -> Bools:
    return ~withheld_families(data, split)


def all_but_a_small_site(data: Dataset, split: Split) -> Bools:
    """Hides all but the test sessions and the latest SMALL_SITE training sessions."""
    hidden = np.zeros(len(data.start), bool)
    hidden[data.between(None, split.train_until)[:-SMALL_SITE]] = True
    hidden[data.between(split.train_until, split.validate_until)] = True
    return hidden


@dataclass(frozen=True)
class _Hiding(Generic[Answer]):
    task: Task[Answer]
    hide: Hide

    def run(self, data: Dataset, split: Split, gpu: str | None) -> Answer:
        return self.task.run(data.without(self.hide(data, split)), split, gpu)


@dataclass(frozen=True)
class View:
    clients: Clients
    hide: Mapping[str, Hide]
    """By site."""

    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        return self.clients.run(
            {c: _Hiding(t, self.hide[c.site]) if c.site in self.hide else t for c, t in tasks.items()}
        )
