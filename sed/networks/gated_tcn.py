"""The head of the `transfer` recipe: two detectors on pretrained embeddings, which must agree.

A temporal convolutional network (TCN) finds onsets and offsets. A gate, fitted by ridge regression on the mean
embedding of the surrounding second, decides the class and rejects other sounds. The logit is the lower of the two.
A stored model averages the TCNs of the validation folds and of the final training.
"""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from sed.errors import SedError
from sed.features.background import WINDOW_FRAMES
from sed.features.config import EMBEDDING_LAYER_COUNT, FrontEnd
from sed.networks.base import DetectorNetwork, ParameterGroups, State
from sed.networks.config import DetectorConfig, Sampling, SearchSpace, TrainingWindows
from sed.networks.embeddings import ALL_LAYERS, EmbeddingLayers, select_layer_slices
from sed.networks.ridge import fit_gate

_GATE_SLOPE = 12.0  # logits per unit of the gate's score
_MIN_PIVOT, _BASE_PIVOT = 0.175, 0.3  # gate scores at which its logit is 0
_CERTAIN_LOGIT = 30.0
_SUFFICIENT_RECORDED_SECONDS = 600
_RECORDING_EPOCHS = 8


class GatedTcnConfig(DetectorConfig):
    search_space: ClassVar[SearchSpace] = {
        "tcn_width": (48, 128),
        "tcn_layers": (3, 6),
        "embedding_layers": ("2,4", "1,3", "3,4", "1,2,3,4"),
        "ridge": (0.1, 3),
        "keep": (0.7, 1),
        "learning_rate": (1.5e-3, 8e-3),
    }
    ignored_settings: ClassVar[frozenset[str]] = frozenset({"stride"})
    training_only_settings: ClassVar[frozenset[str]] = frozenset({"keep", "ridge", "rejection"})
    uses_windows: ClassVar[bool] = True
    ensembles_folds: ClassVar[bool] = True
    min_event_logit: ClassVar[float] = 0.0

    stride: int = Field(1, ge=1, le=1)
    tcn_width: Annotated[int, Sampling.LOG] = Field(96, ge=1, le=1024, description="Channels of the convolutions.")
    tcn_layers: int = Field(4, ge=0, le=8, description="Residual convolutions, with dilations of 1, 2, 4 and so on.")
    lookahead: int = Field(15, ge=0, le=WINDOW_FRAMES - 1, description="Steps by which the network's output lags.")
    embedding_layers: EmbeddingLayers = "2,4"
    keep: float = Field(0.95, gt=0, le=1, description="Keep probability of dropout.")
    ridge: Annotated[float, Sampling.LOG] = Field(1, ge=1e-3, le=1e4, description="The ridge regression's penalty.")
    rejection: float = Field(
        1, ge=0, le=10, description="Scales the gate score that an event needs; higher gives fewer false alarms."
    )

    @property
    def delay_steps(self) -> int:
        return self.lookahead

    def get_data_defaults(self, front_end: FrontEnd, *, has_recordings: bool) -> dict[str, Any]:
        if not front_end.encoder:
            raise SedError("the network gated_tcn needs `--encoder`")
        defaults = {} if len(front_end.encoder.layers) == EMBEDDING_LAYER_COUNT else {"embedding_layers": ALL_LAYERS}
        return defaults | ({"epochs": _RECORDING_EPOCHS} if has_recordings else {})

    def build(self, feature_count: int, class_count: int) -> GatedTcn:
        return GatedTcn(self, feature_count, class_count)

    def estimate_step_memory(self, feature_count: int) -> int:
        return 3 * feature_count + 8 * self.tcn_layers * self.tcn_width


