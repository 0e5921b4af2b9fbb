"""A multilayer perceptron that classifies each frame separately."""

from itertools import pairwise
from typing import ClassVar

from torch import Tensor, nn

from sed.networks.base import ClassifierNetwork
from sed.networks.config import SearchSpace
from sed.networks.layers import COMMON_SEARCH_SPACE, FeedForwardConfig


class DNNConfig(FeedForwardConfig):
    search_space: ClassVar[SearchSpace] = {
        "layers": (2, 6),
        "width": (128, 512),
        "activation": ("relu", "elu", "tanh"),
        **COMMON_SEARCH_SPACE,
    }

    def build(self, feature_count: int, class_count: int) -> DNN:
        return DNN(self, feature_count, class_count)


class DNN(ClassifierNetwork):
    def __init__(self, config: DNNConfig, feature_count: int, class_count: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for in_features, width in pairwise([feature_count, *[config.width] * config.layers]):
            self.body.append(nn.Linear(in_features, width))
            self.body.extend([*config.create_activation(nn.BatchNorm1d(width)), nn.Dropout(1 - config.keep)])
        self.output = nn.Linear(config.width, class_count)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.body(x.flatten(0, 1))).reshape(x.shape[0], x.shape[1], -1)


CONFIG = DNNConfig
