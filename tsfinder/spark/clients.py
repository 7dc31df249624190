"""Running the federation's clients as Spark tasks. Their sessions stay on the executors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, TaskContext

from tsfinder.federated.client import Answer, Failure, Task
from tsfinder.federated.dataset import Client, Dataset, Split
from tsfinder.spark import failures
from tsfinder.spark.parts import Buckets, Parts, shuffled, site_of


class Data(Protocol):
    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, content: bytes) -> Self: ...


class SparkClients:
    """Each client's sessions are scaled once, and cached in a partition of their own."""

    def __init__(
        self,
        rows: Parts,
        splits: Mapping[str, Split],
        per_site: int,
        make: Callable[[pa.Table], Data],
        kind: type[Data],
    ) -> None:
        """`rows` have `visitor`, and are of the sites in `splits`. `make` turns a client's into its `kind` of data."""
        self._kind = kind
        self._context, self.splits = rows.context, dict(splits)
        buckets = Buckets({site: range(n * per_site, (n + 1) * per_site) for n, site in enumerate(splits)})
        self._numbers = {
            Client(site, number - own.start if per_site > 1 else None): number
            for site, own in buckets.by_site.items()
            for number in own
        }

        def pack(own: pa.Table) -> tuple[int, bytes]:
            number = buckets.by_site[site_of(own)][own["visitor"][0].as_py() % per_site]
            return number, make(own).to_bytes()

        self._packed = shuffled([rows], lambda part: np.asarray(part["visitor"]), buckets).map(pack)
        self._packed.persist(StorageLevel.MEMORY_AND_DISK)

    def ask_all(self, task: Task[Answer]) -> dict[Client, Answer]:
        """The answer of each client that has any rows."""
        return self._job(dict.fromkeys(self._numbers, task), forgiving=False) if self._numbers else {}

    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        try:
            return self._job(tasks, forgiving=True)
        except failures.SPARK_ERRORS as error:
            if len(tasks) == 1:
                return dict.fromkeys(tasks, Failure(failures.explain(error)))
        # A process that dies takes the whole job with it. One job each shows whose it was.
        return {client: self.run({client: task})[client] for client, task in tasks.items()}

    def warm_up(self) -> None:
        """Has every worker import torch at once, and not one after another as the rounds reach them."""
        tasks = self._context.defaultParallelism
        self._context.parallelize(range(tasks), tasks).foreach(lambda _: import_module("tsfinder.model.fitting"))  # type: ignore[arg-type]

    def close(self) -> None:
        self._packed.unpersist()

    def _job(self, tasks: Mapping[Client, Task[Any]], forgiving: bool) -> dict[Client, Any]:
        work = {self._numbers[client]: (client, task, self.splits[client.site]) for client, task in tasks.items()}

        kind = self._kind

        def run_client(rows: Iterable[Any]) -> Iterator[tuple[Client, Any]]:
            for number, content in rows:
                client, task, split = work[number]
                try:
                    yield client, task.run(kind.from_bytes(content), split, _assigned_gpu())
                except Exception as error:
                    if not forgiving:
                        raise
                    yield client, Failure(f"{type(error).__name__}: {error}".splitlines()[0])

        return dict(self._context.runJob(self._packed, run_client, list(work)))


def detector_clients(rows: Parts, splits: Mapping[str, Split], per_site: int, from_evidence: bool) -> SparkClients:
    """`rows` are from spark/labelled.py."""
    return SparkClients(rows, splits, per_site, lambda own: Dataset.of(own, from_evidence), Dataset)


def _assigned_gpu() -> str | None:
    context = TaskContext.get()
    gpu = context.resources().get("gpu") if context else None
    return gpu.addresses[0] if gpu and gpu.addresses else None
