"""The exporter: `torch.onnx.export`, followed by a parity check under ONNX Runtime."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from sed.errors import TrainingFailed
from sed.inference.runtime import DELAY_KEY, STRIDE_KEY, OnnxNetwork
from sed.networks.base import ClassifierNetwork, DetectorNetwork
from sed.onnx_sessions import create_session

_OPSET = 17
_TOLERANCE = 1e-3


class ExportError(TrainingFailed):
    """A network cannot be exported, or its graph computes something else."""


class _DetectorGraph(nn.Module):
    """A detector with the inputs and outputs that docs/formats.md specifies."""

    def __init__(self, network: DetectorNetwork, offsets: np.ndarray) -> None:
        super().__init__()
        self.network, self.offsets = network, torch.tensor(offsets, dtype=torch.float32)

    def forward(self, features: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        names = list(self.network.state_shapes)
        logits, next_state = self.network(features[None], dict(zip(names, state, strict=True)))
        return (logits[0] - self.offsets).sigmoid(), *(next_state[name] for name in names)


class _ClassifierGraph(nn.Module):
    def __init__(self, network: ClassifierNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, segments: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network.predict(segments).values())


def trace_graph(
    module: nn.Module, inputs: Mapping[str, Tensor], output_names: list[str], dynamic_axes: Mapping[str, list[str]]
) -> onnx.ModelProto:
    """Export `module` in evaluation mode. The caller must check the result on inputs of another shape.

    Args:
        module: Returns a tuple of tensors.
        inputs: Example values of its positional arguments, by name.
        output_names: The names of its results.
        dynamic_axes: For each input or output that has them, the names of its leading variable-length axes.

    Raises:
        ExportError: If an operator is not supported.
    """
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the parity check supersedes tracer warnings
        examples = module.eval()(*inputs.values())
        try:
            # The tracing exporter takes tens of milliseconds where `dynamo=True` takes seconds, and every fold exports.
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                buffer := io.BytesIO(),  # type: ignore[arg-type]
                dynamo=False,
                opset_version=_OPSET,
                input_names=list(inputs),
                output_names=output_names,
                dynamic_axes={name: dict(enumerate(axes)) for name, axes in dynamic_axes.items()},
            )
        except RuntimeError as error:
            raise ExportError(f"the network cannot be exported to ONNX: {str(error).splitlines()[0]}") from None
    model = onnx.load_from_string(buffer.getvalue())
    # Shape inference leaves some fixed axes symbolic, and loading a model relies on their sizes.
    for output, example in zip(model.graph.output, examples, strict=True):
        shape = [*dynamic_axes.get(output.name, ()), *example.shape[len(dynamic_axes.get(output.name, ())) :]]
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    return model


def check_parity(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    """Raise `ExportError` unless the graph's output `name` equals the network's within 1e-3."""
    if actual.shape != expected.shape:
        raise ExportError(f"the exported graph's {name} have shape {actual.shape}, not {expected.shape}")
    if not (difference := np.abs(actual - expected).max()) <= _TOLERANCE:
        raise ExportError(f"the exported graph's {name} differ from the network's by {difference:.3g}")


def _sample_inputs(*shape: int) -> Tensor:
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def export_detector(network: DetectorNetwork, offsets: np.ndarray) -> bytes:
    """Return a graph from `features` (frames, features) and the state to `scores` (steps, classes) and the next state.

    The graph is run in chunks and compared with one call of the network, which also checks that its state is complete.

    Args:
        network: A network on the CPU.
        offsets: (classes,) logits that become the score 0.5.

    Raises:
        ExportError: If the export or the parity check fails.
    """
    module, stride, delay = _DetectorGraph(network, offsets), network.stride, network.delay_steps
    features = network.mean + network.deviation * _sample_inputs((24 + delay) * stride, len(network.mean))
    state = network.eval().create_state(1)
    model = trace_graph(
        module,
        {"features": features[: 3 * stride], **state},
        ["scores", *(f"next_{name}" for name in state)],
        {"features": ["frames"], "scores": ["steps"]},
    )
    if delay:
        onnx.helper.set_model_props(model, {DELAY_KEY: str(delay), STRIDE_KEY: str(stride)})
    graph = model.SerializeToString()
    runtime = OnnxNetwork(graph)
    runtime_state = runtime.create_state()
    scores = [runtime.run(chunk, runtime_state) for chunk in np.split(features.numpy(), [stride, 8 * stride])]
    check_parity("scores", np.concatenate(scores), module(features, *state.values())[0][delay:].numpy())
    return graph


@torch.no_grad()
def export_classifier(network: ClassifierNetwork, feature_count: int) -> bytes:
    """Return a graph from standardized `features` (segments, frames, features) to the outputs of `network.predict`.

    Raises:
        ExportError: If the export or the parity check fails.
    """
    segments = _sample_inputs(3, 45, feature_count)
    expected = network.eval().predict(segments)
    dynamic_axes = {name: ["segments", "frames"] for name in ("features", *expected)} | {"probabilities": ["segments"]}
    example = {"features": _sample_inputs(2, 32, feature_count)}
    graph = trace_graph(_ClassifierGraph(network), example, list(expected), dynamic_axes).SerializeToString()
    outputs = create_session(graph).run(list(expected), {"features": segments.numpy()})
    for (name, values), actual in zip(expected.items(), outputs, strict=True):
        check_parity(name, actual, values.numpy())
    return graph
