"""The input and output columns that the registered models declare. Unity Catalog refuses a model without them.

Inputs have MLflow's type `Any`, because MLflow enforces every other type more strictly than the models need: `double`
refuses 64-bit integers, `string` a categorical column, and an array type a tuple. The examples show the usual types.
"""

from collections.abc import Collection, Iterable

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from tsfinder.feature_set import ADDED_FEATURES, FEATURE_NAMES
from tsfinder.model.stored import Model
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.resources import TYPES


def example_and_signature(model: Model | TypeModel) -> tuple[pd.DataFrame, ModelSignature]:
    """The example is one made-up row, so that nothing from the logs reaches MLflow."""
    if isinstance(model, TypeModel):
        example = pd.DataFrame([{"site": "default", "urls": ["/", "/logo.png"]}])
        return example, _signature(example.columns, optional={"site"}, outputs=TYPES)
    row = {
        "site": "default",
        "feature_hash": model.card.feature_hash,
        **dict.fromkeys(FEATURE_NAMES, 0.0),
        "gaps": [0.0, 1.5],
        "steps": [0, 0],
    }
    optional = {"site", "feature_hash", *(feature.name for feature in ADDED_FEATURES)}
    return pd.DataFrame([row]), _signature(row, optional, outputs=["score"])


def _signature(inputs: Iterable[str], optional: Collection[str], outputs: Iterable[str]) -> ModelSignature:
    """MLflow drops the columns that a signature leaves out, so it must name the optional ones too."""
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=name not in optional) for name in inputs]),
        Schema([ColSpec("double", name) for name in outputs]),
    )
