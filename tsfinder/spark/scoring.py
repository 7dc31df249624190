"""Giving sessions their verdicts, in tasks."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.model.verdicts import Judge
from tsfinder.schemas import VERDICTS
from tsfinder.spark.tables import spark_schema


def verdicts(sessions: DataFrame, features: DataFrame, judge: Judge) -> DataFrame:
    shared = sessions.sparkSession.sparkContext.broadcast(judge)
    inputs = features.select("session_id", F.struct("site", *FEATURE_NAMES, "gaps", "steps").alias("features"))

    def judge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from shared.value.verdicts(pa.table(batch)).to_batches()

    return (
        sessions.drop("trace")
        .join(inputs, "session_id", "left")
        .mapInArrow(judge_batches, spark_schema(VERDICTS.schema))
    )
