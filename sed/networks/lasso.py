"""The baseline of Trowitzsch et al. (2017): a logistic regression per class, on statistics of 50-frame blocks."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, max_pool1d

from sed.networks.base import DetectorNetwork, State
from sed.networks.config import DetectorConfig, SearchSpace

_BLOCK_FRAMES = 50
_VARIANCE_FLOOR = 1e-3  # also masks the rounding error of E[x²] - E[x]²


class LassoConfig(DetectorConfig):
    search_space: ClassVar[SearchSpace] = {"learning_rate": (1e-3, 1e-2), "l1": (1e-5, 3e-3)}
    ignored_settings: ClassVar[frozenset[str]] = frozenset({"muon"})

    def build(self, feature_count: int, class_count: int) -> Lasso:
        return Lasso(self, feature_count, class_count)

    def estimate_step_memory(self, feature_count: int) -> int:
        return super().estimate_step_memory(feature_count) + 20 * feature_count


class Lasso(DetectorNetwork):
    """The statistics are each feature's mean, deviation, maximum, negated minimum and mean absolute difference."""

    def __init__(self, config: LassoConfig, feature_count: int, class_count: int) -> None:
        super().__init__(config, feature_count)
        self.state_shapes["past"] = _BLOCK_FRAMES - config.stride, feature_count
        self.norm = nn.BatchNorm1d(5 * feature_count, momentum=None, affine=False)  # averages over all batches
        self.output = nn.Linear(5 * feature_count, class_count)
        nn.init.zeros_(self.output.weight)

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, State]:
        frames = torch.cat([state["past"], self.standardize(features)], dim=1)
        x = frames.transpose(1, 2)
        mean, mean_square = (avg_pool1d(values, _BLOCK_FRAMES, self.stride) for values in (x, x * x))
        deviation = ((mean_square - mean * mean).relu() + _VARIANCE_FLOOR).sqrt()
        extremes = [max_pool1d(values, _BLOCK_FRAMES, self.stride) for values in (x, -x)]
        difference = avg_pool1d((x[:, :, 1:] - x[:, :, :-1]).abs(), _BLOCK_FRAMES - 1, self.stride)
        statistics = self.norm(torch.cat([mean, deviation, *extremes, difference], dim=1))
        return self.output(statistics.transpose(1, 2)), {"past": frames[:, self.stride - _BLOCK_FRAMES :]}


CONFIG = LassoConfig
