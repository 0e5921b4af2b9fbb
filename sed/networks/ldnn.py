"""The LDNN: features pooled or convolved into steps, then a stacked LSTM and an MLP.

With Grid LSTM layers before the LSTM it is the GLDNN.
"""

from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import dropout

from sed.features.config import FrontEnd
from sed.networks.base import DetectorNetwork, State
from sed.networks.config import DetectorConfig, Sampling, SearchSpace

# Channel multiplier, kernel and stride of each convolution, as (time, frequency). The time strides multiply to 4.
_CONVOLUTIONS = ((1, (4, 5), (2, 2)), (2, (4, 3), (2, 2)), (4, (3, 3), (1, 2)))
_RECORDING_LOOKAHEAD = 6


class LDNNConfig(DetectorConfig):
    training_only_settings: ClassVar[frozenset[str]] = frozenset({"keep", "variational"})
    search_space: ClassVar[SearchSpace] = {
        "lstm_layers": (1, 2),
        "lstm_cells": (96, 224),
        "mlp_layers": (0, 1),
        "mlp_cells": (64, 256),
        "keep": (0.7, 1),
        "learning_rate": (1.5e-3, 8e-3),
        "batch_length": (200, 600),
        "batch_size": (16, 32),
        "conv_channels": (0, 8, 16),
    }

    conv_channels: Annotated[int, Sampling.CHOICE] = Field(
        16, ge=0, le=256, description="Channels of the first of three convolutions; 0: none."
    )
    grid_layers: int = Field(0, ge=0, le=8, description="Grid LSTM layers before the LSTM.")
    lstm_layers: int = Field(1, ge=1, le=8, description="Stacked LSTM layers.")
    lstm_cells: Annotated[int, Sampling.LOG] = Field(192, ge=1, le=4096, description="Cells in each LSTM layer.")
    mlp_layers: int = Field(0, ge=0, le=8, description="ReLU layers after the LSTM.")
    mlp_cells: Annotated[int, Sampling.LOG] = Field(128, ge=1, le=4096, description="Cells in each ReLU layer.")
    keep: float = Field(0.9, gt=0, le=1, description="Keep probability of dropout.")
    variational: bool = Field(False, description="Also drop the LSTM's inputs and outputs, one mask per sequence.")
    lookahead: int = Field(0, ge=0, le=49, description="Steps by which the network's output lags.")

    @model_validator(mode="after")
    def _check_stride(self) -> Self:
        if self.conv_channels and self.stride != 4:
            raise ValueError("convolutions need a stride of 4; for another, set conv_channels to 0")
        return self

    @property
    def delay_steps(self) -> int:
        return self.lookahead

    def get_data_defaults(self, front_end: FrontEnd, *, has_recordings: bool) -> dict[str, Any]:
        defaults = {"conv_channels": 0} if front_end.encoder else {}  # embeddings have no frequency axis
        return defaults | ({"lookahead": _RECORDING_LOOKAHEAD} if has_recordings else {})

    def build(self, feature_count: int, class_count: int) -> LDNN:
        return LDNN(self, feature_count, class_count)

    def estimate_step_memory(self, feature_count: int) -> int:
        recurrent = 20 * (self.lstm_layers + 2 * self.grid_layers) * self.lstm_cells
        feedforward = 4 * self.mlp_layers * self.mlp_cells + 8 * self.conv_channels * feature_count
        return super().estimate_step_memory(feature_count) + recurrent + feedforward


