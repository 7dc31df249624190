"""Running the federation's clients as Spark tasks. Their sessions stay on the executors."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from tsfinder.federated.client import Answer, Failure, Task
from tsfinder.federated.dataset import Client, Dataset, Split
from tsfinder.spark import arrow, failures
from tsfinder.spark.arrow import Parcel, Parcels
from tsfinder.spark.timelines import of_site


class Data(Protocol):
    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, content: bytes) -> Self: ...


class SparkClients:
    """Each client's sessions are scaled once, and cached as one row."""

    def __init__(
        self,
        rows: DataFrame,
        splits: Mapping[str, Split],
        per_site: int,
        make: Callable[[pa.Table], Data],
        kind: type[Data],
    ) -> None:
        """`rows` have `visitor`, and are of the sites in `splits`. `make` turns a client's into its `kind` of data."""
        self._kind, self.splits = kind, dict(splits)
        clients = [Client(site, share if per_site > 1 else None) for site in splits for share in range(per_site)]
        self._numbers = {client: number for number, client in enumerate(clients)}
        number = of_site({site: n * per_site for n, site in enumerate(splits)}) + sql.pmod("visitor", sql.lit(per_site))
        self._packed = arrow.from_groups(
            rows, number, len(clients) or 1, lambda part: [Parcel("", part["bucket"][0].as_py(), make(part).to_bytes())]
        ).persist()

    def ask_all(self, task: Task[Answer]) -> dict[Client, Answer]:
        """The answer of each client that has any rows."""
        return self._job(dict.fromkeys(self._numbers, task), forgiving=False) if self._numbers else {}

    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        try:
            return self._job(tasks, forgiving=True)
        except failures.SPARK_ERRORS as error:
            if len(tasks) == 1:
                return dict.fromkeys(tasks, Failure(failures.explain(error)))
        # A process that dies takes the whole job with it. One job for each client shows whose it was.
        return {client: self.run({client: task})[client] for client, task in tasks.items()}

    def close(self) -> None:
        self._packed.unpersist()

    def _job(self, tasks: Mapping[Client, Task[Any]], forgiving: bool) -> dict[Client, Any]:
        work, kind = {self._numbers[c]: (c, task, self.splits[c.site]) for c, task in tasks.items()}, self._kind

        def run_client(number: int, content: bytes) -> Parcels:
            client, task, split = work[number]
            try:
                answer = task.run(kind.from_bytes(content), split, _assigned_gpu())
            except Exception as error:
                if not forgiving:
                    raise
                answer = Failure(f"{type(error).__name__}: {error}".splitlines()[0])
            return [Parcel("", number, (client, answer))]

        answers = dict(arrow.collected(arrow.from_each(self._packed.where(sql.col("bucket").isin(*work)), run_client)))
        return {client: answers[client] for client in tasks if client in answers}


def detector_clients(rows: DataFrame, splits: Mapping[str, Split], per_site: int, from_evidence: bool) -> SparkClients:
    """`rows` are from spark/labelled.py."""
    return SparkClients(rows, splits, per_site, lambda part: Dataset.of(part, from_evidence), Dataset)


def _assigned_gpu() -> str | None:
    context = TaskContext.get()
    gpu = context.resources().get("gpu") if context else None
    return gpu.addresses[0] if gpu and gpu.addresses else None
