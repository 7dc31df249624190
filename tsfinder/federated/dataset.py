"""One client's labelled sessions, split by time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors.numpy import load, save

from tsfinder.columns import Bools, Ints, flags
from tsfinder.labels.label import CRAWLER
from tsfinder.model.inputs import Inputs


@dataclass(frozen=True)
class Client:
    site: str
    bucket: int | None
    """Which stable share of the site's visitors; None for all of them."""

    @property
    def name(self) -> str:
        return self.site if self.bucket is None else f"{self.site}/{self.bucket}"


@dataclass(frozen=True)
class Split:
    """A site's sessions train up to the first time, validate up to the second, and test after it."""

    train_until: datetime
    validate_until: datetime


@dataclass(frozen=True)
class Census:
    """A client's training sessions, by label."""

    crawlers: int
    humans: int


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs
    is_crawler: Bools
    start: Ints
    """Seconds since 1970."""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """From features with `label`. Sorting makes training independent of how the rows were partitioned."""
        rows = rows.sort_by([("start", "ascending"), ("session_id", "ascending")])
        start = np.asarray(rows["start"].cast(pa.int64())) // 1_000_000
        return cls(Inputs.of(rows), flags(pc.equal(rows["label"], CRAWLER)), start)

    def between(self, after: datetime | None, until: datetime | None) -> Ints:
        low, high = after.timestamp() if after else -np.inf, until.timestamp() if until else np.inf
        return np.flatnonzero((self.start > low) & (self.start <= high))

    def census(self, split: Split) -> Census:
        labels = self.is_crawler[self.between(None, split.train_until)]
        return Census(int(labels.sum()), int((~labels).sum()))

    def balanced(self, rows: Ints, ratio: str, seed: int) -> Ints:
        """All of the rarer class, and a sample of the other. A client with one class has nothing to balance."""
        rare, common = sorted((rows[self.is_crawler[rows]], rows[~self.is_crawler[rows]]), key=len)
        if ratio == "none" or not len(rare):
            return rows
        kept = np.random.default_rng(seed).permutation(common)[: round(len(rare) * float(ratio.partition(":")[2]))]
        return np.sort(np.concatenate([rare, kept]))

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self.inputs, name) for name in ("features", "steps", "lengths")}
        return save({**arrays, "is_crawler": self.is_crawler, "start": self.start})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = load(content)
        return cls(
            Inputs(arrays["features"], arrays["steps"], arrays["lengths"]), arrays["is_crawler"], arrays["start"]
        )
