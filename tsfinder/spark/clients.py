"""Running the federation's clients as Spark tasks. Their sessions stay on the executors."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tsfinder.config import Settings
from tsfinder.federated.client import Answer, Failure, Task
from tsfinder.federated.dataset import Census, Client, Dataset, Split
from tsfinder.spark import failures

_PACKED = "number int, dataset binary"


class _Count:
    def run(self, data: Dataset, split: Split, gpu: str | None) -> Census:
        return data.census(split)


class SparkClients:
    """Each client's sessions are scaled once, and cached in a partition of their own."""

    def __init__(self, rows: DataFrame, settings: Settings, from_evidence: bool, split: Split | None = None) -> None:
        """`rows` are from spark/labelled.py. Without a `split`, each site's comes from the settings' shares."""
        self._context = rows.sparkSession.sparkContext
        training, buckets = settings.training, settings.federated.clients_per_site
        shares = [1 - training.test_share - training.validation_share, 1 - training.test_share]
        cuts = F.percentile(F.unix_seconds("start"), F.lit(shares)).alias("cuts")
        sites = sorted(rows.groupBy("site").agg(cuts, F.count("*").alias("sessions")).collect())
        self.splits = {
            row.site: split or Split(*(datetime.fromtimestamp(int(cut), UTC) for cut in row.cuts)) for row in sites
        }
        clients = [Client(row.site, bucket if buckets > 1 else None) for row in sites for bucket in range(buckets)]
        self._numbers = {client: number for number, client in enumerate(clients)}
        if not clients:
            return

        def by_site(values: Iterable[float]) -> Any:
            pairs = zip(self.splits, values, strict=True)
            return F.create_map(*(F.lit(item) for pair in pairs for item in pair))[F.col("site")]

        kept_share = by_site(training.max_sessions * buckets / row.sessions for row in sites)
        sampled = rows.where(F.pmod(F.xxhash64("session_id"), F.lit(1 << 30)) < kept_share * (1 << 30))
        number = (by_site(range(0, len(clients), buckets)) + F.pmod("visitor", F.lit(buckets))).cast("int")
        grouped = sampled.withColumn("number", number).repartitionById(len(clients), "number").groupBy("number")

        def pack(own: pa.Table) -> pa.Table:
            return pa.table({"number": own["number"][:1], "dataset": [Dataset.of(own, from_evidence).to_bytes()]})

        self._packed = grouped.applyInArrow(pack, _PACKED).rdd.persist(StorageLevel.MEMORY_AND_DISK)

    def census(self) -> dict[Client, Census]:
        """Of the clients that have any sessions."""
        return self._job({client: _Count() for client in self._numbers}, forgiving=False) if self._numbers else {}

    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        try:
            return self._job(tasks, forgiving=True)
        except failures.SPARK_ERRORS as error:
            if len(tasks) == 1:
                return dict.fromkeys(tasks, Failure(failures.explain(error)))
        # A process that dies takes the whole job with it. One job each shows whose it was.
        return {client: self.run({client: task})[client] for client, task in tasks.items()}

    def close(self) -> None:
        if self._numbers:
            self._packed.unpersist()

    def _job(self, tasks: Mapping[Client, Task[Any]], forgiving: bool) -> dict[Client, Any]:
        work = {self._numbers[client]: (client, task, self.splits[client.site]) for client, task in tasks.items()}

        def run_client(rows: Iterable[Any]) -> Iterator[tuple[Client, Any]]:
            for number, content in rows:
                client, task, split = work[number]
                try:
                    yield client, task.run(Dataset.from_bytes(bytes(content)), split, _assigned_gpu())
                except Exception as error:
                    if not forgiving:
                        raise
                    yield client, Failure(f"{type(error).__name__}: {error}".splitlines()[0])

        return dict(self._context.runJob(self._packed, run_client, list(work)))


def _assigned_gpu() -> str | None:
    context = TaskContext.get()
    gpu = context.resources().get("gpu") if context else None
    return gpu.addresses[0] if gpu and gpu.addresses else None
