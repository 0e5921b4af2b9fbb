"""Base classes of the torch networks."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from sed.networks.config import DetectorConfig, TrainingWindows

State = dict[str, Tensor]


class ParameterGroups(NamedTuple):
    """A partition of the trainable parameters.

    Attributes:
        hidden: Weight tensors that Muon trains if the recipe enables it, and AdamW otherwise.
        output: Weight tensors that AdamW always trains.
        biases: Parameters that AdamW trains without weight decay or penalty terms.
    """

    hidden: list[nn.Parameter]
    output: list[nn.Parameter]
    biases: list[nn.Parameter]


class Network(nn.Module):
    """Attribute names are keys of `weights.safetensors`, so renaming one breaks stored models.

    Attributes:
        output: The last layer. The first axis of each of its tensors is the class.
        recurrent_size: The cells in a recurrent layer, or 0. It decides whether training uses bfloat16.
    """

    output: nn.Module
    recurrent_size = 0

    def get_parameter_groups(self) -> ParameterGroups:
        """Return vectors as `biases`, the other tensors of `self.output` as `output`, and the rest as `hidden`."""
        groups = ParameterGroups([], [], [])
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad:
                continue
            if parameter.ndim < 2:
                groups.biases.append(parameter)
            else:
                (groups.output if name.startswith("output.") else groups.hidden).append(parameter)
        return groups


class DetectorNetwork(Network):
    """A causal network with explicit state.

    `forward(features, state)` takes unstandardized (batch, steps * stride, features). It returns logits
    (batch, steps, classes) and the next state, with the same result however a sequence is split into calls.

    Attributes:
        mean, deviation: (features,) statistics of the training data, for `standardize`.
        state_shapes: The shape of each state tensor without its batch axis. The keys name the ONNX graph's inputs.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: DetectorConfig, feature_count: int) -> None:
        super().__init__()
        self.stride, self.delay_steps = config.stride, config.delay_steps
        self.state_shapes: dict[str, tuple[int, ...]] = {}
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("deviation", torch.ones(feature_count))

    def standardize(self, features: Tensor) -> Tensor:
        """Scale (..., features) to zero mean and unit variance on the training data."""
        return (features - self.mean) / self.deviation

    def fit_windows(self, windows: TrainingWindows) -> None:
        """Fit the parts that have a closed form, if the config `uses_windows`."""
        raise NotImplementedError

    def add_member(self, other: DetectorNetwork) -> None:
        """Average this network's output with another's of the same config, if the config `ensembles_folds`."""
        raise NotImplementedError

    def create_state(self, batch_size: int) -> State:
        """Return the all-zero state in which a sequence starts."""
        return {name: self.mean.new_zeros(batch_size, *shape) for name, shape in self.state_shapes.items()}


class ClassifierNetwork(Network):
    """`forward` takes standardized (segments, frames, features) to logits (segments, outputs, classes).

    Attributes:
        is_quantizable: Whether to store the convolutions as 8-bit integers.
    """

    is_quantizable: ClassVar[bool] = False

    def predict(self, segments: Tensor) -> dict[str, Tensor]:
        """Return the ONNX graph's outputs: `probabilities` (segments, classes), and any (segments, frames, ...)."""
        return {"probabilities": self(segments).softmax(dim=2).mean(dim=1)}
