"""The model file: a zip of JSON, ONNX graphs and safetensors arrays. None of them can hold code."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, Field, model_validator
from safetensors import SafetensorError

from sed.config import Config
from sed.errors import SedError
from sed.features import FrontEnd
from sed.features.clips import ClipFrontEnd
from sed.files import write_atomically

VERSION = 2
MAX_BYTES = 2 << 30
MLFLOW_MODEL_PATH = Path("artifacts", "model.sed")  # relative to the directory of an MLflow model


class EventRule(Config):
    """How one class's scores become events. Times are in seconds.

    An event lasts while scores reach `release`, with no pause over `min_gap`. It counts once a score has reached
    `threshold` and it is `min_length` long. The lags are the latency of the scores, and are subtracted from its times.
    """

    threshold: float = Field(0.9, gt=0, le=1)
    release: float = Field(0.8, gt=0, le=1)
    min_gap: float = Field(0.2, ge=0, le=3600)
    min_length: float = Field(0.1, ge=0, le=3600)
    onset_lag: float = Field(0, ge=0, le=10)
    offset_lag: float = Field(0, ge=0, le=10)


class Architecture(Config):
    """A network's name and settings. Inference needs only `stride`; the network's module validates the others."""

    model_config = ConfigDict(extra="allow")

    network: str = "ldnn"
    stride: int = Field(4, ge=1, le=25)


class StepClock(NamedTuple):
    """The time base of a detector's scores: one step for every `stride` frames."""

    stride: int
    frame_rate: float

    @property
    def rate(self) -> float:
        """Steps per second."""
        return self.frame_rate / self.stride

    def get_end_time(self, step: int | np.ndarray) -> Any:
        """Return the second at which a step ends, which is the end of its last frame."""
        return (self.stride * (step + 1) + 1) / self.frame_rate


class DetectorInfo(Config):
    """The content of a detector's `model.json`. Evaluation excludes the clips whose digest is in `training_clips`."""

    version: int = VERSION
    labels: Literal["instant", "block"]
    classes: tuple[str, ...]
    front_end: FrontEnd
    architecture: Architecture
    rules: tuple[EventRule, ...]
    provenance: dict[str, Any]
    training_clips: tuple[str, ...]

    @model_validator(mode="after")
    def _check_rule_count(self) -> Self:
        if len(self.rules) != len(self.classes):
            raise ValueError("there must be one rule for each class")
        return self

    @property
    def clock(self) -> StepClock:
        """The time base of the scores."""
        return StepClock(self.architecture.stride, self.front_end.frame_rate)


@dataclass(frozen=True)
class DetectorModel:
    """A detector. `graph` runs it; `weights` are the same network's tensors, for further training.

    `encoder_graph` is the front end's pretrained encoder, if it has one. `version_uri` is the registered version that
    the model was read from, if any; it is not stored.
    """

    info: DetectorInfo
    graph: bytes
    weights: bytes
    encoder_graph: bytes = b""
    version_uri: str = field(default="", compare=False)

    def save(self, path: Path) -> None:
        """Write the model file atomically."""
        contents = {"network.onnx": self.graph, "weights.safetensors": self.weights}
        _write_archive(path, self.info, contents | ({"encoder.onnx": self.encoder_graph} if self.encoder_graph else {}))


class Member(Config):
    """One network of a classifier, and the weight of its scores."""

    network: str
    front_end: ClipFrontEnd
    weight: float = Field(ge=0)


class ClassifierInfo(Config):
    """The content of a classifier's `model.json`. `training_clips` holds digests."""

    version: int = VERSION
    labels: Literal["classifier"] = "classifier"
    classes: tuple[str, ...]
    members: tuple[Member, ...] = Field(min_length=1)
    vote: bool
    provenance: dict[str, Any]
    training_clips: tuple[str, ...]


@dataclass(frozen=True)
class ClassifierModel:
    """A classifier: the arrays of each member, and their scores in cross-validation, for fusion and reports."""

    info: ClassifierInfo
    members: tuple[dict[str, np.ndarray], ...]
    validation: dict[str, np.ndarray]
    version_uri: str = field(default="", compare=False)

    def save(self, path: Path) -> None:
        """Write the model file atomically."""
        parts = {"validation": self.validation} | {f"member{i}": arrays for i, arrays in enumerate(self.members)}
        contents = {f"{name}.safetensors": serialize_arrays(arrays) for name, arrays in parts.items()}
        _write_archive(path, self.info, contents)


AnyModel = DetectorModel | ClassifierModel


def serialize_arrays(arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None) -> bytes:
    """Return `arrays` as safetensors. They are made C-contiguous, because safetensors ignores strides."""
    return safetensors.numpy.save({name: np.asarray(values, order="C") for name, values in arrays.items()}, metadata)


def _write_archive(path: Path, info: Config, contents: Mapping[str, bytes]) -> None:
    with write_atomically(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in {"model.json": info.model_dump_json(indent=1).encode(), **contents}.items():
            entry = zipfile.ZipInfo(name)  # without a timestamp, so that equal models are equal files
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content)


def read_model(path: Path) -> AnyModel:
    """Read a model file.

    Raises:
        SedError: If the file is unreadable, damaged, larger than `MAX_BYTES`, or of a newer format version.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise SedError(f"{path}: larger than the {MAX_BYTES >> 30} GB that a model may be")
            values = json.loads(archive.read("model.json"))
            if values["version"] > VERSION:
                raise SedError(f"{path}: its format version {values['version']} needs a newer sedlab")
            if values["labels"] != "classifier":
                detector = DetectorInfo.parse(values, source=path)
                encoder = archive.read("encoder.onnx") if detector.front_end.encoder else b""
                return DetectorModel(
                    detector, archive.read("network.onnx"), archive.read("weights.safetensors"), encoder
                )
            info = ClassifierInfo.parse(values, source=path)
            names = ["validation", *(f"member{index}" for index in range(len(info.members)))]
            validation, *arrays = (safetensors.numpy.load(archive.read(f"{name}.safetensors")) for name in names)
            return ClassifierModel(info, tuple(arrays), validation)
    except zipfile.BadZipFile, zlib.error, SafetensorError, KeyError, TypeError, ValueError, NotImplementedError:
        raise SedError(f"{path}: not a sedlab model, or a damaged one") from None
    except OSError as error:
        raise SedError(f"{path}: {error.strerror}") from None
