"""The state of a training on disk, replaced atomically after each epoch."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

from safetensors import SafetensorError, safe_open

from sed.files import compute_code_version, compute_digest, get_cache_directory, write_atomically
from sed.inference.model_file import serialize_arrays
from sed.training.results import Epoch, TrainingState


def get_checkpoint_directory(key: str) -> Path:
    """Return the directory of the checkpoints of one study or training."""
    return get_cache_directory() / "checkpoints" / key


def get_checkpoint_path(key: str, *identifiers: object) -> Path:
    """Return the path of one training's checkpoint. It depends on the code version, so other code starts anew."""
    return get_checkpoint_directory(key) / f"{compute_digest(compute_code_version(), identifiers)}.safetensors"


def delete_checkpoints(key: str) -> None:
    """Delete all checkpoints of one study or training."""
    shutil.rmtree(get_checkpoint_directory(key), ignore_errors=True)


def save_checkpoint(path: Path, state: TrainingState) -> None:
    """Write `state` atomically."""
    metadata = {field.name: getattr(state, field.name) for field in fields(state) if field.name != "arrays"}
    with write_atomically(path) as partial:
        partial.write_bytes(serialize_arrays(state.arrays, {"training": json.dumps(metadata)}))


def load_checkpoint(path: Path, *, with_arrays: bool = True) -> TrainingState | None:
    """Return the state in `path`, or None if the file is missing or truncated."""
    try:
        with safe_open(path, "numpy") as file:
            values = json.loads(file.metadata()["training"])
            values["arrays"] = {name: file.get_tensor(name) for name in (file.keys() if with_arrays else ())}
    except FileNotFoundError, SafetensorError:
        return None
    return TrainingState(**values | {"curve": tuple(Epoch(*epoch) for epoch in values["curve"])})
