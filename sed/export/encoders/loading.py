"""From the value of `--encoder` to an ONNX graph, which is exported once and then cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from sed.errors import SedError
from sed.export.encoders.sources import download_checkpoint, get_hub_source
from sed.features.config import EncoderConfig
from sed.files import compute_digest, get_cache_directory, write_atomically
from sed.onnx_sessions import create_session
from sed.progress import log_message

MAX_ONNX_BYTES = 1 << 30
_EXPORT_VERSION = 1  # increment it when a checkpoint exports to another graph
Encoder = tuple[EncoderConfig, bytes]


def load_encoder(name: str) -> Encoder:
    """Return the config and the graph of a built-in name, a hub ID, a checkpoint directory or an ONNX file.

    Raises:
        SedError: If the encoder cannot be found or downloaded, or does not follow the contract in docs/encoders.md.
    """
    path = Path(name).expanduser()
    if path.is_file():
        return _add_digest(*_read_onnx_encoder(path))
    if path.is_dir() and (path / "config.json").exists():
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in path.iterdir())
        return _export_once(compute_digest(path.resolve(), files), path.resolve().name, lambda: path)
    source = get_hub_source(name)
    return _export_once(compute_digest(source[:2]), source.repository, lambda: download_checkpoint(source))


def _add_digest(config: EncoderConfig, graph: bytes) -> Encoder:
    return config.replace(digest=hashlib.sha256(graph).hexdigest()[:16]), graph


def _export_once(key: str, name: str, get_directory: Callable[[], Path]) -> Encoder:
    graph_path = get_cache_directory() / f"encoder-{_EXPORT_VERSION}-{key}.onnx"
    config_path = graph_path.with_suffix(".json")
    with FileLock(graph_path.with_suffix(".lock")):
        if not (config_path.exists() and graph_path.exists()):
            directory = get_directory()
            log_message(f"Exporting {name} to ONNX, once.")
            from sed.export.encoders.conversion import convert_checkpoint

            config, graph = _add_digest(*convert_checkpoint(directory, name))
            for path, content in ((graph_path, graph), (config_path, config.model_dump_json().encode())):
                with write_atomically(path) as partial:
                    partial.write_bytes(content)
    return EncoderConfig.model_validate_json(config_path.read_bytes()), graph_path.read_bytes()


def _read_onnx_encoder(path: Path) -> Encoder:
    """Check a graph against the contract by running it on a second of noise."""
    if path.stat().st_size > MAX_ONNX_BYTES:
        raise SedError(f"{path}: an ONNX encoder may have at most {MAX_ONNX_BYTES >> 20} MB")
    graph = path.read_bytes()
    try:
        session = create_session(graph)
        inputs = session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 2 or inputs[0].type != "tensor(float)":
            raise ValueError("it must have one float32 input of shape (batch, samples)")
        sample_rate = int(session.get_modelmeta().custom_metadata_map.get("sample_rate", 16_000))
        length = inputs[0].shape[1] if isinstance(inputs[0].shape[1], int) else 0
        config = EncoderConfig(
            name=path.name, digest="", input_name="waveform", sample_rate=sample_rate, input_length=length, size=1
        )
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, length or sample_rate)).astype(np.float32)
        output = session.run(None, {inputs[0].name: noise})[0]
        if output.ndim not in (2, 3) or len(output) != 1 or not output.size or not np.isfinite(output).all():
            raise ValueError(
                f"its first output must be finite (batch, frames, size) or (batch, size), not {output.shape}"
            )
        return config.replace(size=output.shape[-1]), graph
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise SedError(f"{path}: not a usable ONNX encoder: {error}") from None
