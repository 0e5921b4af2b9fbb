"""The model file, `Detector`, `Classifier` and `Stream`. Imports neither torch nor mlflow."""
