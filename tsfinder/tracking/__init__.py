"""Everything that touches MLflow. It is given settings, weights and aggregates: never an address, agent or URL."""

import os

# MLflow reads these as it is imported, and servers started from here inherit them.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
