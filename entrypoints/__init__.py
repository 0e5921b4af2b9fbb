"""The entry points of the MLflow project."""
