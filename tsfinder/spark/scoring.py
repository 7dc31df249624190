"""Giving sessions their verdicts, in tasks."""

from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.model.stored import Model
from tsfinder.model.verdicts import judge
from tsfinder.schemas import VERDICTS
from tsfinder.spark.tables import spark_schema


def verdicts(
    sessions: DataFrame, features: DataFrame, model: Model | None, version: int | None, half_blind: Collection[str]
) -> DataFrame:
    shared = sessions.sparkSession.sparkContext.broadcast(model)
    inputs = features.select("session_id", F.struct("site", *FEATURE_NAMES, "gaps").alias("features"))

    def judge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from judge(pa.table(batch), shared.value, version, half_blind).to_batches()

    return sessions.join(inputs, "session_id", "left").mapInArrow(judge_batches, spark_schema(VERDICTS.schema))
