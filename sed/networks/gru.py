"""A bidirectional GRU that classifies the mean of its outputs over a segment."""

from typing import ClassVar

from torch import Tensor, nn

from sed.networks.base import ClassifierNetwork
from sed.networks.config import SearchSpace
from sed.networks.layers import COMMON_SEARCH_SPACE, LayerStackConfig


class GRUConfig(LayerStackConfig):
    search_space: ClassVar[SearchSpace] = {"layers": (1, 2), "width": (64, 512), **COMMON_SEARCH_SPACE}

    def build(self, feature_count: int, class_count: int) -> GRU:
        return GRU(self, feature_count, class_count)


class GRU(ClassifierNetwork):
    """Each direction has `width` cells."""

    def __init__(self, config: GRUConfig, feature_count: int, class_count: int) -> None:
        super().__init__()
        self.recurrent_size = config.width
        self.gru = nn.GRU(feature_count, config.width, config.layers, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(1 - config.keep))
        if config.batch_norm:
            self.head.append(nn.BatchNorm1d(2 * config.width))
        self.output = nn.Linear(2 * config.width, class_count)

    def forward(self, x: Tensor) -> Tensor:
        return self._classify(self.gru(x)[0])[:, None]

    def predict(self, segments: Tensor) -> dict[str, Tensor]:
        """Also return the `activations` (segments, frames, 2 * width), which reports plot."""
        activations = self.gru(segments)[0]
        return {"probabilities": self._classify(activations).softmax(dim=1), "activations": activations}

    def _classify(self, activations: Tensor) -> Tensor:
        return self.output(self.head(activations.mean(dim=1)))


CONFIG = GRUConfig
