"""The model that `mlflow models serve` loads. MLflow runs this file as a script."""

import hashlib
from pathlib import Path
from typing import Any

import mlflow.models
import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PythonModel, PythonModelContext

import sed
from sed.inference.classifier_requests import handle_classifier_request
from sed.inference.detector_requests import handle_detector_request
from sed.tracking.ignored_inputs import check_no_ignored_inputs, watch_ignored_inputs
from sed.tracking.packaging import VERSION_FILE
from sed.tracking.signatures import LIST_COLUMN


class ClassifierResults(list[dict[str, Any]]):
    """As an array, it holds only the labels, which is what `mlflow.models.evaluate` takes from a classifier."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array([result["label"] for result in self], dtype or object)


def _read_model_version(model_path: Path) -> str:
    """Return `models:/NAME/VERSION`, or the SHA-256 of the model file if the model is not registered."""
    if (version_path := model_path.with_name(VERSION_FILE)).exists():
        return version_path.read_text(encoding="utf-8")
    with model_path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


class ServedModel(PythonModel):
    _skip_type_hint_validation = True  # the signature is given

    def load_context(self, context: PythonModelContext) -> None:
        self._model = sed.load(context.artifacts["model"])
        self._version = _read_model_version(Path(context.artifacts["model"]))
        watch_ignored_inputs()

    # MLflow reads a type hint on `model_input` as a schema.
    def predict(self, context, model_input, params=None) -> list[dict[str, Any]]:  # type: ignore[no-untyped-def]
        table = model_input if "audio" in model_input else model_input.rename(columns={LIST_COLUMN: "audio"})
        results: list[dict[str, Any]]
        try:
            # Beside `pcm`, a misspelled `state` would restart the stream with every chunk.
            check_no_ignored_inputs(allow_extra_columns="audio" in table and "pcm" not in table)
            if isinstance(self._model, sed.Classifier):
                results = ClassifierResults(handle_classifier_request(self._model, table.to_dict("records")))
            else:
                results = handle_detector_request(self._model, table.to_dict("records"), params or {})
        except sed.SedError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        for result in results:
            result["model_version"] = self._version
        return results


mlflow.models.set_model(ServedModel())
