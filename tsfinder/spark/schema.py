"""Arrow's schemas in Spark's terms."""

from functools import cache

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType


@cache
def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema)
