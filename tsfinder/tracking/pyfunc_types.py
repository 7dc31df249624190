"""The request-type model as `mlflow.pyfunc` loads it. Every registered version keeps a copy of this file."""

from mlflow.models import set_model

from tsfinder.tracking.serving import TypeScorer

set_model(TypeScorer())
