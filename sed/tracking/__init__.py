"""Runs, the registry and serving: the only importer of mlflow."""

import os

# These are read when mlflow is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # stdout is for the command's result
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
