"""`export`: writing a model out, for use on another machine."""

import os
from pathlib import Path
from typing import Literal

from sed.api.loading import fetch_model
from sed.errors import SedError
from sed.files import check_writable, write_atomically
from sed.inference.model_file import DetectorModel
from sed.outputs import OutputKind, check_output, write_output

ExportFormat = Literal["sed", "onnx", "mlflow"]


def export_model(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    format: ExportFormat | None = None,
    overwrite: bool = False,
    tracking_uri: str | None = None,
) -> Path:
    """Write a model as a model file, as the ONNX graph of its network, or as a directory that MLflow serves.

    Args:
        model: `instant`, `block`, a path, or an MLflow URI.
        output: The path to write. For `mlflow`, it must not exist.
        format: By default `onnx` if that is the suffix of `output`, otherwise `sed`.
        overwrite: Whether to replace an ONNX graph that is not an unchanged output of sedlab.
        tracking_uri: The MLflow store that resolves `model`.

    Returns:
        The path that was written.

    Raises:
        SedError: If the model cannot be read or has no such format, or `output` may not be replaced.
    """
    path = Path(output)
    match format or ("onnx" if path.suffix.lower() == ".onnx" else "sed"):
        case "sed":
            check_output(path, OutputKind.MODEL)
            fetch_model(model, tracking_uri).save(path)
        case "onnx":
            check_output(path, OutputKind.ONNX_GRAPH, overwrite=overwrite)
            if not isinstance(detector := fetch_model(model, tracking_uri), DetectorModel):
                raise SedError(f"{model}: a classifier is more than one graph; export it as `sed` or `mlflow`")
            with write_output(path, OutputKind.ONNX_GRAPH, overwrite=overwrite) as temporary_path:
                temporary_path.write_bytes(detector.graph)
        case "mlflow":
            if path.exists():
                raise SedError(f"{path}: exists; name a new directory")
            check_writable(path)
            from sed.tracking.packaging import save_mlflow_model

            with write_atomically(path) as temporary_path:
                save_mlflow_model(fetch_model(model, tracking_uri), temporary_path)
        case _:
            raise SedError(f"the format must be sed, onnx or mlflow, not {format!r}")
    return path
