"""Steps between Arrow and NumPy columns.

Log columns repeat themselves, so Python code runs once for each distinct value and Arrow spreads the results.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Bools = npt.NDArray[np.bool_]
Ints = npt.NDArray[np.int64]
Floats = npt.NDArray[np.floating[Any]]


def distinct(column: pa.Array) -> tuple[list[Any], Ints]:
    """The distinct values, None among them, and each row's index into those."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def map_distinct(column: pa.Array, function: Callable[[Any], Any], result: pa.DataType) -> pa.Array:
    """`function` of every row. For a struct `result` it returns tuples."""
    values, codes = distinct(column)
    return pa.array([function(value) for value in values], result).take(codes)


def flags(column: pa.Array) -> Bools:
    """A boolean column, with null as false."""
    return np.asarray(pc.fill_null(column, False))
