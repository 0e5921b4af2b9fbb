"""Quantization of a classifier's convolutions to 8-bit integers, which makes them three times as fast."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from sed.onnx_sessions import create_session

_MAX_TOTAL_VARIATION = 0.02


def quantize_convolutions(graph: bytes, segments: Sequence[np.ndarray]) -> bytes:
    """Quantize `graph` statically, with activation ranges from standardized training `segments` (frames, features).

    Returns:
        The quantized graph; or `graph` itself if the mean total variation distance of their outputs exceeds 0.02.
    """
    from onnxruntime import quantization

    inputs = [{"features": segment[None]} for segment in segments]
    remaining_inputs = iter(inputs)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(remaining_inputs, None)

    with TemporaryDirectory() as directory:
        float_path, fused_path, quantized_path = (Path(directory, f"{n}.onnx") for n in ("float", "fused", "int8"))
        float_path.write_bytes(graph)
        quantization.quant_pre_process(float_path, fused_path, skip_symbolic_shape=True)
        quantization.quantize_static(
            fused_path,
            quantized_path,
            Reader(),
            op_types_to_quantize=["Conv", "Relu", "Add"],
            per_channel=True,
            reduce_range=True,  # CPUs without VNNI overflow on weights of more than 7 bits
            activation_type=quantization.QuantType.QUInt8,
        )
        model = onnx.load(quantized_path)
    # The quantizer declares every operator set that it knows, which another release of the runtime may reject.
    model.ClearField("opset_import")
    model.opset_import.extend(onnx.load_from_string(graph).opset_import)
    quantized = model.SerializeToString()
    sessions = map(create_session, (graph, quantized))
    expected, actual = (np.array([session.run(None, x)[0][0] for x in inputs]) for session in sessions)
    return quantized if np.abs(actual - expected).sum(axis=1).mean() / 2 <= _MAX_TOTAL_VARIATION else graph
