"""From a `transformers` checkpoint to an int8 ONNX graph."""

import json
import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic

from sed.errors import SedError
from sed.export.encoders.ast import TruncatedAst
from sed.export.encoders.base import TruncatedEncoder
from sed.export.encoders.sources import PRETRAINED_ENCODERS
from sed.export.encoders.whisper import TruncatedWhisper
from sed.export.graphs import check_parity, trace_graph
from sed.features.config import EncoderConfig
from sed.onnx_sessions import create_session

ARCHITECTURES: dict[str, type[TruncatedEncoder]] = {
    "whisper": TruncatedWhisper,
    "audio-spectrogram-transformer": TruncatedAst,
}
_MIN_INT8_COSINE = 0.99


def load_checkpoint(directory: Path) -> TruncatedEncoder:
    """Return the encoder in a directory with `config.json` and safetensors weights. No pickle is loaded.

    Raises:
        SedError: If the directory holds no checkpoint of a supported architecture.
    """
    transformers.logging.set_verbosity_error()  # it would list the decoder's weights as unused
    transformers.logging.disable_progress_bar()
    try:
        model_type = json.loads((directory / "config.json").read_bytes())["model_type"]
        if model_type not in ARCHITECTURES:
            raise SedError(f"{directory}: its model_type is {model_type}; supported are {', '.join(ARCHITECTURES)}")
        with warnings.catch_warnings(action="ignore"):
            return ARCHITECTURES[model_type](directory).eval()
    except SedError:
        raise
    except Exception as error:  # transformers and safetensors raise many unrelated types
        raise SedError(f"{directory}: cannot load config.json and model.safetensors: {error}") from None


@torch.no_grad()
def export_encoder(encoder: TruncatedEncoder, *, int8: bool = True) -> bytes:
    """Return the checked ONNX graph. With `int8`, it is quantized unless that lowers the outputs' cosine to under 0.99.

    Raises:
        ExportError: If the float32 graph does not reproduce the module on an input of another length.
    """
    name = encoder.input_name
    model = trace_graph(encoder, {name: encoder.create_example_input(0.8)}, ["embeddings"], _get_dynamic_axes(name))
    graph, example = model.SerializeToString(), encoder.create_example_input(1.4)
    expected = encoder(example)[0].numpy()
    check_parity("embeddings", create_session(graph).run(None, {name: example.numpy()})[0], expected)
    if not int8:
        return graph
    quantized = _quantize(model)
    actual = create_session(quantized).run(None, {name: example.numpy()})[0]
    cosine = np.vdot(actual, expected) / (np.linalg.norm(actual) * np.linalg.norm(expected))
    return quantized if cosine >= _MIN_INT8_COSINE else graph


def convert_checkpoint(directory: Path, name: str) -> tuple[EncoderConfig, bytes]:
    """Return the config, without a digest, and the graph of a checkpoint. A published one gets its published name."""
    encoder = load_checkpoint(directory)
    graph = export_encoder(encoder)
    published = (key for key, source in PRETRAINED_ENCODERS.items() if source.weights_digest == encoder.weights_digest)
    config = EncoderConfig(
        name=next(published, name),
        digest="",
        input_name=encoder.input_name,
        band_count=encoder.band_count,
        layers=encoder.layers,
        size=create_session(graph).get_outputs()[0].shape[-1],
    )
    return config, graph


def _get_dynamic_axes(input_name: str) -> dict[str, list[str]]:
    input_axes = ["batch", "bands", "frames"] if input_name == "log_mel" else ["batch", "samples"]
    return {input_name: input_axes, "embeddings": ["batch", "steps"]}


def _quantize(model: onnx.ModelProto) -> bytes:
    logging.disable(logging.WARNING)  # the quantizer advises on the root logger
    try:
        with TemporaryDirectory() as directory:
            path = Path(directory, "int8.onnx")
            # Processors without VNNI overflow on weights of more than 7 bits.
            quantize_dynamic(
                model,
                path,
                op_types_to_quantize=["MatMul"],
                per_channel=True,
                reduce_range=True,
                weight_type=QuantType.QInt8,
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
