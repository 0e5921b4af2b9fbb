"""ONNX Runtime sessions, with telemetry off."""

import os

from sed.errors import SedError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()


def create_session(graph: bytes, *, use_gpu: bool = False) -> onnxruntime.InferenceSession:
    """Return a single-threaded session, which threads can share.

    Args:
        graph: A serialized ONNX model.
        use_gpu: Whether to run on CUDA if `onnxruntime-gpu` is installed.

    Raises:
        SedError: If `graph` is not a valid serialized ONNX model.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # files, windows and requests scale better across cores than operators
    options.enable_mem_pattern = False  # it would plan memory again for each chunk length
    options.log_severity_level = 4
    providers = ["CPUExecutionProvider"]
    if use_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    try:
        return onnxruntime.InferenceSession(graph, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise SedError(f"the ONNX network cannot be loaded: {error}") from None
