"""The model as `mlflow.pyfunc` loads it. Every registered version keeps a copy of this file, so it stays this thin."""

from mlflow.models import set_model

from tsfinder.tracking.serving import Scorer

set_model(Scorer())