class _DilatedBlock(nn.Module):
    """A residual convolution of three taps. A centered one delays its output by `dilation` steps."""

    def __init__(self, width: int, dilation: int, *, is_centered: bool) -> None:
        super().__init__()
        self.dilation, self.is_centered = dilation, is_centered
        self.norm, self.taps = nn.LayerNorm(width), nn.Linear(3 * width, width)

    def forward(self, x: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        x, step = torch.cat([past.to(x.dtype), x], dim=1), self.dilation
        y = self.norm(x).relu()
        y = self.taps(torch.cat([y[:, : -2 * step], y[:, step:-step], y[:, 2 * step :]], dim=2))
        return (x[:, step:-step] if self.is_centered else x[:, 2 * step :]) + y, x[:, -2 * step :]


class _Tcn(nn.Module):
    """Maps unstandardized (batch, steps, inputs) to logits that lag by the config's `lookahead`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: GatedTcnConfig, input_size: int, class_count: int, prefix: str) -> None:
        super().__init__()
        self._keep, self._prefix, width, remaining_delay = config.keep, prefix, config.tcn_width, config.lookahead
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("deviation", torch.ones(input_size))
        self.projection, self.blocks = nn.Linear(input_size, width), nn.ModuleList()
        self.state_shapes: dict[str, tuple[int, ...]] = {}
        for depth in range(config.tcn_layers):
            is_centered = 2**depth <= remaining_delay
            remaining_delay -= 2**depth * is_centered
            self.blocks.append(_DilatedBlock(width, 2**depth, is_centered=is_centered))
            self.state_shapes[f"{prefix}past{depth}"] = 2 * 2**depth, width
        if remaining_delay:
            self.state_shapes[f"{prefix}delayed"] = remaining_delay, width
        self.output = nn.Linear(width, class_count)
        nn.init.constant_(self.output.bias, -4)

    def forward(self, x: Tensor, state: State, next_state: State) -> Tensor:
        x = self.projection(self._drop_channels((x - self.mean) / self.deviation))
        for depth, block in enumerate(self.blocks):
            x, next_state[f"{self._prefix}past{depth}"] = block(x, state[f"{self._prefix}past{depth}"])
        if (key := f"{self._prefix}delayed") in state:
            x, delay = torch.cat([state[key].to(x.dtype), x], dim=1), self.state_shapes[key][0]
            x, next_state[key] = x[:, :-delay], x[:, -delay:]
        return self.output(self._drop_channels(gelu(x)))

    def _drop_channels(self, x: Tensor) -> Tensor:
        """Apply dropout with one mask for each sequence, which costs far less than one for each step."""
        return x * dropout(torch.ones_like(x[:, :1]), 1 - self._keep) if self.training else x


class GatedTcn(DetectorNetwork):
    """In training mode the logits are the TCN's alone, so that its errors stay independent of the gate's."""

    gate_center: Tensor
    gate_scale: Tensor
    gate_weight: Tensor
    gate_bias: Tensor
    bypass: Tensor

    def __init__(self, config: GatedTcnConfig, feature_count: int, class_count: int) -> None:
        super().__init__(config, feature_count)
        self._config, self._layer_slices = config, select_layer_slices(config.embedding_layers, feature_count)
        tcn = _Tcn(config, len(self._select_layers(self.mean)), class_count, "")
        self.members = nn.ModuleList([tcn])
        self.state_shapes = tcn.state_shapes | {"window": (WINDOW_FRAMES - 1, feature_count)}
        self.register_buffer("gate_center", torch.zeros(feature_count))
        self.register_buffer("gate_scale", torch.ones(feature_count))
        self.register_buffer("gate_weight", torch.zeros(class_count, feature_count))
        self.register_buffer("gate_bias", torch.zeros(class_count))
        self.register_buffer("bypass", torch.zeros(class_count))  # lifts the TCN's logit of a class without onsets

    def get_parameter_groups(self) -> ParameterGroups:
        parameters = dict(self.named_parameters())
        matrices = {name: values for name, values in parameters.items() if values.ndim > 1}
        return ParameterGroups(
            hidden=[values for name, values in matrices.items() if ".output." not in name],
            output=[values for name, values in matrices.items() if ".output." in name],
            biases=[values for values in parameters.values() if values.ndim == 1],
        )

    def fit_windows(self, windows: TrainingWindows) -> None:
        gate = fit_gate(windows.means, windows.targets, windows.background, self._config.ridge)
        # Where a class is labelled in enough of the user's own recordings, those set its threshold instead.
        reliance = (1 - windows.recorded_seconds / _SUFFICIENT_RECORDED_SECONDS).clip(0)
        pivot = _MIN_PIVOT + reliance * (
            self._config.rejection * (_BASE_PIVOT + gate.background_level / 2) - _MIN_PIVOT
        ).clip(0)
        self.gate_center[:], self.gate_scale[:] = torch.from_numpy(gate.center), torch.from_numpy(gate.scale)
        self.gate_weight[:] = torch.from_numpy(_GATE_SLOPE * gate.weight)
        self.gate_bias[:] = torch.from_numpy(_GATE_SLOPE * (gate.bias - pivot))
        self.bypass[:] = torch.from_numpy(~windows.has_onsets * 2 * _CERTAIN_LOGIT)
        self.members[0].load_state_dict(
            {"mean": self._select_layers(self.mean), "deviation": self._select_layers(self.deviation)}, strict=False
        )

    def add_member(self, other: DetectorNetwork) -> None:
        assert isinstance(other, GatedTcn)
        tcn = _Tcn(self._config, len(self._select_layers(self.mean)), len(self.bypass), f"member{len(self.members)}_")
        tcn.load_state_dict(other.members[0].state_dict())
        self.members.append(tcn)
        self.state_shapes |= tcn.state_shapes

    def create_state(self, batch_size: int) -> State:
        state = super().create_state(batch_size)
        return {name: values for name, values in state.items() if name != "window" or not self.training}

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        next_state, inputs = dict(state), self._select_layers(features)
        logits = torch.stack([member(inputs, state, next_state) for member in self.members]).mean(dim=0)
        if self.training:
            return logits, next_state
        # The zeros before the first frame only scale the sum, which is then normalized.
        window = torch.cat([state["window"], (features - self.gate_center) / self.gate_scale], dim=1)
        next_state["window"] = window[:, 1 - WINDOW_FRAMES :]
        sums = sum_windows(window, WINDOW_FRAMES)
        gate_logits = sums @ self.gate_weight.T / (sums.norm(dim=2, keepdim=True) + 1e-6) + self.gate_bias
        return torch.minimum(logits.clamp(min=-_CERTAIN_LOGIT) + self.bypass, gate_logits), next_state

    def _select_layers(self, values: Tensor) -> Tensor:
        return torch.cat([values[..., part] for part in self._layer_slices], dim=-1)


def sum_windows(x: Tensor, length: int) -> Tensor:
    """Return the sum of every `length` consecutive steps of (batch, steps, features), by repeated doubling."""
    if length == 1:
        return x
    if length % 2:
        return sum_windows(x[:, :-1], length - 1) + x[:, length - 1 :]
    halves = sum_windows(x, length // 2)
    return halves[:, : -length // 2] + halves[:, length // 2 :]


CONFIG = GatedTcnConfig
