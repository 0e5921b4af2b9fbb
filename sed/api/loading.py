"""Loading a model by bundled name, path or MLflow URI."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import sed
from sed.errors import SedError
from sed.files import REGISTRY_DIRECTORY
from sed.inference.model_file import MLFLOW_MODEL_PATH, AnyModel, ClassifierModel, DetectorModel, read_model

if TYPE_CHECKING:
    from sed.inference.detector import Detector

BUNDLED = ("instant", "block")


def is_mlflow_uri(model: str | os.PathLike[str]) -> bool:
    """Return whether `model` is a `models:/` or `runs:/` URI."""
    return isinstance(model, str) and model.startswith(("models:/", "runs:/"))


def fetch_model(model: str | os.PathLike[str], tracking_uri: str | None = None) -> AnyModel:
    """Read the model file that `model` names, as `load` does, without creating an inference session."""
    if is_mlflow_uri(model):
        from sed.tracking.registry import Registry
        from sed.tracking.store import create_client

        return Registry(create_client(tracking_uri, create=False)).read_model(str(model))
    path = REGISTRY_DIRECTORY / f"{model}.sed" if model in BUNDLED else Path(model)
    if not path.exists():
        raise SedError(
            f"{model}: no such model; give `instant`, `block`, a path, or a URI like models:/sed-block@champion"
        )
    return read_model(path / MLFLOW_MODEL_PATH if (path / MLFLOW_MODEL_PATH).exists() else path)


def fetch_detector(model: str | os.PathLike[str], tracking_uri: str | None = None) -> DetectorModel:
    """Like `fetch_model`, but raise `SedError` for a classifier."""
    if isinstance(stored := fetch_model(model, tracking_uri), ClassifierModel):
        raise SedError(f"{model}: a classifier, which gives a whole clip one label; use `sedlab classify`")
    return stored


def fetch_classifier(model: str | os.PathLike[str], tracking_uri: str | None = None) -> ClassifierModel:
    """Like `fetch_model`, but raise `SedError` for a detector."""
    if isinstance(stored := fetch_model(model, tracking_uri), DetectorModel):
        raise SedError(f"{model}: a detector; use `sedlab detect`, or train a classifier with `--recipe resnet`")
    return stored


@overload
def load(model: Literal["instant", "block"] = ..., *, tracking_uri: str | None = ...) -> Detector: ...
@overload
def load(model: str | os.PathLike[str], *, tracking_uri: str | None = ...) -> Any: ...
def load(model: str | os.PathLike[str] = "instant", *, tracking_uri: str | None = None) -> Any:
    """Load a model for inference.

    Args:
        model: `instant` or `block` (bundled), the path of a model file or of an MLflow model, or a `models:/` or
            `runs:/` URI.
        tracking_uri: MLflow's store. The default is `MLFLOW_TRACKING_URI`, or `mlflow.db` in the current directory.

    Returns:
        A `Detector` or a `Classifier`.

    Raises:
        SedError: If there is no such model, or it is damaged.
    """
    stored = fetch_model(model, tracking_uri)
    try:
        return sed.Classifier(stored) if isinstance(stored, ClassifierModel) else sed.Detector(stored)
    except SedError as error:
        raise SedError(f"{model}: {error}") from None
