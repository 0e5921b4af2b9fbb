"""A model as a directory that MLflow can serve anywhere."""

import base64
import io
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import numpy as np
import soundfile
from mlflow import MlflowClient
from mlflow.models import Model

from sed.inference.model_file import MLFLOW_MODEL_PATH, AnyModel, DetectorModel
from sed.tracking.signatures import CLASSIFIER_SIGNATURE, DETECTOR_SIGNATURE

VERSION_FILE = "version.txt"  # beside the model file; it holds `models:/NAME/VERSION`
_PACKAGE = Path(__file__).parents[1]
# Listed, never inferred: inference would name `sed`, which on PyPI is an unrelated package.
_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime", "pydantic", "safetensors", "soundfile", "soxr")


def list_requirements(model: AnyModel) -> list[str]:
    """Return the pinned packages that serving `model` needs."""
    if isinstance(model, DetectorModel):
        extras = {"numba": model.info.front_end.name in ("auditory", "thesis")}
    else:
        members = [member for member in model.info.members if member.weight]
        extras = {
            "scipy": any(member.network == "ivector" for member in members),
            "opensmile": any(member.front_end.name.startswith("smile") for member in members),
        }
    extras["av"] = find_spec("av") is not None
    return [f"{name}=={version(name)}" for name in (*_REQUIREMENTS, *filter(extras.get, extras))]


def _create_example_audio() -> str:
    """Return a quarter of a second of a 440 Hz tone, as a WAV file in base64."""
    soundfile.write(file := io.BytesIO(), 0.5 * np.sin(2 * np.pi * 440 / 8000 * np.arange(2000)), 8000, format="WAV")
    return base64.b64encode(file.getvalue()).decode()


def save_mlflow_model(
    model: AnyModel, directory: Path, *, model_id: str | None = None, run_id: str | None = None
) -> None:
    """Write an MLflow model from code, with a copy of this package, so that nothing is pickled."""
    import pandas

    with TemporaryDirectory() as temporary:
        model_path, code = Path(temporary, MLFLOW_MODEL_PATH.name), Path(temporary, _PACKAGE.name)
        model.save(model_path)
        shutil.copytree(_PACKAGE, code, ignore=shutil.ignore_patterns("__pycache__", "registry"))
        mlflow.pyfunc.save_model(
            directory,
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            python_model=str(code / "tracking" / "serving.py"),
            artifacts={"model": str(model_path)},
            code_paths=[str(code)],
            signature=DETECTOR_SIGNATURE if isinstance(model, DetectorModel) else CLASSIFIER_SIGNATURE,
            input_example=pandas.DataFrame({"audio": [_create_example_audio()]}),
            pip_requirements=list_requirements(model),
            metadata={"labels": model.info.labels, "classes": list(model.info.classes)},
        )
    if model.version_uri:
        (directory / MLFLOW_MODEL_PATH).with_name(VERSION_FILE).write_text(model.version_uri, encoding="utf-8")


def log_version_file(client: MlflowClient, model_id: str, version_uri: str) -> None:
    """Add the file from which a served logged model knows its registered version."""
    with TemporaryDirectory() as temporary:
        Path(temporary, VERSION_FILE).write_text(version_uri, encoding="utf-8")
        client.log_model_artifacts(model_id, temporary, MLFLOW_MODEL_PATH.parent.name)
