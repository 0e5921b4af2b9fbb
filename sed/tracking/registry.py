"""Registered models, their versions and their aliases."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.artifacts
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from sed.errors import SedError
from sed.inference.model_file import MLFLOW_MODEL_PATH, AnyModel, read_model
from sed.tracking.store import translate_mlflow_errors

MODEL_NAME = "model"  # of a run's logged model, so that MLflow resolves `runs:/ID/model`
MODEL_ID_TAG = "model_id"  # of a run and of a version: the ID of the logged model
_VERSION_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<version>\d+|latest))/?")
_LOGGED_MODEL_URI = re.compile(r"models:/(m-[0-9a-f]{32})/?")
_RUN_URI = re.compile(rf"runs:/(\w+)/{MODEL_NAME}/?")


def is_version_uri(uri: str) -> bool:
    """Return whether `uri` names a registered model, as opposed to a logged model, a run or a file."""
    return uri.startswith("models:") and not _LOGGED_MODEL_URI.fullmatch(uri)


def format_version_uri(version: ModelVersion) -> str:
    """Return `models:/NAME/VERSION`."""
    return f"models:/{version.name}/{version.version}"


class Registry:
    """Reads models from a store. Its methods raise `SedError` for a URI that names nothing."""

    def __init__(self, client: MlflowClient) -> None:
        self.client = client

    def get_aliases(self, name: str) -> dict[str, str]:
        """Return the version that each alias points to. A model that is not registered has none."""
        try:
            return {alias: str(version) for alias, version in self.client.get_registered_model(name).aliases.items()}
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return {}

    def get_version(self, uri: str) -> ModelVersion:
        """Return the version `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
        if not (parts := _VERSION_URI.fullmatch(uri)):
            raise SedError(f"{uri}: a registered model is models:/NAME@ALIAS or models:/NAME/VERSION")
        with translate_mlflow_errors():
            self.client.get_registered_model(parts["name"])
            if parts["alias"] or parts["version"] == "latest":
                return self.client.get_model_version_by_alias(parts["name"], parts["alias"] or "latest")
            return self.client.get_model_version(parts["name"], parts["version"])

    def find_model_id(self, uri: str) -> str | None:
        """Return the ID of the logged model behind `uri`. Files, and models that earlier releases logged, have none."""
        with translate_mlflow_errors():
            if match := _LOGGED_MODEL_URI.fullmatch(uri):
                return match[1]
            if match := _RUN_URI.fullmatch(uri):
                return self.client.get_run(match[1]).data.tags.get(MODEL_ID_TAG)
            return self.get_version(uri).tags.get(MODEL_ID_TAG) if is_version_uri(uri) else None

    def read_model(self, uri: str) -> AnyModel:
        """Download only the model file. The code that is stored beside it is never run."""
        version_uri, location = "", uri
        with translate_mlflow_errors(), TemporaryDirectory() as temporary:
            if is_version_uri(uri):
                version_uri = format_version_uri(version := self.get_version(uri))
                location = self.client.get_model_version_download_uri(version.name, version.version)
            elif model_id := self.find_model_id(uri):
                location = self.client.get_logged_model(model_id).artifact_location
            try:
                path = mlflow.artifacts.download_artifacts(
                    f"{location.rstrip('/')}/{MLFLOW_MODEL_PATH.as_posix()}",
                    dst_path=temporary,
                    tracking_uri=self.client.tracking_uri,
                )
            except OSError, MlflowException:
                raise SedError(f"{location}: found no sedlab model there; was the store's directory moved?") from None
            return replace(read_model(Path(path)), version_uri=version_uri)