class CausalConvolution(nn.Module):
    """A 2-D convolution, batch norm and ReLU, padded in time with the last frames of the previous call."""

    def __init__(self, in_channels: int, out_channels: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, (0, kernel[1] // 2), bias=False)
        self.norm = nn.BatchNorm2d(out_channels)
        self.context_frames = kernel[0] - stride[0]

    def forward(self, x: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and the next `past`. All four tensors are (batch, channels, time, bands)."""
        # Concatenating with channels last yields the memory layout in which convolutions are fastest.
        x = torch.cat([past.to(x.dtype).permute(0, 2, 3, 1), x.permute(0, 2, 3, 1)], dim=1).permute(0, 3, 1, 2)
        return self.norm(self.convolution(x)).relu_(), x[:, :, -self.context_frames :]


class GridLayer(nn.Module):
    """One layer of Kalchbrenner's Grid LSTM. Both transforms see h of the previous step and h of the layer below.

    The time transform is therefore a plain LSTM. The depth transform is not recurrent, so it runs on all steps at once.
    """

    def __init__(self, cell_count: int) -> None:
        super().__init__()
        self.time = _initialize_lstm(nn.LSTM(cell_count, cell_count))
        self.depth = nn.Linear(2 * cell_count, 4 * cell_count)
        with torch.no_grad():
            self.depth.bias.zero_()[cell_count : 2 * cell_count] = 1

    def transform_depth(self, previous_h: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Return h and c for the layer above. All tensors are (steps, batch, cells)."""
        input_gate, forget_gate, candidate, output_gate = self.depth(torch.cat([previous_h, h], dim=2)).chunk(4, dim=2)
        c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * c.tanh(), c


@torch.no_grad()
def _initialize_lstm(lstm: nn.LSTM) -> nn.LSTM:
    for name, values in lstm.named_parameters():
        if name.startswith("weight"):
            for gate in values.chunk(4):
                (nn.init.orthogonal_ if "_hh" in name else nn.init.xavier_uniform_)(gate)
        else:  # the two forget-gate biases sum to 1
            values.zero_()[lstm.hidden_size : 2 * lstm.hidden_size] = "_ih" in name
    return lstm


class LDNN(DetectorNetwork):
    """In training, dropout acts on the recurrent weights (weight drop) and on the MLP's units."""

    def __init__(self, config: LDNNConfig, feature_count: int, class_count: int) -> None:
        super().__init__(config, feature_count)
        self._dropout, self._variational = 1 - config.keep, config.variational
        self.recurrent_size = cell_count = config.lstm_cells
        self.convolutions = nn.ModuleList()
        self.projection = None
        width = feature_count
        if config.conv_channels:
            channels = 1
            for depth, (multiplier, kernel, stride) in enumerate(_CONVOLUTIONS):
                layer = CausalConvolution(channels, config.conv_channels * multiplier, kernel, stride)
                self.convolutions.append(layer)
                self.state_shapes[f"past{depth}"] = channels, layer.context_frames, width
                channels, width = config.conv_channels * multiplier, -(-width // stride[1])
            self.projection, width = nn.Linear(channels * width, cell_count), cell_count
        self.grid = nn.ModuleList(GridLayer(cell_count) for _ in range(config.grid_layers))
        self.bottom = None
        if config.grid_layers:
            self.bottom, width = nn.Linear(width, 2 * cell_count), cell_count
        self.lstm = _initialize_lstm(nn.LSTM(width, cell_count, config.lstm_layers))
        state_names = [f"grid{depth}_{part}0" for depth in range(config.grid_layers) for part in "hc"]
        state_names += [f"{part}{depth}" for depth in range(config.lstm_layers) for part in "hc"]
        self.state_shapes |= dict.fromkeys(state_names, (1, cell_count))
        widths = [cell_count] + [config.mlp_cells] * config.mlp_layers
        self.mlp = nn.ModuleList(nn.Linear(in_features, config.mlp_cells) for in_features in widths[:-1])
        self.output = nn.Linear(widths[-1], class_count)

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        next_state: State = {}
        if self.projection is None:
            x = self.standardize(features.reshape(features.shape[0], -1, self.stride, features.shape[2]).mean(dim=2))
        else:
            x = self.standardize(features).unsqueeze(1)
            for depth, layer in enumerate(self.convolutions):
                x, next_state[f"past{depth}"] = layer(x, state[f"past{depth}"])
            x = self.projection(x.permute(0, 2, 3, 1).flatten(2)).relu_()
        x = self._apply_variational_dropout(x.transpose(0, 1))
        if self.bottom is not None:
            x, c = self.bottom(x).chunk(2, dim=2)
            for depth, block in enumerate(self.grid):
                assert isinstance(block, GridLayer)
                time_h = self._run_lstm(block.time, x, f"grid{depth}_", state, next_state)
                x, c = block.transform_depth(torch.cat([state[f"grid{depth}_h0"].transpose(0, 1), time_h[:-1]]), x, c)
        x = self._apply_variational_dropout(self._run_lstm(self.lstm, x, "", state, next_state))
        for layer in self.mlp:
            x = dropout(layer(x).relu_(), self._dropout, self.training)
        return self.output(x).transpose(0, 1), next_state

    def _run_lstm(self, lstm: nn.LSTM, x: Tensor, prefix: str, state: State, next_state: State) -> Tensor:
        """Run `lstm` from the entries of `state` that start with `prefix`, and write their successors."""
        names = [[f"{prefix}{part}{depth}" for depth in range(lstm.num_layers)] for part in "hc"]
        memory = tuple(torch.cat([state[name].transpose(0, 1) for name in part]).float() for part in names)
        if self.training and self._dropout:
            dropped = {key: dropout(w, self._dropout) for key, w in lstm.named_parameters() if "weight_hh" in key}
            x, memory = functional_call(lstm, dropped, (x, memory))
        else:
            x, memory = lstm(x, memory)
        for part, values in zip(names, memory, strict=True):
            layers = values.split(1) if len(part) > 1 else [values]
            next_state.update({name: layer.transpose(0, 1) for name, layer in zip(part, layers, strict=True)})
        return x

    def _apply_variational_dropout(self, x: Tensor) -> Tensor:
        """Apply one dropout mask to all steps of each sequence of (steps, batch, features)."""
        return x * dropout(torch.ones_like(x[:1]), self._dropout) if self._variational and self.training else x


CONFIG = LDNNConfig
